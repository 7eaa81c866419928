# The adapters that ship. docs/reference/discovery.md explains the fields.
- provider: kamaji
  apiVersion: kamaji.clastix.io/v1alpha1
  resource: tenantcontrolplanes
  version: [.spec.kubernetes.version]
  runningVersion: [.status.kubernetesResources.version.version]
  replicas: [.spec.controlPlane.deployment.replicas]
  currentReplicas: [.status.kubernetesResources.deployment.replicas]
  readyReplicas: [.status.kubernetesResources.deployment.readyReplicas]
  host: [.status.controlPlaneEndpoint]
  ready: [.status.kubernetesResources.version.status]

- provider: k0smotron
  apiVersion: k0smotron.io/v1beta2
  resource: clusters
  version: [.spec.version]
  replicas: [.spec.replicas]
  currentReplicas: [.status.replicas]
  readyReplicas: [.status.readyReplicas]
  host: [.spec.ingress.apiHost, .spec.externalAddress]
  port: [.spec.ingress.port, .spec.service.apiPort]
  ready: ['.status.conditions[?(@.type=="Available")]']

- provider: k0smotron
  apiVersion: k0smotron.io/v1beta1
  resource: clusters
  version: [.spec.version]
  replicas: [.spec.replicas]
  currentReplicas: [.status.replicas]
  host: [.spec.ingress.apiHost, .spec.externalAddress]
  port: [.spec.ingress.port, .spec.service.apiPort]
  ready: [.status.ready]

- &cluster-api-v1beta2
  provider: kubeadm
  apiVersion: controlplane.cluster.x-k8s.io/v1beta2
  resource: kubeadmcontrolplanes
  owner: {apiVersion: cluster.x-k8s.io/v1beta2, resource: clusters}
  version: [.spec.version]
  runningVersion: ['.status.versions[*].version', .status.version]
  replicas: [.spec.replicas]
  currentReplicas: [.status.replicas]
  readyReplicas: [.status.readyReplicas]
  host: [.owner.spec.controlPlaneEndpoint.host]
  port: [.owner.spec.controlPlaneEndpoint.port]
  ready: ['.status.conditions[?(@.type=="Available")]']

- &cluster-api-v1beta1
  <<: *cluster-api-v1beta2
  apiVersion: controlplane.cluster.x-k8s.io/v1beta1
  owner: {apiVersion: cluster.x-k8s.io/v1beta1, resource: clusters}
  # status.ready stays true for ever, so it counts only where the live condition is missing.
  ready: ['.status.v1beta2.conditions[?(@.type=="Available")]', .status.ready]

- <<: *cluster-api-v1beta2
  provider: k0smotron
  resource: k0smotroncontrolplanes

- <<: *cluster-api-v1beta1
  provider: k0smotron
  resource: k0smotroncontrolplanes

- provider: hypershift
  apiVersion: hypershift.openshift.io/v1beta1
  resource: hostedclusters
  version: [.status.version.desired.version]
  runningVersion: ['.status.version.history[?(@.state=="Completed")].version']
  host: [.status.controlPlaneEndpoint.host]
  port: [.status.controlPlaneEndpoint.port]
  ready: ['.status.conditions[?(@.type=="Available")]']

- provider: milo
  apiVersion: resourcemanager.miloapis.com/v1alpha1
  resource: projects
  shownAs: Project
  ready: ['.status.conditions[?(@.type=="Ready")]']
