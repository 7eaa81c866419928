# The control plane on which hack/bench-admission evaluates its policies.
apiVersion: core.airfield.dev/v1alpha1
kind: LocalControlPlane
metadata:
  name: template
  namespace: project-00000
  labels: {env: production, team: payments, shard: s1}
  annotations:
    example.com/owner: payments-platform@example.com
    example.com/revision: "1"
spec:
  version: v1.34.3
  replicas: 3
  paused: true
  network: {serviceCIDR: 10.96.0.0/16, podCIDR: 10.244.0.0/16, dnsDomain: cluster.local}
  apiServer:
    extraSANs: [template.project-00000.example.com]
status:
  observedGeneration: 1
  provider: airfield
  namespace: airfield-cp-template
  endpoint: https://template.project-00000.example.com:6443
  controlPlaneEndpoint: {host: template.project-00000.example.com, port: 6443}
  selector: airfield.dev/control-plane=template,airfield.dev/component=kube-apiserver
  replicas: 3
  readyReplicas: 3
  availableReplicas: 3
  upToDateReplicas: 3
  updatedReplicas: 3
  unavailableReplicas: 0
  version: v1.34.3
  versions: [{version: v1.34.3, replicas: 3}]
  initialization: {controlPlaneInitialized: true}
  certificatesExpireAt: "2027-01-01T00:00:00Z"
  conditions:
    - {type: Ready, status: "True", reason: Ready, message: every component is available and up to date, observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z"}
    - {type: Available, status: "True", reason: Available, message: 3 of 3 API servers answer, observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z"}
    - {type: RollingOut, status: "False", reason: UpToDate, message: every instance runs the wanted revision, observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z"}
    - {type: Paused, status: "True", reason: Paused, message: spec.paused is true, observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z"}
    - {type: Deleting, status: "False", reason: NotDeleting, message: "", observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z"}
