# crd.yaml is not here, so that deleting this base deletes no FleetBootstrapConfig.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - confinement.yaml
  - policy.yaml
  - rbac.yaml
  - roles.yaml
  - server.yaml
  - ../../apiservice
