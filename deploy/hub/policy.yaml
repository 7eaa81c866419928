# A project's Namespace is its claim on the name and the home of its bindings. Deleting it destroys
# no data, but it is never what someone wants.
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
