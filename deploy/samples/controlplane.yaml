apiVersion: fleet.airfield.dev/v1alpha1
kind: ControlPlane
metadata:
  name: staging
  namespace: shop
  labels: {env: staging}
spec:
  version: v1.34.3
  replicas: 1
  paused: false
