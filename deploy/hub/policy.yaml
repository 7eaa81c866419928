# A project's Namespace is its claim on the name and the home of its bindings. Deleting it destroys
# no data, but only one that asked for its project is its user's to delete.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: airfield-protect-claims
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchLabels: {fleet.airfield.dev/claim: "true"}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [DELETE]}
  validations:
    - expression: |-
        has(oldObject.metadata.deletionTimestamp)
        || oldObject.metadata.?annotations[?'fleet.airfield.dev/released'].orValue('') == 'true'
        || oldObject.metadata.labels[?'fleet.airfield.dev/project'].orValue('') == 'true'
        || request.userInfo.username in [
          'system:serviceaccount:airfield-system:airfield-server',
          'system:serviceaccount:airfield-system:airfield-manager']
      messageExpression: "'this namespace belongs to a project; use: kubectl delete project ' + oldObject.metadata.name"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: airfield-protect-claims
spec:
  policyName: airfield-protect-claims
  validationActions: [Deny]
---
# A Namespace with this label asks for a project. The server takes the label only from those made under this policy.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: airfield-project-requests
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchLabels: {fleet.airfield.dev/project: "true"}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces, namespaces/status, namespaces/finalize]
        operations: [CREATE, UPDATE]
  variables:
    - name: before
      expression: "oldObject == null ? {} : oldObject.metadata.?labels.orValue({})"
    - name: member
      expression: >-
        'fleet.airfield.dev/claim' in variables.before ?
        oldObject.metadata.?annotations[?'fleet.airfield.dev/member'].orValue('') : ''
  validations:
    - expression: >-
        oldObject != null || authorizer.group('fleet.airfield.dev').resource('projects').check('create').allowed()
      message: the label fleet.airfield.dev/project asks for a project, which this user may not create
      reason: Forbidden
    - expression: >-
        oldObject != null || (object.metadata.name != 'default' && !object.metadata.name.matches('^(kube|airfield)-'))
      message: the label fleet.airfield.dev/project asks for a project, and this name is reserved
    # A project's own Namespace may get the label later, as on a rebuilt hub.
    - expression: >-
        oldObject == null || 'fleet.airfield.dev/claim' in variables.before ||
        variables.before[?'fleet.airfield.dev/project'].orValue('') == 'true'
      message: the label fleet.airfield.dev/project can be set only when a namespace is created
      reason: Forbidden
    - expression: >-
        variables.member == '' || request.userInfo.username == 'system:serviceaccount:airfield-system:airfield-server' ||
        object.metadata.?annotations[?'fleet.airfield.dev/member-uid'] != oldObject.metadata.annotations[?'fleet.airfield.dev/member-uid'] ||
        object.metadata.?annotations[?'fleet.airfield.dev/member'].orValue(variables.member) == variables.member
      messageExpression: "'the project lives on ' + variables.member + ', so fleet.airfield.dev/member cannot change'"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: airfield-project-requests
spec:
  policyName: airfield-project-requests
  validationActions: [Deny]
---
# Where the hub is a member, or becomes one, this annotation opens other projects' backups, with their keys.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: airfield-restore-grants
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces, namespaces/status, namespaces/finalize]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: has-a-grant
      expression: "'airfield.dev/restore-from-projects' in object.metadata.?annotations.orValue({})"
  validations:
    - expression: >-
        (oldObject != null && object.metadata.annotations['airfield.dev/restore-from-projects'] ==
        oldObject.metadata.?annotations[?'airfield.dev/restore-from-projects'].orValue('')) ||
        authorizer.group('core.airfield.dev').resource('localprojects').check('move').allowed()
      message: only an administrator sets the annotation airfield.dev/restore-from-projects
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: airfield-restore-grants
spec:
  policyName: airfield-restore-grants
  validationActions: [Deny]
