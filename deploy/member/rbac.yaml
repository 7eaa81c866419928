# What the manager may do. confinement.yaml limits it to its own namespaces.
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
    resources: [localprojects, localcontrolplanes, localbootstrapconfigs, localbackups]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  # moves.yaml asks for this.
  - apiGroups: [core.airfield.dev]
    resources: [localprojects]
    verbs: [move]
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
    resources: [namespaces]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, list, create, patch]
  # No tenant's API server may dial the member's own addresses.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [servicecidrs]
    verbs: [list]
  # One watch for each kind follows its objects in all namespaces.
  - apiGroups: [""]
    resources: [configmaps, pods]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  # It binds itself to the two roles below, one namespace at a time.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [get, create, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [airfield-manager-project, airfield-manager-hosting]
    verbs: [bind]
---
# In a project's namespace: the Secrets that specs name, kubeconfigs, and each operator's Role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: airfield-manager-project
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch, delete]
  # A project that moves here brings them along.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, create, patch, delete]
---
# In the namespace of a control plane or of a project's Jobs. It holds what it grants to others there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: airfield-manager-hosting
rules:
  - apiGroups: [""]
    resources: [secrets, configmaps, services]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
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
    verbs: [create, patch, delete]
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
  # --name and a leader migration choose the names. hub-protection.yaml keeps the manager off the server's Lease.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update]
  # The server's Secrets may be here too. Pull secrets and those of member-wide bootstrap configs are granted by name.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [airfield-backup]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [airfield-member-info]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: airfield-manager
  namespace: airfield-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: airfield-manager}
subjects:
  - {kind: ServiceAccount, name: airfield-manager, namespace: airfield-system}
