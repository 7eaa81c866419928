# Written by hack/generate from src/cluster_api/repository.rs. Do not edit.
apiVersion: controlplane.cluster.x-k8s.io/v1alpha1
kind: AirfieldControlPlaneTemplate
metadata:
  name: airfield
spec:
  template:
    spec:
      addons:
        coreDNS: true
        kubeProxy: true
      serviceType: ${AIRFIELD_SERVICE_TYPE:=Shared}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: airfield
spec:
  controlPlane:
    templateRef:
      apiVersion: controlplane.cluster.x-k8s.io/v1alpha1
      kind: AirfieldControlPlaneTemplate
      name: airfield
  infrastructure:
    templateRef:
      apiVersion: ${INFRASTRUCTURE_API_VERSION}
      kind: ${INFRASTRUCTURE_TEMPLATE_KIND}
      name: ${INFRASTRUCTURE_TEMPLATE_NAME}
  patches:
  - definitions:
    - jsonPatches:
      - op: add
        path: /spec/template/spec/project
        valueFrom:
          variable: project
      selector:
        apiVersion: controlplane.cluster.x-k8s.io/v1alpha1
        kind: AirfieldControlPlaneTemplate
        matchResources:
          controlPlane: true
    name: project
  variables:
  - name: project
    required: true
    schema:
      openAPIV3Schema:
        description: The Airfield project that holds the control plane.
        type: string
