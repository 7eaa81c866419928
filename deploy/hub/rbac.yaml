# What the server may do on the hub.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: airfield-server
  namespace: airfield-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: airfield-server
rules:
  # A project's name is claimed by a Namespace.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, create, update, patch, delete]
  # Lists are filtered by RBAC, and projects grant access through it.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings, clusterroles, clusterrolebindings]
    verbs: [get, list, watch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings, clusterroles, clusterrolebindings]
    verbs: [create, update, patch, delete]
  # The members' events are mirrored.
  - apiGroups: [""]
    resources: [events]
    verbs: [get, list, watch, create, update, patch]
  # The server keeps caBundle in step with its certificate.
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1alpha1.fleet.airfield.dev]
    verbs: [get, patch]
  # RBAC lets the server grant only rights that it holds.
  - apiGroups: [fleet.airfield.dev]
    resources: ["*"]
    verbs: ["*"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: airfield-server
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: airfield-server}
subjects:
  - {kind: ServiceAccount, name: airfield-server, namespace: airfield-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: airfield-server
  namespace: airfield-system
rules:
  # The members' kubeconfigs.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  # The CA under which replicas trust each other.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  # The CAs of its own certificate.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [airfield-server-ca]
    verbs: [update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: airfield-server
  namespace: airfield-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: airfield-server}
subjects:
  - {kind: ServiceAccount, name: airfield-server, namespace: airfield-system}
