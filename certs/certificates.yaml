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
