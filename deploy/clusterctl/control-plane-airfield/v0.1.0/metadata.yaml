# Written by hack/generate from src/cluster_api/repository.rs. Do not edit.
apiVersion: clusterctl.cluster.x-k8s.io/v1alpha3
kind: Metadata
releaseSeries:
- contract: v1beta2
  major: 0
  minor: 1
