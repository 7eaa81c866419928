# A list or watch shows only what its caller may get, so everyone may have them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: airfield-lister
rules:
  - apiGroups: [fleet.airfield.dev]
    resources: [projects, controlplanes, bootstrapconfigs, backups]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: airfield-lister
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: airfield-lister}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: system:authenticated}
---
# The three project roles are bound in a project's namespace. The server makes the
# rights to the Project itself, which has no namespace, for each project.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: airfield-project-view
rules:
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes, bootstrapconfigs, backups]
    verbs: [get, list, watch]
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes/status, controlplanes/scale, controlplanes/log, bootstrapconfigs/status]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: airfield-project-edit
rules:
  - apiGroups: [fleet.airfield.dev]
    resources: [backups]
    verbs: [get, list, watch]
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes, bootstrapconfigs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes/status, controlplanes/log, bootstrapconfigs/status]
    verbs: [get]
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes/scale]
    verbs: [get, update, patch]
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes/kubeconfig]
    verbs: [create]
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes/proxy]
    verbs: [get, create, update, patch, delete]
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes/cluster-admin, controlplanes/edit, controlplanes/view]
    verbs: [use]
  - apiGroups: [""]
    resources: [events, resourcequotas]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: airfield-project-admin
rules:
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes]
    verbs: [rotate]
  - apiGroups: [fleet.airfield.dev]
    resources: [backups]
    verbs: [get, list, watch, delete, deletecollection]
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes, bootstrapconfigs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes/status, controlplanes/log, bootstrapconfigs/status]
    verbs: [get]
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes/scale]
    verbs: [get, update, patch]
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes/kubeconfig]
    verbs: [create]
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes/proxy]
    verbs: [get, create, update, patch, delete]
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes/cluster-admin, controlplanes/edit, controlplanes/view]
    verbs: [use]
  - apiGroups: [""]
    resources: [events, resourcequotas]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
# The levels of spec.access[].inside. Whoever gets in without the verb `use` on a level is a plain user there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: airfield-project-inside-user
rules:
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes/kubeconfig]
    verbs: [create]
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes/proxy]
    verbs: [get, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: airfield-project-inside-view
rules:
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes/kubeconfig]
    verbs: [create]
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes/proxy]
    verbs: [get, create, update, patch, delete]
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes/view]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: airfield-project-inside-edit
rules:
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes/kubeconfig]
    verbs: [create]
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes/proxy]
    verbs: [get, create, update, patch, delete]
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes/edit, controlplanes/view]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: airfield-project-inside-cluster-admin
rules:
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes/kubeconfig]
    verbs: [create]
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes/proxy]
    verbs: [get, create, update, patch, delete]
  - apiGroups: [fleet.airfield.dev]
    resources: [controlplanes/cluster-admin, controlplanes/edit, controlplanes/view]
    verbs: [use]
---
# Bound to nobody. Whoever creates a project becomes its admin.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: airfield-project-creator
rules:
  - apiGroups: [fleet.airfield.dev]
    resources: [projects]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: airfield-fleet-view
rules:
  - apiGroups: [fleet.airfield.dev]
    resources: [projects, controlplanes, bootstrapconfigs, backups, members]
    verbs: [get, list, watch]
  - apiGroups: [fleet.airfield.dev]
    resources: [projects/status, controlplanes/status, controlplanes/scale, controlplanes/log, bootstrapconfigs/status]
    verbs: [get]
  - apiGroups: [hub.airfield.dev]
    resources: [fleetbootstrapconfigs]
    verbs: [get, list, watch]
---
# The only role with the verb `move` on projects, which changing spec.member needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: airfield-fleet-admin
rules:
  - apiGroups: [fleet.airfield.dev, hub.airfield.dev]
    resources: ["*"]
    verbs: ["*"]
---
# Bound to nobody. It is for a Cluster API provider that runs on another cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: airfield-cluster-api-client
rules:
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [airfield-cluster-api]
    verbs: [impersonate]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: airfield-metrics-reader
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
