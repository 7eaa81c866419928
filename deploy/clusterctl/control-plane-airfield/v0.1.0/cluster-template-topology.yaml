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
  topology:
    classRef:
      name: airfield
    controlPlane:
      replicas: ${CONTROL_PLANE_MACHINE_COUNT}
    variables:
    - name: project
      value: "${AIRFIELD_PROJECT}"
    version: ${KUBERNETES_VERSION}
