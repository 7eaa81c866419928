# Written by hack/generate from src/cluster_api/repository.rs. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  labels:
    cluster.x-k8s.io/provider: control-plane-airfield
  name: airfield-cluster-api-system
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    cluster.x-k8s.io/provider: control-plane-airfield
    cluster.x-k8s.io/v1beta2: v1alpha1
    clusterctl.cluster.x-k8s.io: ""
  name: airfieldcontrolplanes.controlplane.cluster.x-k8s.io
spec:
  group: controlplane.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: AirfieldControlPlane
    plural: airfieldcontrolplanes
    shortNames:
    - afcp
    singular: airfieldcontrolplane
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.cluster\.x-k8s\.io/cluster-name
      name: Cluster
      type: string
    - jsonPath: .spec.project
      name: Project
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .spec.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.availableReplicas
      name: Available
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          An AirfieldControlPlane gives a Cluster of Cluster API a ControlPlane of the
          same name in an Airfield project.
        properties:
          spec:
            description: >-
              What the control plane should be. It owns the fields of the ControlPlane that
              are named here, and no others.
            properties:
              addons:
                description: What to install in the hosted cluster for its worker nodes.
                properties:
                  coreDNS:
                    description: Whether to run CoreDNS.
                    type: boolean
                  kubeProxy:
                    description: Whether to run kube-proxy on every node.
                    type: boolean
                type: object
              apiServer:
                description: Options of kube-apiserver.
                properties:
                  extraArgs:
                    additionalProperties:
                      items:
                        maxLength: 2048
                        pattern: ^[^\x00]*$
                        type: string
                      maxItems: 16
                      maxLength: 2048
                      maxProperties: 0
                      minItems: 1
                      minProperties: 1
                      pattern: ^[^\x00]*$
                      x-kubernetes-preserve-unknown-fields: true
                    description: >-
                      More flags, by name without the dashes. Each must be on the member's allowlist.
                      A list repeats the flag.
                    maxProperties: 32
                    type: object
                  extraSANs:
                    description: More DNS names and IP addresses for the serving certificate.
                    items:
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be a DNS name or an IP address, with no scheme or port
                        rule: >-
                          self.matches(r'^((\*\.)?[-a-zA-Z0-9]+(\.[-a-zA-Z0-9]+)*|[:.0-9a-fA-F]*:[:.0-9a-fA-F]*)$')
                    maxItems: 32
                    type: array
                  verifyKubelets:
                    description: |-
                      Whether kubelets must show a serving certificate that this control plane issued. The default is true, unless the
                      control plane, or the backup that it came from, is older than this field.
                    nullable: true
                    type: boolean
                type: object
              backup:
                description: >-
                  When to take backups, and how many to keep. The member's administrator says
                  where.
                nullable: true
                properties:
                  every:
                    description: >-
                      The time between scheduled backups, such as 30m, 1h30m or 1d; at least 10s.
                      Without it, there are none.
                    maxLength: 20
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        must be whole days, hours, minutes and seconds in that order, such as 1d, 1h30m
                        or 90s
                      rule: self.matches(r'^(\d{1,4}d)?(\d{1,4}h)?(\d{1,4}m)?(\d{1,4}s)?$')
                    - message: must be at least 10s
                      rule: "!self.matches(r'^(0+[dhm])*(0*\\ds)?$')"
                  keep:
                    description: |-
                      How many backups to keep, beside those for the purposes Continuous and Move. With a schedule, the default is 7. With neither this
                      nor a schedule, the newest 10 are kept, beside all that were taken while one of the two was set.
                    format: int32
                    maximum: 100.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                type: object
              connectionSecret:
                description: >-
                  A Secret to keep in the project's namespace on the hub, with a short-lived
                  administrator's credential.
                nullable: true
                properties:
                  format:
                    description: >-
                      Kubeconfig (the default), under the key value as Flux and Cluster API read it,
                      or ArgoCD for a cluster Secret.
                    enum:
                    - Kubeconfig
                    - ArgoCD
                    - null
                    nullable: true
                    type: string
                  name:
                    description: The Secret's name.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: "must be an object's name: lower-case letters, digits, '-' and '.'"
                      rule: self.matches(r'^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                required:
                - name
                type: object
              controlPlaneEndpoint:
                description: The address of the API servers. The provider writes it.
                nullable: true
                properties:
                  host:
                    description: A DNS name or an IP address.
                    type: string
                  port:
                    description: The TCP port.
                    format: int32
                    type: integer
                required:
                - host
                - port
                type: object
              controllerManager:
                description: Options of kube-controller-manager.
                properties:
                  enabled:
                    description: Whether the component runs.
                    type: boolean
                  extraArgs:
                    additionalProperties:
                      items:
                        maxLength: 2048
                        pattern: ^[^\x00]*$
                        type: string
                      maxItems: 16
                      maxLength: 2048
                      maxProperties: 0
                      minItems: 1
                      minProperties: 1
                      pattern: ^[^\x00]*$
                      x-kubernetes-preserve-unknown-fields: true
                    description: >-
                      More flags, by name without the dashes. Each must be on the member's allowlist.
                      A list repeats the flag.
                    maxProperties: 32
                    type: object
                type: object
              datastore:
                description: Where the control plane keeps its objects.
                properties:
                  encryptSecrets:
                    description: Whether Secrets are encrypted when they are written.
                    type: boolean
                  external:
                    description: An existing etcd to use instead. Airfield never deletes anything from it.
                    nullable: true
                    properties:
                      endpoints:
                        description: The client URLs, such as https://etcd.example.com:2379.
                        items:
                          maxLength: 270
                          type: string
                          x-kubernetes-validations:
                          - message: must be https://HOST:PORT, with nothing after the port
                            rule: self.matches(r'^https://([-.a-zA-Z0-9]+|\[[:0-9a-fA-F]+\]):\d{1,5}$')
                        maxItems: 9
                        minItems: 1
                        type: array
                      prefix:
                        description: >-
                          The prefix of this control plane's keys. The default is one of its own.
                          Immutable.
                        maxLength: 128
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: field is immutable
                          rule: self == oldSelf
                        - message: must be a path with no slash at its end, such as /team
                          rule: self.matches(r'^(/[a-zA-Z0-9][-_.a-zA-Z0-9]*)+$')
                      secretName:
                        description: A Secret beside the control plane, with ca.crt, tls.crt and tls.key.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: "must be an object's name: lower-case letters, digits, '-' and '.'"
                          rule: self.matches(r'^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                    required:
                    - endpoints
                    - secretName
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .prefix
                      message: field is immutable
                      rule: has(self.prefix) == has(oldSelf.prefix)
                  replicas:
                    description: "How many members the control plane's own etcd has: 1 or 3. Immutable."
                    enum:
                    - 1
                    - 3
                    format: int32
                    type: integer
                    x-kubernetes-validations:
                    - message: field is immutable
                      rule: self == oldSelf
                type: object
                x-kubernetes-validations:
                - fieldPath: .external
                  message: a control plane cannot move between its own etcd and an external one
                  rule: has(self.external) == has(oldSelf.external)
              deletionPolicy:
                description: "What deleting the control plane does with its data and keys: Delete or Retain."
                enum:
                - Delete
                - Retain
                type: string
              deletionProtection:
                description: While true, neither the control plane nor its project can be deleted.
                type: boolean
              labels:
                additionalProperties:
                  type: string
                description: Labels for the ControlPlane, by which bootstrap configs and policies select it.
                maxProperties: 64
                type: object
              paused:
                description: >-
                  While true, nothing is started or changed. The control plane can still be
                  deleted.
                type: boolean
              pki:
                description: Existing CAs and keys to adopt. What is left out is generated. Immutable.
                nullable: true
                properties:
                  clusterCA:
                    description: >-
                      A Secret beside the control plane whose tls.crt and tls.key are the cluster's
                      CA.
                    maxLength: 253
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: "must be an object's name: lower-case letters, digits, '-' and '.'"
                      rule: self.matches(r'^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                  etcdCA:
                    description: Such a Secret for etcd's CA.
                    maxLength: 253
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: "must be an object's name: lower-case letters, digits, '-' and '.'"
                      rule: self.matches(r'^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                  frontProxyCA:
                    description: Such a Secret for the front proxy's CA.
                    maxLength: 253
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: "must be an object's name: lower-case letters, digits, '-' and '.'"
                      rule: self.matches(r'^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                  serviceAccountKey:
                    description: Such a Secret whose tls.key signs service-account tokens.
                    maxLength: 253
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: "must be an object's name: lower-case letters, digits, '-' and '.'"
                      rule: self.matches(r'^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                type: object
                x-kubernetes-validations:
                - message: field is immutable
                  rule: self == oldSelf
              project:
                description: The project that holds the control plane. Immutable.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: field is immutable
                  rule: self == oldSelf
                - message: must be a project's name
                  rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
              replicas:
                description: How many API servers run. At 0 everything stops and the data is kept.
                format: int32
                maximum: 9.0
                minimum: 0.0
                type: integer
              restoreFrom:
                description: |-
                  A backup to start from, as status.backups lists it, or a moment: PROJECT/NAME@TIME, in RFC 3339, or
                  PROJECT/NAME@latest. It can be set only at creation.
                maxLength: 240
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: "must be a name from status.backups: PROJECT/CONTROL-PLANE/BACKUP; or PROJECT/CONTROL-PLANE@TIME, in RFC 3339 or as latest"
                  rule: >-
                    self.matches(r'^[a-z0-9][-a-z0-9]*/[a-z0-9][-.a-z0-9]*(/[a-z0-9][-a-z0-9]*|(/[a-z0-9][-a-z0-9]*)?@(latest|\d{4}-\d\d-\d\dT[:.\d]+(Z|[-+]\d\d:\d\d)))$')
              rotation:
                description: >-
                  Replaces CAs and keys, which revokes what they issued. Setting or changing it
                  needs the verb rotate.
                nullable: true
                properties:
                  force:
                    description: |-
                      Whether to complete although nodes are left, which disconnects them. A rotation that starts forced and with
                      until: Completed refuses old certificates and tokens first of all, so that they cannot be used to get new ones.
                    type: boolean
                  only:
                    description: >-
                      What to replace, of clusterCA, etcdCA, frontProxyCA, serviceAccountKey and
                      encryptionKey. The default is all.
                    items:
                      enum:
                      - clusterCA
                      - etcdCA
                      - frontProxyCA
                      - serviceAccountKey
                      - encryptionKey
                      type: string
                    maxItems: 5
                    minItems: 1
                    type: array
                  pki:
                    description: >-
                      Secrets with the replacements. A CA that spec.pki names needs one. What is left
                      out is generated.
                    nullable: true
                    properties:
                      clusterCA:
                        description: >-
                          A Secret beside the control plane whose tls.crt and tls.key are the cluster's
                          CA.
                        maxLength: 253
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: "must be an object's name: lower-case letters, digits, '-' and '.'"
                          rule: self.matches(r'^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                      etcdCA:
                        description: Such a Secret for etcd's CA.
                        maxLength: 253
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: "must be an object's name: lower-case letters, digits, '-' and '.'"
                          rule: self.matches(r'^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                      frontProxyCA:
                        description: Such a Secret for the front proxy's CA.
                        maxLength: 253
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: "must be an object's name: lower-case letters, digits, '-' and '.'"
                          rule: self.matches(r'^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                      serviceAccountKey:
                        description: Such a Secret whose tls.key signs service-account tokens.
                        maxLength: 253
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: "must be an object's name: lower-case letters, digits, '-' and '.'"
                          rule: self.matches(r'^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                    type: object
                  serial:
                    description: Raise it to start a rotation. One that is under way is completed first.
                    format: int32
                    minimum: 1.0
                    type: integer
                  until:
                    description: "Where to stop: Prepared, with the old and the new both trusted, or Completed, with the old refused."
                    enum:
                    - Prepared
                    - Completed
                    type: string
                required:
                - serial
                - until
                type: object
                x-kubernetes-validations:
                - fieldPath: .serial
                  message: a rotation cannot be taken back
                  rule: self.serial >= oldSelf.serial
                - fieldPath: .until
                  message: a rotation cannot go back to Prepared; raise serial to start another
                  rule: >-
                    self.serial != oldSelf.serial || self.until == 'Completed' || oldSelf.until ==
                    'Prepared'
                - fieldPath: .only
                  message: it can change only together with serial
                  rule: "self.serial != oldSelf.serial || (has(self.only) ? self.only : []) == (has(oldSelf.only) ? oldSelf.only : [])"
                - fieldPath: .pki
                  message: it names a Secret for something that only leaves out
                  rule: "!has(self.pki) || !has(self.only) || (!has(self.pki.clusterCA) || 'clusterCA' in self.only) && (!has(self.pki.etcdCA) || 'etcdCA' in self.only) && (!has(self.pki.frontProxyCA) || 'frontProxyCA' in self.only) && (!has(self.pki.serviceAccountKey) || 'serviceAccountKey' in self.only)"
              scheduler:
                description: Options of kube-scheduler.
                properties:
                  enabled:
                    description: Whether the component runs.
                    type: boolean
                  extraArgs:
                    additionalProperties:
                      items:
                        maxLength: 2048
                        pattern: ^[^\x00]*$
                        type: string
                      maxItems: 16
                      maxLength: 2048
                      maxProperties: 0
                      minItems: 1
                      minProperties: 1
                      pattern: ^[^\x00]*$
                      x-kubernetes-preserve-unknown-fields: true
                    description: >-
                      More flags, by name without the dashes. Each must be on the member's allowlist.
                      A list repeats the flag.
                    maxProperties: 32
                    type: object
                type: object
              serviceType:
                description: |-
                  How clients reach the API servers: by a Service of type ClusterIP, NodePort or LoadBalancer, or Shared, by a host
                  name on the member's gateway. The default is Shared if the member had a gateway at creation, or else the member's.
                enum:
                - ClusterIP
                - NodePort
                - LoadBalancer
                - Shared
                - null
                nullable: true
                type: string
              sleep:
                description: >-
                  Stops everything while there is no node and no client. The next request starts
                  it again. It must be Shared.
                nullable: true
                properties:
                  after:
                    description: For how long it must have had no client, such as 30m or 1d; at least 10s.
                    maxLength: 20
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        must be whole days, hours, minutes and seconds in that order, such as 1d, 1h30m
                        or 90s
                      rule: self.matches(r'^(\d{1,4}d)?(\d{1,4}h)?(\d{1,4}m)?(\d{1,4}s)?$')
                    - message: must be at least 10s
                      rule: "!self.matches(r'^(0+[dhm])*(0*\\ds)?$')"
                required:
                - after
                type: object
              tunnel:
                description: >-
                  The konnectivity tunnel, through which the API servers reach kubelets, webhooks
                  and aggregated APIs on workers.
                properties:
                  enabled:
                    description: >-
                      Whether it runs. The default is true for a control plane that runs as pods,
                      unless it is older than the tunnel.
                    nullable: true
                    type: boolean
                type: object
              version:
                description: >-
                  The Kubernetes version, such as v1.34.3. Raise it to upgrade, by at most one
                  minor version at a time.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a full version, such as v1.34.3
                  rule: self.matches(r'^v(0|[1-9]\d{0,3})(\.(0|[1-9]\d{0,3})){2}$')
            required:
            - project
            - version
            type: object
            x-kubernetes-validations:
            - fieldPath: .pki
              message: field is immutable
              rule: has(self.pki) == has(oldSelf.pki)
            - fieldPath: .restoreFrom
              message: only a new control plane can start from a backup
              rule: "!has(self.restoreFrom) || has(oldSelf.restoreFrom) && self.restoreFrom == oldSelf.restoreFrom"
            - fieldPath: .sleep
              message: >-
                only a control plane with serviceType Shared can sleep, because the gateway
                wakes it
              rule: "!has(self.sleep) || !has(self.serviceType) || self.serviceType == 'Shared'"
            - fieldPath: .rotation
              message: >-
                clusterCA is your own, so pki.clusterCA must name its replacement, or only must
                leave it out
              rule: "!has(self.rotation) || !has(self.pki) || !has(self.pki.clusterCA) || has(self.rotation.only) && !('clusterCA' in self.rotation.only) || has(self.rotation.pki) && has(self.rotation.pki.clusterCA)"
            - fieldPath: .rotation
              message: >-
                etcdCA is your own, so pki.etcdCA must name its replacement, or only must leave
                it out
              rule: "!has(self.rotation) || !has(self.pki) || !has(self.pki.etcdCA) || has(self.rotation.only) && !('etcdCA' in self.rotation.only) || has(self.rotation.pki) && has(self.rotation.pki.etcdCA)"
            - fieldPath: .rotation
              message: >-
                frontProxyCA is your own, so pki.frontProxyCA must name its replacement, or
                only must leave it out
              rule: "!has(self.rotation) || !has(self.pki) || !has(self.pki.frontProxyCA) || has(self.rotation.only) && !('frontProxyCA' in self.rotation.only) || has(self.rotation.pki) && has(self.rotation.pki.frontProxyCA)"
            - fieldPath: .datastore.replicas
              message: field is immutable
              rule: "(has(self.datastore) && has(self.datastore.replicas) ? self.datastore.replicas : 1) == (has(oldSelf.datastore) && has(oldSelf.datastore.replicas) ? oldSelf.datastore.replicas : 1)"
            - fieldPath: .datastore.external
              message: field is immutable
              rule: >-
                (has(self.datastore) && has(self.datastore.external)) ==
                (has(oldSelf.datastore) && has(oldSelf.datastore.external))
          status:
            default:
              observedGeneration: -1
            description: What is running, in the terms of Cluster API's contract.
            nullable: true
            properties:
              availableReplicas:
                description: How many API servers are ready and have a datastore to serve from.
                format: int32
                nullable: true
                type: integer
              conditions:
                description: >-
                  Ready, Available, RollingOut, ScalingUp, ScalingDown, Paused, Deleting and
                  Stalled.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      description: The metadata.generation that was judged.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: Why, as one CamelCase word.
                      type: string
                    status:
                      description: "Whether it holds: True, False or Unknown."
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect, in CamelCase.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              externalManagedControlPlane:
                description: "Always true: no Machine runs the control plane."
                nullable: true
                type: boolean
              initialization:
                description: >-
                  Whether the control plane has accepted requests, and its endpoint and Secrets
                  have been written.
                nullable: true
                properties:
                  controlPlaneInitialized:
                    default: false
                    description: Whether the control plane has ever accepted requests.
                    type: boolean
                type: object
              observedGeneration:
                description: The metadata.generation that this status describes.
                format: int64
                nullable: true
                type: integer
              readyReplicas:
                description: How many API servers pass their readiness check.
                format: int32
                nullable: true
                type: integer
              replicas:
                description: How many API servers exist.
                format: int32
                nullable: true
                type: integer
              selector:
                description: The label selector of the API server instances, on the member.
                nullable: true
                type: string
              upToDateReplicas:
                description: How many API servers run the wanted version and configuration.
                format: int32
                nullable: true
                type: integer
              version:
                description: The lowest Kubernetes version that is running.
                nullable: true
                type: string
              versions:
                description: >-
                  The versions of the API servers, lowest first. It is left out while another
                  component is older than all of them.
                items:
                  properties:
                    replicas:
                      default: 0
                      description: How many API servers run it.
                      format: int32
                      type: integer
                    version:
                      description: A Kubernetes version.
                      type: string
                  required:
                  - version
                  type: object
                type: array
            type: object
        required:
        - spec
        title: AirfieldControlPlane
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    cluster.x-k8s.io/provider: control-plane-airfield
    cluster.x-k8s.io/v1beta2: v1alpha1
    clusterctl.cluster.x-k8s.io: ""
  name: airfieldcontrolplanetemplates.controlplane.cluster.x-k8s.io
spec:
  group: controlplane.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: AirfieldControlPlaneTemplate
    plural: airfieldcontrolplanetemplates
    singular: airfieldcontrolplanetemplate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An AirfieldControlPlaneTemplate is the control plane of a ClusterClass.
        properties:
          spec:
            description: What a ClusterClass makes its control planes from.
            properties:
              template:
                description: The AirfieldControlPlane to make.
                properties:
                  metadata:
                    description: Its labels and annotations.
                    nullable: true
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Its annotations.
                        nullable: true
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Its labels.
                        nullable: true
                        type: object
                    type: object
                  spec:
                    description: Its spec. The version comes from the Cluster, and a patch may give the project.
                    properties:
                      addons:
                        description: What to install in the hosted cluster for its worker nodes.
                        properties:
                          coreDNS:
                            description: Whether to run CoreDNS.
                            type: boolean
                          kubeProxy:
                            description: Whether to run kube-proxy on every node.
                            type: boolean
                        type: object
                      apiServer:
                        description: Options of kube-apiserver.
                        properties:
                          extraArgs:
                            additionalProperties:
                              items:
                                maxLength: 2048
                                pattern: ^[^\x00]*$
                                type: string
                              maxItems: 16
                              maxLength: 2048
                              maxProperties: 0
                              minItems: 1
                              minProperties: 1
                              pattern: ^[^\x00]*$
                              x-kubernetes-preserve-unknown-fields: true
                            description: >-
                              More flags, by name without the dashes. Each must be on the member's allowlist.
                              A list repeats the flag.
                            maxProperties: 32
                            type: object
                          extraSANs:
                            description: More DNS names and IP addresses for the serving certificate.
                            items:
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be a DNS name or an IP address, with no scheme or port
                                rule: >-
                                  self.matches(r'^((\*\.)?[-a-zA-Z0-9]+(\.[-a-zA-Z0-9]+)*|[:.0-9a-fA-F]*:[:.0-9a-fA-F]*)$')
                            maxItems: 32
                            type: array
                          verifyKubelets:
                            description: |-
                              Whether kubelets must show a serving certificate that this control plane issued. The default is true, unless the
                              control plane, or the backup that it came from, is older than this field.
                            nullable: true
                            type: boolean
                        type: object
                      backup:
                        description: >-
                          When to take backups, and how many to keep. The member's administrator says
                          where.
                        nullable: true
                        properties:
                          every:
                            description: >-
                              The time between scheduled backups, such as 30m, 1h30m or 1d; at least 10s.
                              Without it, there are none.
                            maxLength: 20
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                must be whole days, hours, minutes and seconds in that order, such as 1d, 1h30m
                                or 90s
                              rule: self.matches(r'^(\d{1,4}d)?(\d{1,4}h)?(\d{1,4}m)?(\d{1,4}s)?$')
                            - message: must be at least 10s
                              rule: "!self.matches(r'^(0+[dhm])*(0*\\ds)?$')"
                          keep:
                            description: |-
                              How many backups to keep, beside those for the purposes Continuous and Move. With a schedule, the default is 7. With neither this
                              nor a schedule, the newest 10 are kept, beside all that were taken while one of the two was set.
                            format: int32
                            maximum: 100.0
                            minimum: 1.0
                            nullable: true
                            type: integer
                        type: object
                      connectionSecret:
                        description: >-
                          A Secret to keep in the project's namespace on the hub, with a short-lived
                          administrator's credential.
                        nullable: true
                        properties:
                          format:
                            description: >-
                              Kubeconfig (the default), under the key value as Flux and Cluster API read it,
                              or ArgoCD for a cluster Secret.
                            enum:
                            - Kubeconfig
                            - ArgoCD
                            - null
                            nullable: true
                            type: string
                          name:
                            description: The Secret's name.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: "must be an object's name: lower-case letters, digits, '-' and '.'"
                              rule: self.matches(r'^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                        required:
                        - name
                        type: object
                      controllerManager:
                        description: Options of kube-controller-manager.
                        properties:
                          enabled:
                            description: Whether the component runs.
                            type: boolean
                          extraArgs:
                            additionalProperties:
                              items:
                                maxLength: 2048
                                pattern: ^[^\x00]*$
                                type: string
                              maxItems: 16
                              maxLength: 2048
                              maxProperties: 0
                              minItems: 1
                              minProperties: 1
                              pattern: ^[^\x00]*$
                              x-kubernetes-preserve-unknown-fields: true
                            description: >-
                              More flags, by name without the dashes. Each must be on the member's allowlist.
                              A list repeats the flag.
                            maxProperties: 32
                            type: object
                        type: object
                      datastore:
                        description: Where the control plane keeps its objects.
                        properties:
                          encryptSecrets:
                            description: Whether Secrets are encrypted when they are written.
                            type: boolean
                          external:
                            description: An existing etcd to use instead. Airfield never deletes anything from it.
                            nullable: true
                            properties:
                              endpoints:
                                description: The client URLs, such as https://etcd.example.com:2379.
                                items:
                                  maxLength: 270
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be https://HOST:PORT, with nothing after the port
                                    rule: self.matches(r'^https://([-.a-zA-Z0-9]+|\[[:0-9a-fA-F]+\]):\d{1,5}$')
                                maxItems: 9
                                minItems: 1
                                type: array
                              prefix:
                                description: >-
                                  The prefix of this control plane's keys. The default is one of its own.
                                  Immutable.
                                maxLength: 128
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: field is immutable
                                  rule: self == oldSelf
                                - message: must be a path with no slash at its end, such as /team
                                  rule: self.matches(r'^(/[a-zA-Z0-9][-_.a-zA-Z0-9]*)+$')
                              secretName:
                                description: A Secret beside the control plane, with ca.crt, tls.crt and tls.key.
                                maxLength: 253
                                type: string
                                x-kubernetes-validations:
                                - message: "must be an object's name: lower-case letters, digits, '-' and '.'"
                                  rule: self.matches(r'^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                            required:
                            - endpoints
                            - secretName
                            type: object
                            x-kubernetes-validations:
                            - fieldPath: .prefix
                              message: field is immutable
                              rule: has(self.prefix) == has(oldSelf.prefix)
                          replicas:
                            description: "How many members the control plane's own etcd has: 1 or 3. Immutable."
                            enum:
                            - 1
                            - 3
                            format: int32
                            type: integer
                            x-kubernetes-validations:
                            - message: field is immutable
                              rule: self == oldSelf
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .external
                          message: a control plane cannot move between its own etcd and an external one
                          rule: has(self.external) == has(oldSelf.external)
                      deletionPolicy:
                        description: "What deleting the control plane does with its data and keys: Delete or Retain."
                        enum:
                        - Delete
                        - Retain
                        type: string
                      deletionProtection:
                        description: While true, neither the control plane nor its project can be deleted.
                        type: boolean
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels for the ControlPlane, by which bootstrap configs and policies select it.
                        maxProperties: 64
                        type: object
                      paused:
                        description: >-
                          While true, nothing is started or changed. The control plane can still be
                          deleted.
                        type: boolean
                      pki:
                        description: Existing CAs and keys to adopt. What is left out is generated. Immutable.
                        nullable: true
                        properties:
                          clusterCA:
                            description: >-
                              A Secret beside the control plane whose tls.crt and tls.key are the cluster's
                              CA.
                            maxLength: 253
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: "must be an object's name: lower-case letters, digits, '-' and '.'"
                              rule: self.matches(r'^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                          etcdCA:
                            description: Such a Secret for etcd's CA.
                            maxLength: 253
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: "must be an object's name: lower-case letters, digits, '-' and '.'"
                              rule: self.matches(r'^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                          frontProxyCA:
                            description: Such a Secret for the front proxy's CA.
                            maxLength: 253
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: "must be an object's name: lower-case letters, digits, '-' and '.'"
                              rule: self.matches(r'^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                          serviceAccountKey:
                            description: Such a Secret whose tls.key signs service-account tokens.
                            maxLength: 253
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: "must be an object's name: lower-case letters, digits, '-' and '.'"
                              rule: self.matches(r'^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                        type: object
                        x-kubernetes-validations:
                        - message: field is immutable
                          rule: self == oldSelf
                      project:
                        description: The project that holds the control plane. Immutable.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: field is immutable
                          rule: self == oldSelf
                        - message: must be a project's name
                          rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                      replicas:
                        description: How many API servers run. At 0 everything stops and the data is kept.
                        format: int32
                        maximum: 9.0
                        minimum: 0.0
                        type: integer
                      restoreFrom:
                        description: |-
                          A backup to start from, as status.backups lists it, or a moment: PROJECT/NAME@TIME, in RFC 3339, or
                          PROJECT/NAME@latest. It can be set only at creation.
                        maxLength: 240
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: "must be a name from status.backups: PROJECT/CONTROL-PLANE/BACKUP; or PROJECT/CONTROL-PLANE@TIME, in RFC 3339 or as latest"
                          rule: >-
                            self.matches(r'^[a-z0-9][-a-z0-9]*/[a-z0-9][-.a-z0-9]*(/[a-z0-9][-a-z0-9]*|(/[a-z0-9][-a-z0-9]*)?@(latest|\d{4}-\d\d-\d\dT[:.\d]+(Z|[-+]\d\d:\d\d)))$')
                      rotation:
                        description: >-
                          Replaces CAs and keys, which revokes what they issued. Setting or changing it
                          needs the verb rotate.
                        nullable: true
                        properties:
                          force:
                            description: |-
                              Whether to complete although nodes are left, which disconnects them. A rotation that starts forced and with
                              until: Completed refuses old certificates and tokens first of all, so that they cannot be used to get new ones.
                            type: boolean
                          only:
                            description: >-
                              What to replace, of clusterCA, etcdCA, frontProxyCA, serviceAccountKey and
                              encryptionKey. The default is all.
                            items:
                              enum:
                              - clusterCA
                              - etcdCA
                              - frontProxyCA
                              - serviceAccountKey
                              - encryptionKey
                              type: string
                            maxItems: 5
                            minItems: 1
                            type: array
                          pki:
                            description: >-
                              Secrets with the replacements. A CA that spec.pki names needs one. What is left
                              out is generated.
                            nullable: true
                            properties:
                              clusterCA:
                                description: >-
                                  A Secret beside the control plane whose tls.crt and tls.key are the cluster's
                                  CA.
                                maxLength: 253
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: "must be an object's name: lower-case letters, digits, '-' and '.'"
                                  rule: self.matches(r'^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                              etcdCA:
                                description: Such a Secret for etcd's CA.
                                maxLength: 253
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: "must be an object's name: lower-case letters, digits, '-' and '.'"
                                  rule: self.matches(r'^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                              frontProxyCA:
                                description: Such a Secret for the front proxy's CA.
                                maxLength: 253
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: "must be an object's name: lower-case letters, digits, '-' and '.'"
                                  rule: self.matches(r'^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                              serviceAccountKey:
                                description: Such a Secret whose tls.key signs service-account tokens.
                                maxLength: 253
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: "must be an object's name: lower-case letters, digits, '-' and '.'"
                                  rule: self.matches(r'^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                            type: object
                          serial:
                            description: Raise it to start a rotation. One that is under way is completed first.
                            format: int32
                            minimum: 1.0
                            type: integer
                          until:
                            description: "Where to stop: Prepared, with the old and the new both trusted, or Completed, with the old refused."
                            enum:
                            - Prepared
                            - Completed
                            type: string
                        required:
                        - serial
                        - until
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .serial
                          message: a rotation cannot be taken back
                          rule: self.serial >= oldSelf.serial
                        - fieldPath: .until
                          message: a rotation cannot go back to Prepared; raise serial to start another
                          rule: >-
                            self.serial != oldSelf.serial || self.until == 'Completed' || oldSelf.until ==
                            'Prepared'
                        - fieldPath: .only
                          message: it can change only together with serial
                          rule: "self.serial != oldSelf.serial || (has(self.only) ? self.only : []) == (has(oldSelf.only) ? oldSelf.only : [])"
                        - fieldPath: .pki
                          message: it names a Secret for something that only leaves out
                          rule: "!has(self.pki) || !has(self.only) || (!has(self.pki.clusterCA) || 'clusterCA' in self.only) && (!has(self.pki.etcdCA) || 'etcdCA' in self.only) && (!has(self.pki.frontProxyCA) || 'frontProxyCA' in self.only) && (!has(self.pki.serviceAccountKey) || 'serviceAccountKey' in self.only)"
                      scheduler:
                        description: Options of kube-scheduler.
                        properties:
                          enabled:
                            description: Whether the component runs.
                            type: boolean
                          extraArgs:
                            additionalProperties:
                              items:
                                maxLength: 2048
                                pattern: ^[^\x00]*$
                                type: string
                              maxItems: 16
                              maxLength: 2048
                              maxProperties: 0
                              minItems: 1
                              minProperties: 1
                              pattern: ^[^\x00]*$
                              x-kubernetes-preserve-unknown-fields: true
                            description: >-
                              More flags, by name without the dashes. Each must be on the member's allowlist.
                              A list repeats the flag.
                            maxProperties: 32
                            type: object
                        type: object
                      serviceType:
                        description: |-
                          How clients reach the API servers: by a Service of type ClusterIP, NodePort or LoadBalancer, or Shared, by a host
                          name on the member's gateway. The default is Shared if the member had a gateway at creation, or else the member's.
                        enum:
                        - ClusterIP
                        - NodePort
                        - LoadBalancer
                        - Shared
                        - null
                        nullable: true
                        type: string
                      sleep:
                        description: >-
                          Stops everything while there is no node and no client. The next request starts
                          it again. It must be Shared.
                        nullable: true
                        properties:
                          after:
                            description: For how long it must have had no client, such as 30m or 1d; at least 10s.
                            maxLength: 20
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                must be whole days, hours, minutes and seconds in that order, such as 1d, 1h30m
                                or 90s
                              rule: self.matches(r'^(\d{1,4}d)?(\d{1,4}h)?(\d{1,4}m)?(\d{1,4}s)?$')
                            - message: must be at least 10s
                              rule: "!self.matches(r'^(0+[dhm])*(0*\\ds)?$')"
                        required:
                        - after
                        type: object
                      tunnel:
                        description: >-
                          The konnectivity tunnel, through which the API servers reach kubelets, webhooks
                          and aggregated APIs on workers.
                        properties:
                          enabled:
                            description: >-
                              Whether it runs. The default is true for a control plane that runs as pods,
                              unless it is older than the tunnel.
                            nullable: true
                            type: boolean
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .pki
                      message: field is immutable
                      rule: has(self.pki) == has(oldSelf.pki)
                    - fieldPath: .restoreFrom
                      message: only a new control plane can start from a backup
                      rule: "!has(self.restoreFrom) || has(oldSelf.restoreFrom) && self.restoreFrom == oldSelf.restoreFrom"
                    - fieldPath: .sleep
                      message: >-
                        only a control plane with serviceType Shared can sleep, because the gateway
                        wakes it
                      rule: "!has(self.sleep) || !has(self.serviceType) || self.serviceType == 'Shared'"
                    - fieldPath: .rotation
                      message: >-
                        clusterCA is your own, so pki.clusterCA must name its replacement, or only must
                        leave it out
                      rule: "!has(self.rotation) || !has(self.pki) || !has(self.pki.clusterCA) || has(self.rotation.only) && !('clusterCA' in self.rotation.only) || has(self.rotation.pki) && has(self.rotation.pki.clusterCA)"
                    - fieldPath: .rotation
                      message: >-
                        etcdCA is your own, so pki.etcdCA must name its replacement, or only must leave
                        it out
                      rule: "!has(self.rotation) || !has(self.pki) || !has(self.pki.etcdCA) || has(self.rotation.only) && !('etcdCA' in self.rotation.only) || has(self.rotation.pki) && has(self.rotation.pki.etcdCA)"
                    - fieldPath: .rotation
                      message: >-
                        frontProxyCA is your own, so pki.frontProxyCA must name its replacement, or
                        only must leave it out
                      rule: "!has(self.rotation) || !has(self.pki) || !has(self.pki.frontProxyCA) || has(self.rotation.only) && !('frontProxyCA' in self.rotation.only) || has(self.rotation.pki) && has(self.rotation.pki.frontProxyCA)"
                    - fieldPath: .datastore.replicas
                      message: field is immutable
                      rule: "(has(self.datastore) && has(self.datastore.replicas) ? self.datastore.replicas : 1) == (has(oldSelf.datastore) && has(oldSelf.datastore.replicas) ? oldSelf.datastore.replicas : 1)"
                    - fieldPath: .datastore.external
                      message: field is immutable
                      rule: >-
                        (has(self.datastore) && has(self.datastore.external)) ==
                        (has(oldSelf.datastore) && has(oldSelf.datastore.external))
                required:
                - spec
                type: object
            required:
            - template
            type: object
        required:
        - spec
        title: AirfieldControlPlaneTemplate
        type: object
    served: true
    storage: true
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    cluster.x-k8s.io/provider: control-plane-airfield
  name: airfield-cluster-api-system-manager
  namespace: airfield-cluster-api-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    cluster.x-k8s.io/provider: control-plane-airfield
  name: airfield-cluster-api-system-manager
rules:
- apiGroups:
  - controlplane.cluster.x-k8s.io
  resources:
  - airfieldcontrolplanes
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - controlplane.cluster.x-k8s.io
  resources:
  - airfieldcontrolplanes/status
  verbs:
  - patch
- apiGroups:
  - cluster.x-k8s.io
  resources:
  - clusters
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - get
  - create
  - patch
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - airfieldcontrolplanes.controlplane.cluster.x-k8s.io
  - clusters.cluster.x-k8s.io
  resources:
  - customresourcedefinitions
  verbs:
  - get
- apiGroups:
  - ""
  resourceNames:
  - airfield-cluster-api
  resources:
  - serviceaccounts
  verbs:
  - impersonate
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    cluster.x-k8s.io/provider: control-plane-airfield
  name: airfield-cluster-api-system-manager
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: airfield-cluster-api-system-manager
subjects:
- kind: ServiceAccount
  name: airfield-cluster-api-system-manager
  namespace: airfield-cluster-api-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    cluster.x-k8s.io/provider: control-plane-airfield
  name: airfield-cluster-api-system-manager
  namespace: airfield-cluster-api-system
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - airfield-cluster-api
  resources:
  - leases
  verbs:
  - get
  - list
  - watch
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    cluster.x-k8s.io/provider: control-plane-airfield
  name: airfield-cluster-api-system-manager
  namespace: airfield-cluster-api-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: airfield-cluster-api-system-manager
subjects:
- kind: ServiceAccount
  name: airfield-cluster-api-system-manager
  namespace: airfield-cluster-api-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    cluster.x-k8s.io/provider: control-plane-airfield
  name: airfield-cluster-api
  namespace: airfield-cluster-api-system
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: airfield-cluster-api
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: airfield-cluster-api
    spec:
      containers:
      - args:
        - cluster-api
        - --listen=0.0.0.0:8080
        - --identity=$(POD_NAME)
        - --lease-namespace=$(POD_NAMESPACE)
        - --hub-kubeconfig
        - ${AIRFIELD_HUB_KUBECONFIG:=""}
        env:
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        image: ${AIRFIELD_IMAGE}
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /livez
            port: http
            scheme: HTTP
          timeoutSeconds: 5
        name: manager
        ports:
        - containerPort: 8080
          name: http
        readinessProbe:
          httpGet:
            path: /readyz
            port: http
            scheme: HTTP
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 20m
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /etc/airfield/hub
          name: hub
          readOnly: true
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: airfield-cluster-api-system-manager
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/name: airfield-cluster-api
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - name: hub
        secret:
          optional: true
          secretName: airfield-cluster-api-hub
