# The Cluster API control plane provider, for a management cluster.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds.yaml
  - provider.yaml
  - rbac.yaml
