# Holds the hub's copies of FleetBootstrapConfigs, so it outlives an uninstall. Helm takes it from member/ and can adopt
# it. Kustomize would delete it with the base, so it is applied from crds/ instead. The two files are the same.
apiVersion: v1
kind: Namespace
metadata:
  name: airfield-fleet
  labels:
    app.kubernetes.io/managed-by: Helm
  annotations:
    helm.sh/resource-policy: keep
    meta.helm.sh/release-name: airfield
    meta.helm.sh/release-namespace: airfield-system
