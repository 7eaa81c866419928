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
    verbs: [get, list, watch, patch]
  # RBAC lets the server grant only rights that it holds.
  - apiGroups: [fleet.airfield.dev]
    resources: ["*"]
    verbs: ["*"]
  # These roles include Secrets. confinement.yaml lets the server bind them only in a project's namespace.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [airfield-project-edit, airfield-project-admin, airfield-server-project]
    verbs: [bind]
  # The hub does not apply its admission to an aggregated API, so the server does.
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
      - mutatingwebhookconfigurations
      - validatingwebhookconfigurations
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [resourcequotas/status]
    verbs: [patch]
  - apiGroups: [hub.airfield.dev]
    resources: [fleetbootstrapconfigs]
    verbs: [get, list, watch]
  - apiGroups: [hub.airfield.dev]
    resources: [fleetbootstrapconfigs/status]
    verbs: [patch]
  # A config that went with its CRD stays on the members.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [fleetbootstrapconfigs.hub.airfield.dev]
    verbs: [get]
---
# In a project's namespace: the sources that specs name, and connection Secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: airfield-server-project
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
---
# What admission policies can have as parameters. For another kind, bind the server to a role like this one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: airfield-policy-parameters
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: airfield-policy-parameters
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: airfield-policy-parameters}
subjects:
  - {kind: ServiceAccount, name: airfield-server, namespace: airfield-system}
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
  # The members' kubeconfigs, and the sources of FleetBootstrapConfigs.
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
