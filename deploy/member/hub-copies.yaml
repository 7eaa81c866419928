# Where the hub may put its copies of Secrets, ConfigMaps and FleetBootstrapConfigs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: airfield-hub-project
rules:
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: airfield-hub-copies
  namespace: airfield-fleet
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: airfield-hub-project}
subjects:
  - {kind: ServiceAccount, name: airfield-hub, namespace: airfield-system}
  # The server uses its own account where the provider Hub has made the hub a member.
  - {kind: ServiceAccount, name: airfield-server, namespace: airfield-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: airfield-manager
  namespace: airfield-fleet
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: airfield-manager
  namespace: airfield-fleet
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: airfield-manager}
subjects:
  - {kind: ServiceAccount, name: airfield-manager, namespace: airfield-system}
---
# The hub binds itself to airfield-hub-project where it has something to copy. The policy below narrows this role for
# the account airfield-hub alone, so bind nobody else to it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: airfield-hub-bindings
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    resourceNames: [airfield-hub]
    verbs: [get, list, create, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [airfield-hub-project]
    verbs: [bind]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: airfield-hub-bindings
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: airfield-hub-bindings}
subjects:
  - {kind: ServiceAccount, name: airfield-hub, namespace: airfield-system}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: airfield-hub-bindings
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [rbac.authorization.k8s.io], apiVersions: [v1], resources: [rolebindings], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: hub
      expression: request.userInfo.username == 'system:serviceaccount:airfield-system:airfield-hub'
  validations:
    - expression: >-
        namespaceObject.metadata.labels[?'airfield.dev/project'].orValue('') == request.namespace &&
        object.roleRef.name == 'airfield-hub-project' &&
        object.?subjects.orValue([]).all(it, it.kind == 'ServiceAccount' &&
        it[?'namespace'].orValue('') == 'airfield-system' && it.name == 'airfield-hub')
      message: the hub may bind only itself, to airfield-hub-project, in a project's namespace
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: airfield-hub-bindings
spec:
  policyName: airfield-hub-bindings
  validationActions: [Deny]
