# Not named airfield-cluster-api, which is the ServiceAccount that it acts as in every namespace.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: airfield-cluster-api-manager
  namespace: airfield-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: airfield-cluster-api-manager
rules:
  - apiGroups: [controlplane.cluster.x-k8s.io]
    resources: [airfieldcontrolplanes]
    verbs: [get, list, watch, patch]
  - apiGroups: [controlplane.cluster.x-k8s.io]
    resources: [airfieldcontrolplanes/status]
    verbs: [patch]
  # It patches only the endpoint, when a control plane gets a new address.
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get, list, watch, patch]
  # Where owner references are enforced, changing those of a Secret needs the right to delete it.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create, patch]
  # To tell a Cluster's own deletion from that of its namespace or its CRD.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [airfieldcontrolplanes.controlplane.cluster.x-k8s.io, clusters.cluster.x-k8s.io]
    verbs: [get]
  # Its only way to the fleet API, where this cluster is the hub.
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [airfield-cluster-api]
    verbs: [impersonate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: airfield-cluster-api-manager
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: airfield-cluster-api-manager}
subjects:
  - {kind: ServiceAccount, name: airfield-cluster-api-manager, namespace: airfield-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: airfield-cluster-api-manager
  namespace: airfield-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [airfield-cluster-api]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: airfield-cluster-api-manager
  namespace: airfield-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: airfield-cluster-api-manager}
subjects:
  - {kind: ServiceAccount, name: airfield-cluster-api-manager, namespace: airfield-system}
