# What the hub may do on this member.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: airfield-hub
  namespace: airfield-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: airfield-hub
rules:
  - apiGroups: [core.airfield.dev]
    resources: [localprojects, localcontrolplanes, localbootstrapconfigs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [core.airfield.dev]
    resources: [localbackups]
    verbs: [get, list, watch, delete]
  # moves.yaml asks for this.
  - apiGroups: [core.airfield.dev]
    resources: [localprojects]
    verbs: [move]
  - apiGroups: [core.airfield.dev]
    resources: [localprojects/status, localcontrolplanes/status, localcontrolplanes/scale, localbootstrapconfigs/status]
    verbs: [get, update, patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  # Other tools' control planes and projects, which the hub shows read-only.
  - apiGroups: [kamaji.clastix.io]
    resources: [tenantcontrolplanes]
    verbs: [list, watch]
  - apiGroups: [k0smotron.io, cluster.x-k8s.io]
    resources: [clusters]
    verbs: [list, watch]
  - apiGroups: [controlplane.cluster.x-k8s.io]
    resources: [kubeadmcontrolplanes, k0smotroncontrolplanes]
    verbs: [list, watch]
  - apiGroups: [hypershift.openshift.io]
    resources: [hostedclusters]
    verbs: [list, watch]
  - apiGroups: [resourcemanager.miloapis.com]
    resources: [projects]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: airfield-hub
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: airfield-hub}
subjects:
  - {kind: ServiceAccount, name: airfield-hub, namespace: airfield-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: airfield-hub
  namespace: airfield-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [airfield-member-info]
    verbs: [get]
  # The copy of the member's cordon and of its projects' suspensions.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [airfield-hub-record]
    verbs: [get, create, patch]
  # Whether a manager runs.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: airfield-hub
  namespace: airfield-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: airfield-hub}
subjects:
  - {kind: ServiceAccount, name: airfield-hub, namespace: airfield-system}
