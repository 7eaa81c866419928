# The namespaces and the CRDs are not here, so that deleting this base deletes no project or baseline.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - confinement.yaml
  - gateway-access.yaml
  - hub-access.yaml
  - hub-copies.yaml
  - hub-protection.yaml
  - manager.yaml
  - moves.yaml
  - policy.yaml
  - rbac.yaml
