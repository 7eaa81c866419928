apiVersion: v1
kind: Pod
metadata: {name: extension, labels: {app: extension}}
spec:
  containers:
    - name: extension
      image: lab.test/extension:1
      volumeMounts: [{name: tls, mountPath: /tls}]
  volumes: [{name: tls, secret: {secretName: extension}}]
---
apiVersion: v1
kind: Service
metadata: {name: extension}
spec:
  selector: {app: extension}
  ports: [{port: 443, targetPort: 8443}]
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.demo.test}
spec:
  group: demo.test
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {namespace: default, name: extension}
  caBundle: CA_BUNDLE
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: extension}
webhooks:
  - name: extension.example.com
    clientConfig:
      service: {namespace: default, name: extension, path: /validate}
      caBundle: CA_BUNDLE
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [resourcequotas], operations: [CREATE]}]
    sideEffects: None
    admissionReviewVersions: [v1]
