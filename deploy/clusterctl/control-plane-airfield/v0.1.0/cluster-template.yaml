# Written by hack/generate from src/cluster_api/repository.rs. Do not edit.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  clusterNetwork:
    pods:
      cidrBlocks:
      - ${POD_CIDR:=10.244.0.0/16}
    services:
      cidrBlocks:
      - ${SERVICE_CIDR:=10.96.0.0/16}
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: AirfieldControlPlane
    name: "${CLUSTER_NAME}"
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: ${INFRASTRUCTURE_KIND}
    name: "${CLUSTER_NAME}"
---
apiVersion: controlplane.cluster.x-k8s.io/v1alpha1
kind: AirfieldControlPlane
metadata:
  name: "${CLUSTER_NAME}"
spec:
  addons:
    coreDNS: true
    kubeProxy: true
  project: "${AIRFIELD_PROJECT}"
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  serviceType: ${AIRFIELD_SERVICE_TYPE:=Shared}
  version: ${KUBERNETES_VERSION}
