# RBAC cannot grant "the namespaces that it made", so these policies narrow the manager's cluster-wide rights.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: airfield-manager-namespaces
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - name: manager
      expression: request.userInfo.username == 'system:serviceaccount:airfield-system:airfield-manager'
  variables:
    - name: hosting
      expression: "(object == null ? oldObject : object).metadata.name.matches('^airfield-(cp|jobs)-')"
    - name: before
      expression: "oldObject == null ? {} : oldObject.metadata.?labels.orValue({})"
    - name: after
      expression: "object == null ? {} : object.metadata.?labels.orValue({})"
    - name: level
      expression: variables.after[?'pod-security.kubernetes.io/enforce'].orValue('')
    - name: levelVersion
      expression: variables.after[?'pod-security.kubernetes.io/enforce-version'].orValue('latest')
  validations:
    # A claim is a project's namespace where the hub is its own member. hub-protection.yaml narrows this.
    - expression: >-
        oldObject == null || variables.hosting ||
        'airfield.dev/project-uid' in variables.before || 'fleet.airfield.dev/claim' in variables.before
      message: the manager may change only namespaces that Airfield made
      reason: Forbidden
    - expression: object == null || variables.hosting || 'airfield.dev/project-uid' in variables.after
      message: the manager may make namespaces only for projects, control planes and Jobs
      reason: Forbidden
    - expression: >-
        object == null || !variables.hosting || variables.level == 'restricted' ||
        (oldObject != null && variables.level == variables.before[?'pod-security.kubernetes.io/enforce'].orValue(''))
      message: the manager may run pods only at the restricted Pod Security level
      reason: Forbidden
    # An old version of that level checks less.
    - expression: >-
        variables.levelVersion == 'latest' ||
        variables.levelVersion == variables.before[?'pod-security.kubernetes.io/enforce-version'].orValue('')
      message: the manager may not choose an older Pod Security version
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: airfield-manager-namespaces
spec:
  policyName: airfield-manager-namespaces
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: airfield-manager-bindings
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [rbac.authorization.k8s.io], apiVersions: [v1], resources: [rolebindings], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: manager
      expression: request.userInfo.username == 'system:serviceaccount:airfield-system:airfield-manager'
  validations:
    - expression: >-
        request.namespace.matches('^airfield-(cp|jobs)-') ||
        ('airfield.dev/project-uid' in namespaceObject.metadata.?labels.orValue({}) &&
        object.roleRef.name != 'airfield-manager-hosting')
      message: the manager may bind roles only in namespaces that Airfield made, and run nothing in a project's
      reason: Forbidden
    # These policies know the manager by name, so it must not pass on the rights that they narrow.
    - expression: >-
        object.roleRef.kind == 'Role' ||
        (object.roleRef.name in ['airfield-manager-project', 'airfield-manager-hosting'] &&
        object.?subjects.orValue([]).all(it, it.kind == 'ServiceAccount' &&
        it[?'namespace'].orValue('') == 'airfield-system' && it.name == 'airfield-manager'))
      message: the manager may bind only its two ClusterRoles, and only to itself
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: airfield-manager-bindings
spec:
  policyName: airfield-manager-bindings
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: airfield-manager-roles
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [rbac.authorization.k8s.io], apiVersions: [v1], resources: [roles], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: manager
      expression: request.userInfo.username == 'system:serviceaccount:airfield-system:airfield-manager'
  validations:
    - expression: >-
        !has(object.rules) || object.rules == null || object.rules.all(rule,
        !('rbac.authorization.k8s.io' in rule.?apiGroups.orValue([])) && !('namespaces' in rule.?resources.orValue([])))
      message: the manager may pass on no rights to namespaces or RBAC
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: airfield-manager-roles
spec:
  policyName: airfield-manager-roles
  validationActions: [Deny]
