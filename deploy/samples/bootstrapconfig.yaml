# Gives each staging control plane of the project a ConfigMap that holds its own name.
apiVersion: fleet.airfield.dev/v1alpha1
kind: BootstrapConfig
metadata:
  name: base
  namespace: shop
spec:
  selector:
    matchLabels: {env: staging}
  manifests:
    - inline: |
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: cluster-facts, namespace: default}
        data:
          name: "{{ controlPlane.metadata.name }}"
