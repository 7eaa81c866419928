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
