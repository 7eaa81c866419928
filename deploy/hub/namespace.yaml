apiVersion: v1
kind: Namespace
metadata:
  name: airfield-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
