# What a move records is written only by those who may move projects: the hub, the manager and the administrator.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: airfield-move-records
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [core.airfield.dev]
        apiVersions: ["*"]
        resources: [localprojects, localcontrolplanes, localbootstrapconfigs, localbackups]
        operations: [CREATE, UPDATE]
  variables:
    - name: before
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
    - name: after
      expression: object.metadata.?annotations.orValue({})
  validations:
    - expression: >-
        ['airfield.dev/identity', 'airfield.dev/move', 'airfield.dev/replaced-by'].all(key,
        variables.before[?key].orValue('') == variables.after[?key].orValue('')) ||
        authorizer.group('core.airfield.dev').resource('localprojects').check('move').allowed()
      message: only Airfield writes the annotations airfield.dev/identity, airfield.dev/move and airfield.dev/replaced-by
      reason: Forbidden
    - expression: >-
        request.resource.resource != 'localprojects' || oldObject == null || !has(oldObject.spec) ||
        !has(oldObject.spec.member) || object.?spec.?member.orValue('') == oldObject.spec.member ||
        (('airfield.dev/move' in variables.before || 'airfield.dev/move' in variables.after) &&
        authorizer.group('core.airfield.dev').resource('localprojects').check('move').allowed())
      message: spec.member changes only by a move, which is asked of the hub
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: airfield-move-records
spec:
  policyName: airfield-move-records
  validationActions: [Deny]
---
# The manager labels the namespace before it copies the objects. The hub refuses such writes too, but one may be on its way.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: airfield-leaving-projects
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {airfield.dev/project-leaving: "true"}
    resourceRules:
      - apiGroups: [core.airfield.dev]
        apiVersions: ["*"]
        resources: [localcontrolplanes, localcontrolplanes/scale, localbootstrapconfigs]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: not-the-manager
      expression: request.userInfo.username != 'system:serviceaccount:airfield-system:airfield-manager'
    - name: not-being-deleted
      expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp)"
  validations:
    - expression: has(namespaceObject.metadata.deletionTimestamp)
      messageExpression: "'project ' + request.namespace + ' is moving to another member'"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: airfield-leaving-projects
spec:
  policyName: airfield-leaving-projects
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: airfield-undecided-moves
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [core.airfield.dev], apiVersions: ["*"], resources: [localprojects], operations: [DELETE]}
  validations:
    - expression: >-
        !oldObject.metadata.?annotations[?'airfield.dev/move'].orValue('').contains('"stage":"Leaving"')
      message: the project is moving to another member; cancel that first
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: airfield-undecided-moves
spec:
  policyName: airfield-undecided-moves
  validationActions: [Deny]
