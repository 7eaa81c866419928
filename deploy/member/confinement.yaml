# RBAC cannot grant "the namespaces that it made", so these two policies narrow the manager's cluster-wide rights.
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
  validations:
    # A claim is a project's namespace where the hub is its own member.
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: airfield-manager-bindings
spec:
  policyName: airfield-manager-bindings
  validationActions: [Deny]
