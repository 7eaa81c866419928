apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - confinement.yaml
  - crd.yaml
  - policy.yaml
  - rbac.yaml
  - roles.yaml
  - server.yaml
  - ../../apiservice
