# RBAC cannot grant "the namespaces of projects", so these policies keep the server's rights to Secrets inside them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: airfield-server-bindings
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: [v1]
        resources: [rolebindings, clusterrolebindings]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: server
      expression: request.userInfo.username == 'system:serviceaccount:airfield-system:airfield-server'
  validations:
    - expression: >-
        request.resource.resource == 'clusterrolebindings' ? object.roleRef.name.startsWith('airfield:project:') :
        namespaceObject.metadata.labels.exists(label, label in
        ['fleet.airfield.dev/claim', 'fleet.airfield.dev/project', 'airfield.dev/project-uid'])
      message: the server may bind roles only for projects
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: airfield-server-bindings
spec:
  policyName: airfield-server-bindings
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: airfield-server-namespaces
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [UPDATE]}
  matchConditions:
    - name: server
      expression: request.userInfo.username == 'system:serviceaccount:airfield-system:airfield-server'
  validations:
    - expression: >-
        oldObject.metadata.labels.exists(label, label in
        ['fleet.airfield.dev/claim', 'fleet.airfield.dev/project', 'airfield.dev/project-uid'])
      message: the server may change only the namespaces of projects
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: airfield-server-namespaces
spec:
  policyName: airfield-server-namespaces
  validationActions: [Deny]
