image:
  repository: airfield
  # Empty means the chart's appVersion.
  tag: ""
  pullSecrets: []

# The server and its APIService.
hub:
  enabled: false
  # Whether cert-manager issues the serving certificate, instead of the server itself.
  certManager: false
  replicas: 2
  # The server's settings file.
  config: {}
  resources:
    requests: {cpu: 20m, memory: 64Mi}
  nodeSelector: {}
  tolerations: []

# The manager, and the hub's rights on this cluster.
member:
  enabled: false
  replicas: 2
  # The manager's settings file.
  config: {}
  # A volume for backups, such as {persistentVolumeClaim: {claimName: backups}}. Every replica mounts it at /backups.
  backupVolume: {}
  # What a cloud's workload identity asks for.
  serviceAccountAnnotations: {}
  podLabels: {}
  resources:
    requests: {cpu: 20m, memory: 64Mi}
  nodeSelector: {}
  tolerations: []
  # It runs if config has gateway.domain, on the same nodes as the manager.
  gateway:
    replicas: 2
    # Laid over its Service, such as {metadata: {annotations: {...}}, spec: {loadBalancerClass: ...}}.
    service: {}
    resources:
      requests: {cpu: 50m, memory: 64Mi}

# The Cluster API control plane provider, for a management cluster.
clusterApi:
  enabled: false
  # Whether the hub is another cluster, whose kubeconfig is the key kubeconfig of the Secret airfield-cluster-api-hub.
  remoteHub: false
  replicas: 2
  resources:
    requests: {cpu: 20m, memory: 64Mi}
  nodeSelector: {}
  tolerations: []
