# What the manager may do. It gives each operator a part of these rights, within one namespace.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: airfield-manager
  namespace: airfield-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: airfield-manager
rules:
  - apiGroups: [core.airfield.dev]
    resources: [localprojects, localcontrolplanes, localbootstrapconfigs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [core.airfield.dev]
    resources: [localprojects/status, localcontrolplanes/status, localbootstrapconfigs/status]
    verbs: [get, update, patch]
  - apiGroups: [core.airfield.dev]
    resources: [releases]
    verbs: [get, list, watch]
  # Data is retained when a CRD is being deleted.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces, secrets, configmaps, serviceaccounts]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    verbs: [create]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, list, watch, create, update, patch, delete]
  # What operators and the hub are given in a control plane's own namespace.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list, watch, create, update, patch, deletecollection]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, update, patch]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, update, patch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, patch, delete]
  # To say what holds up a bootstrap Job, and to remove its credentials afterwards.
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [deletecollection]
  # The manager finds its own image in its pod.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: airfield-manager
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: airfield-manager}
subjects:
  - {kind: ServiceAccount, name: airfield-manager, namespace: airfield-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: airfield-manager
  namespace: airfield-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: airfield-manager
  namespace: airfield-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: airfield-manager}
subjects:
  - {kind: ServiceAccount, name: airfield-manager, namespace: airfield-system}
