{{/* Written by hack/generate from apiservice/ and certs/. Do not edit. */}}
{{- if .Values.hub.enabled }}
# caBundle is filled in by whoever issues the serving certificate: the server, or cert-manager.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  {{- if .Values.hub.certManager }}
  annotations: {cert-manager.io/inject-ca-from: airfield-system/airfield-server}
  {{- end }}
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
---
# Lets the server ask the hub who a caller is and what they may do.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: airfield-server-auth-delegator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: system:auth-delegator}
subjects:
  - {kind: ServiceAccount, name: airfield-server, namespace: airfield-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: airfield-server-auth-reader
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - {kind: ServiceAccount, name: airfield-server, namespace: airfield-system}
{{- if .Values.hub.certManager }}
---
# The serving certificate comes from a lasting CA, so that renewing it leaves the APIService's caBundle as it is.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: airfield-self-signed
  namespace: airfield-system
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: airfield-ca
  namespace: airfield-system
spec:
  isCA: true
  commonName: airfield-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  secretName: airfield-ca
  issuerRef: {name: airfield-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: airfield-ca
  namespace: airfield-system
spec:
  ca: {secretName: airfield-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: airfield-server
  namespace: airfield-system
spec:
  dnsNames: [airfield-server.airfield-system.svc]
  privateKey: {algorithm: ECDSA}
  secretName: airfield-server-tls
  issuerRef: {name: airfield-ca}
{{- end }}
{{- end }}
