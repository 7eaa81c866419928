# caBundle is filled in by whoever issues the serving certificate: the server, or cert-manager.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1alpha1.fleet.airfield.dev
spec:
  group: fleet.airfield.dev
  version: v1alpha1
  groupPriorityMinimum: 1000
  versionPriority: 15
  service:
    name: airfield-server
    namespace: airfield-system
    port: 443
