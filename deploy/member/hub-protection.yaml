# Where the hub is its own member, these policies keep the manager from changing what is the server's.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: airfield-manager-claims
spec:
  failurePolicy: Fail
  # The parameter is kube-system, by whose UID a claim names its member.
  paramKind: {apiVersion: v1, kind: Namespace}
  matchConstraints:
    # It matches a Namespace that has the label before or after the write.
    objectSelector:
      matchExpressions: [{key: fleet.airfield.dev/claim, operator: Exists}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - name: manager
      expression: request.userInfo.username == 'system:serviceaccount:airfield-system:airfield-manager'
  variables:
    - name: claim
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
    - name: before
      expression: "oldObject == null ? '' : oldObject.metadata.?labels[?'airfield.dev/project-uid'].orValue('')"
    - name: after
      expression: "object == null ? variables.before : object.metadata.?labels[?'airfield.dev/project-uid'].orValue('')"
  validations:
    # A project that moves here or away has a copy on the other member too. That never deletes the claim.
    - expression: >-
        variables.claim[?'fleet.airfield.dev/member-uid'].orValue('') == params.metadata.uid ||
        (object != null && variables.claim[?'fleet.airfield.dev/other-member-uid'].orValue('') == params.metadata.uid)
      message: the manager may use only the claims of its own member
      reason: Forbidden
    # The server reads this label as the claim's project.
    - expression: >-
        variables.after != '' && variables.after == (variables.before != '' ? variables.before :
        variables.claim[?'fleet.airfield.dev/project-uid'].orValue(variables.after))
      message: the manager may use a claim only for the project that holds it
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: airfield-manager-claims
spec:
  policyName: airfield-manager-claims
  paramRef: {name: kube-system, parameterNotFoundAction: Deny}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: airfield-manager-claim-fields
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: manager
      expression: request.userInfo.username == 'system:serviceaccount:airfield-system:airfield-manager'
  variables:
    # The labels and the annotations, each before and after.
    - name: changes
      expression: >-
        [[oldObject == null ? {} : oldObject.metadata.?labels.orValue({}), object.metadata.?labels.orValue({})],
        [oldObject == null ? {} : oldObject.metadata.?annotations.orValue({}), object.metadata.?annotations.orValue({})]]
  validations:
    - expression: >-
        variables.changes.all(change, change.all(side, side.all(key, !key.startsWith('fleet.airfield.dev/') ||
        (key in change[0] && key in change[1] && change[0][key] == change[1][key]))))
      message: the manager may not change the labels and annotations of fleet.airfield.dev
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: airfield-manager-claim-fields
spec:
  policyName: airfield-manager-claim-fields
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: airfield-manager-system
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [airfield-system, airfield-fleet]}]
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: ["*"], resources: [leases], operations: [CREATE, UPDATE]}
      - {apiGroups: [core.airfield.dev], apiVersions: ["*"], resources: [localbootstrapconfigs], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: manager
      expression: request.userInfo.username == 'system:serviceaccount:airfield-system:airfield-manager'
  validations:
    - expression: request.resource.resource != 'leases' || object.metadata.name != 'airfield-server'
      message: the manager may not write the server's Lease
      reason: Forbidden
    # "airfield member add" grants the manager the Secrets that these configs name. It may write their finalizers.
    - expression: request.resource.resource != 'localbootstrapconfigs' || (oldObject != null && object.spec == oldObject.spec)
      message: the manager may not write member-wide bootstrap configs
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: airfield-manager-system
spec:
  policyName: airfield-manager-system
  validationActions: [Deny]
