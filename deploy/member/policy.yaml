# Writes through the hub land on a member, so these policies cover both ways in.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: airfield-protect-control-planes
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [core.airfield.dev], apiVersions: ["*"], resources: [localcontrolplanes], operations: [DELETE]}
  validations:
    - expression: "!oldObject.?spec.?deletionProtection.orValue(false)"
      message: spec.deletionProtection is set; set it to false first
      reason: Forbidden
    # A replace drops the finalizer. Until the manager has put it back, a delete would leave the components serving.
    - expression: >-
        'airfield.dev/control-plane' in oldObject.metadata.?finalizers.orValue([]) ||
        has(oldObject.metadata.deletionTimestamp) ||
        !dyn(oldObject.metadata).?managedFields.orValue([]).exists(it, it.?manager.orValue('') == 'airfield-operator')
      message: the finalizer airfield.dev/control-plane is missing; try again once the manager has put it back
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: airfield-protect-control-planes
spec:
  policyName: airfield-protect-control-planes
  validationActions: [Deny]
---
# The count can be a moment behind. The manager deletes nothing in a project that holds a protected control plane.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: airfield-protect-projects
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [core.airfield.dev], apiVersions: ["*"], resources: [localprojects], operations: [DELETE]}
  validations:
    - expression: "!oldObject.?spec.?controlPlane.?deletionProtection.orValue(false)"
      message: spec.controlPlane.deletionProtection is set; set it to false first
      reason: Forbidden
    - expression: "oldObject.?status.?protectedControlPlanes.orValue(0) == 0"
      message: a control plane in the project has spec.deletionProtection; set it to false first
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: airfield-protect-projects
spec:
  policyName: airfield-protect-projects
  validationActions: [Deny]
---
# The manager labels the namespace as the first step of deleting its project.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: airfield-deleting-projects
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {airfield.dev/project-deleting: "true"}
    resourceRules:
      - apiGroups: [core.airfield.dev]
        apiVersions: ["*"]
        resources: [localcontrolplanes, localbootstrapconfigs]
        operations: [CREATE]
  validations:
    - expression: "false"
      messageExpression: "'project ' + request.namespace + ' is being deleted'"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: airfield-deleting-projects
spec:
  policyName: airfield-deleting-projects
  validationActions: [Deny]
---
# The manager's finalizers remove the contents and the data whatever the propagation policy says.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: airfield-no-orphans
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [core.airfield.dev]
        apiVersions: ["*"]
        resources: [localprojects, localcontrolplanes]
        operations: [DELETE]
  variables:
    - name: options
      expression: dyn(request.options)
    - name: byDefault
      expression: "'orphan' in oldObject.metadata.?finalizers.orValue([]) ? 'Orphan' : 'Background'"
  validations:
    - expression: >-
        !variables.options.?orphanDependents.orValue(
        variables.options.?propagationPolicy.orValue(variables.byDefault) == 'Orphan')
      message: the propagation policy Orphan is not supported; to keep a control plane's data, set its spec.deletionPolicy to Retain
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: airfield-no-orphans
spec:
  policyName: airfield-no-orphans
  validationActions: [Deny]
---
# A write that changes a field takes it from its field manager, which shows whether the project had named it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: airfield-own-control-planes
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [core.airfield.dev]
        apiVersions: ["*"]
        resources: [localcontrolplanes]
        resourceNames: [default]
        operations: [UPDATE]
  matchConditions:
    # The manager writes those fields, and the hub compares each write with the project itself.
    - name: not-airfield
      expression: >-
        !(request.userInfo.username in
        ['system:serviceaccount:airfield-system:airfield-manager', 'system:serviceaccount:airfield-system:airfield-hub'])
    - name: changes-spec
      expression: object.spec != oldObject.spec
  variables:
    - name: before
      expression: dyn(oldObject.metadata).?managedFields.orValue([]).filter(it, it.?manager.orValue('') == 'airfield-project-control-plane')
    - name: after
      expression: dyn(object.metadata).?managedFields.orValue([]).filter(it, it.?manager.orValue('') == 'airfield-project-control-plane')
  validations:
    - expression: variables.before.map(it, it.fieldsV1) == variables.after.map(it, it.fieldsV1)
      messageExpression: "'this changes a field that spec.controlPlane of project ' + request.namespace + ' names; change it there'"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: airfield-own-control-planes
spec:
  policyName: airfield-own-control-planes
  validationActions: [Deny]
