# Written by hack/generate from src/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: localprojects.core.airfield.dev
spec:
  group: core.airfield.dev
  names:
    kind: LocalProject
    plural: localprojects
    singular: localproject
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.controlPlanes
      name: Control planes
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.displayName
      name: Display name
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      priority: 1
      type: string
    - jsonPath: .status.offeredVersions
      name: Offers
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "A project is a team's share of the fleet: a namespace on one member, the control planes in it, and who may use them."
        properties:
          spec:
            default: {}
            description: What the project should be.
            properties:
              access:
                description: Who may use the project. Each entry becomes ordinary RBAC on the hub.
                items:
                  description: A role in the project for one RBAC subject.
                  properties:
                    inside:
                      description: |-
                        The level in every control plane of the project: cluster-admin, edit, view, or user, which has only what is bound
                        there. Without it the role view does not get in. The roles edit and admin are always cluster-admin.
                      enum:
                      - cluster-admin
                      - edit
                      - view
                      - user
                      - null
                      nullable: true
                      type: string
                    kind:
                      description: User, Group or ServiceAccount.
                      enum:
                      - User
                      - Group
                      - ServiceAccount
                      type: string
                    name:
                      description: The subject's name, as the hub knows it.
                      maxLength: 253
                      minLength: 1
                      type: string
                    namespace:
                      description: The namespace of a ServiceAccount on the hub.
                      maxLength: 63
                      minLength: 1
                      nullable: true
                      type: string
                    role:
                      description: admin, edit or view.
                      enum:
                      - admin
                      - edit
                      - view
                      type: string
                  required:
                  - kind
                  - name
                  - role
                  type: object
                  x-kubernetes-validations:
                  - message: a ServiceAccount needs a namespace; a User or Group takes none
                    rule: (self.kind == 'ServiceAccount') == has(self.__namespace__)
                  - message: a ServiceAccount's name is a lower-case DNS name
                    rule: >-
                      self.kind != 'ServiceAccount' ||
                      self.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                  - fieldPath: .inside
                    message: >-
                      the roles edit and admin can write bootstrap configs, and so are cluster-admin
                      inside; use the role view
                    rule: self.role == 'view' || !has(self.inside) || self.inside == 'cluster-admin'
                maxItems: 256
                type: array
              controlPlane:
                description: >-
                  The project's own control plane, named "default". The project owns the fields
                  that are named here, and no others.
                nullable: true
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
                  network:
                    description: The address ranges and DNS domain of the hosted cluster.
                    properties:
                      dnsDomain:
                        description: The DNS domain of Services. Immutable.
                        maxLength: 128
                        type: string
                        x-kubernetes-validations:
                        - message: field is immutable
                          rule: self == oldSelf
                        - message: must be a lower-case DNS name with no dot at its end, such as cluster.local
                          rule: >-
                            self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                      podCIDR:
                        description: >-
                          The range from which each node gets its pod addresses. Leave it out if the
                          network plugin assigns them.
                        maxLength: 43
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a range such as 10.244.0.0/16
                          rule: isCIDR(self)
                      serviceCIDR:
                        description: The range of Service addresses, in one address family. Immutable.
                        maxLength: 43
                        type: string
                        x-kubernetes-validations:
                        - message: must be a range such as 10.96.0.0/16
                          rule: isCIDR(self)
                        - message: field is immutable
                          rule: self == oldSelf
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
                - fieldPath: .network.serviceCIDR
                  message: field is immutable
                  rule: "(has(self.network) && has(self.network.serviceCIDR) ? self.network.serviceCIDR : \"10.96.0.0/16\") == (has(oldSelf.network) && has(oldSelf.network.serviceCIDR) ? oldSelf.network.serviceCIDR : \"10.96.0.0/16\")"
                - fieldPath: .network.dnsDomain
                  message: field is immutable
                  rule: "(has(self.network) && has(self.network.dnsDomain) ? self.network.dnsDomain : \"cluster.local\") == (has(oldSelf.network) && has(oldSelf.network.dnsDomain) ? oldSelf.network.dnsDomain : \"cluster.local\")"
                - fieldPath: .datastore.replicas
                  message: field is immutable
                  rule: "(has(self.datastore) && has(self.datastore.replicas) ? self.datastore.replicas : 1) == (has(oldSelf.datastore) && has(oldSelf.datastore.replicas) ? oldSelf.datastore.replicas : 1)"
                - fieldPath: .datastore.external
                  message: field is immutable
                  rule: >-
                    (has(self.datastore) && has(self.datastore.external)) ==
                    (has(oldSelf.datastore) && has(oldSelf.datastore.external))
              displayName:
                description: A name for people.
                maxLength: 256
                nullable: true
                type: string
              member:
                description: |-
                  The member that holds the project. Airfield chooses one if it is left out. Changing it moves the project, and
                  needs the verb move.
                maxLength: 63
                nullable: true
                type: string
              memberSelector:
                description: Limits the choice of member to those with these labels. Read once, at creation.
                nullable: true
                properties:
                  matchExpressions:
                    description: Further requirements.
                    items:
                      description: A requirement on one label.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must have exactly these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
            type: object
            x-kubernetes-validations:
            - fieldPath: .member
              message: field cannot be removed
              rule: "!has(oldSelf.member) || has(self.member)"
          status:
            default:
              observedGeneration: -1
            description: What the member's manager last saw.
            nullable: true
            properties:
              conditions:
                description: >-
                  Ready, ControlPlaneReady if spec.controlPlane is set, Moving since a move, and
                  Reconciling or Stalled while one of those holds.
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
              controlPlanes:
                description: How many control planes the project holds.
                format: int32
                nullable: true
                type: integer
              namespace:
                description: The project's namespace on the member, set while the project owns it.
                nullable: true
                type: string
              observedGeneration:
                description: The metadata.generation that this status describes.
                format: int64
                nullable: true
                type: integer
              offeredMinorVersions:
                description: The minor versions, such as v1.34, of which every other patch is offered too.
                items:
                  type: string
                type: array
              offeredVersions:
                description: The Kubernetes versions that the project's control planes can have.
                items:
                  type: string
                type: array
              protectedControlPlanes:
                description: >-
                  How many of them have deletionProtection. While any has, the project cannot be
                  deleted.
                format: int32
                nullable: true
                type: integer
              readyControlPlanes:
                description: How many of them serve their API.
                format: int32
                nullable: true
                type: integer
            type: object
        title: LocalProject
        type: object
        x-kubernetes-validations:
        - message: >-
            metadata.name must be at most 63 lower-case letters, digits and '-', because it
            names a namespace
          rule: self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: localcontrolplanes.core.airfield.dev
spec:
  group: core.airfield.dev
  names:
    kind: LocalControlPlane
    plural: localcontrolplanes
    singular: localcontrolplane
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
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
    - jsonPath: .status.provider
      name: Provider
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.version
      name: Desired
      priority: 1
      type: string
    - jsonPath: .status.upToDateReplicas
      name: Up-to-date
      priority: 1
      type: integer
    - jsonPath: .status.endpoint
      name: Endpoint
      priority: 1
      type: string
    - jsonPath: .status.rotation.phase
      name: Rotation
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A control plane is a hosted Kubernetes API server with its datastore,
          controller-manager and scheduler.
        properties:
          spec:
            description: What the control plane should be.
            properties:
              addons:
                description: What to install in the hosted cluster for its worker nodes.
                properties:
                  coreDNS:
                    default: false
                    description: Whether to run CoreDNS.
                    type: boolean
                  kubeProxy:
                    default: false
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
                    default: true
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
                default:
                  encryptSecrets: true
                  replicas: 1
                description: Where the control plane keeps its objects.
                properties:
                  encryptSecrets:
                    default: true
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
                    default: 1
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
                default: Delete
                description: "What deleting the control plane does with its data and keys: Delete or Retain."
                enum:
                - Delete
                - Retain
                type: string
              deletionProtection:
                default: false
                description: While true, neither the control plane nor its project can be deleted.
                type: boolean
              network:
                default:
                  dnsDomain: cluster.local
                  serviceCIDR: 10.96.0.0/16
                description: The address ranges and DNS domain of the hosted cluster.
                properties:
                  dnsDomain:
                    default: cluster.local
                    description: The DNS domain of Services. Immutable.
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: field is immutable
                      rule: self == oldSelf
                    - message: must be a lower-case DNS name with no dot at its end, such as cluster.local
                      rule: >-
                        self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                  podCIDR:
                    description: >-
                      The range from which each node gets its pod addresses. Leave it out if the
                      network plugin assigns them.
                    maxLength: 43
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a range such as 10.244.0.0/16
                      rule: isCIDR(self)
                  serviceCIDR:
                    default: 10.96.0.0/16
                    description: The range of Service addresses, in one address family. Immutable.
                    maxLength: 43
                    type: string
                    x-kubernetes-validations:
                    - message: must be a range such as 10.96.0.0/16
                      rule: isCIDR(self)
                    - message: field is immutable
                      rule: self == oldSelf
                type: object
              paused:
                default: false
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
              replicas:
                default: 1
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
                    default: true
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
          status:
            default:
              observedGeneration: -1
            description: What is running.
            nullable: true
            properties:
              availableReplicas:
                description: How many API servers are ready and have a datastore to serve from.
                format: int32
                nullable: true
                type: integer
              backups:
                description: The backups that are kept, newest first.
                items:
                  properties:
                    bytes:
                      description: Its size as stored.
                      format: int64
                      type: integer
                    name:
                      description: What spec.restoreFrom takes.
                      type: string
                    purpose:
                      description: "Set if Airfield needed it: Continuous, for the changes to follow; Move; or Restore, of the state before one."
                      enum:
                      - Continuous
                      - Move
                      - Restore
                      - null
                      nullable: true
                      type: string
                    reason:
                      description: Scheduled, Requested, Upgrade, Rotation or Sleep.
                      enum:
                      - Scheduled
                      - Requested
                      - Upgrade
                      - Rotation
                      - Sleep
                      type: string
                    request:
                      description: The value of the annotation airfield.dev/backup-request at the time.
                      nullable: true
                      type: string
                    time:
                      description: When it was taken.
                      format: date-time
                      type: string
                    version:
                      description: The Kubernetes version that wrote the data.
                      type: string
                  required:
                  - bytes
                  - name
                  - reason
                  - time
                  - version
                  type: object
                type: array
              bootstrap:
                description: The bootstrap configs that select the control plane, and how far each has come.
                nullable: true
                properties:
                  configs:
                    description: The state of each config that selects the control plane.
                    items:
                      description: The state of one config on one control plane.
                      properties:
                        digest:
                          description: >-
                            A digest of the manifests and jobTemplate of that run, and of a Continuous
                            config's sources.
                          nullable: true
                          type: string
                        failures:
                          description: How many runs in a row have failed.
                          format: int32
                          nullable: true
                          type: integer
                        message:
                          description: Why, for people.
                          type: string
                        name:
                          description: The config, as namespace/name.
                          type: string
                        phase:
                          description: Pending, Running, Succeeded or Failed.
                          enum:
                          - Pending
                          - Running
                          - Succeeded
                          - Failed
                          type: string
                        reason:
                          description: Why, as one CamelCase word.
                          type: string
                        retryTime:
                          description: When a failed run is tried again.
                          format: date-time
                          nullable: true
                          type: string
                        run:
                          description: The number of the latest run, which names its Job.
                          format: int64
                          nullable: true
                          type: integer
                      required:
                      - name
                      - phase
                      type: object
                    type: array
                  record:
                    description: |-
                      The configs that have succeeded. The annotation airfield.dev/bootstrap-configs is put back from it if a write
                      drops that. A member-wide config counts as done only if it is here.
                    items:
                      type: string
                    type: array
                  runs:
                    default: 0
                    description: How many runs have been started.
                    format: int64
                    type: integer
                type: object
                x-kubernetes-map-type: atomic
              certificatesExpireAt:
                description: When the first of the control plane's certificates, CAs included, expires.
                format: date-time
                nullable: true
                type: string
              completedVersion:
                description: The version of the first start, or of the last upgrade that finished.
                nullable: true
                type: string
              conditions:
                description: |-
                  Ready, Available, RollingOut, Paused, Deleting, TunnelConnected, Sleeping, Bootstrapped, BackedUp,
                  BackupStreaming, Restored, RestoredInPlace, RevokedKeysInUse and Stalled.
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
              controlPlaneEndpoint:
                description: The same address, as host and port.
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
              endpoint:
                description: The URL in front of all API servers.
                nullable: true
                type: string
              initialization:
                description: Milestones of the first start.
                nullable: true
                properties:
                  controlPlaneInitialized:
                    default: false
                    description: Whether the control plane has ever accepted requests.
                    type: boolean
                type: object
              namespace:
                description: >-
                  The namespace on the member that holds the components, their data and their
                  keys.
                nullable: true
                type: string
              newestVersion:
                description: The highest version that has served. spec.version cannot go below it.
                nullable: true
                type: string
              observedGeneration:
                description: The metadata.generation that this status describes.
                format: int64
                nullable: true
                type: integer
              provider:
                description: "What runs the control plane: airfield, or the name of another provider."
                nullable: true
                type: string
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
              restoreRequest:
                description: >-
                  The value of the annotation airfield.dev/restore-request that the condition
                  RestoredInPlace is about.
                nullable: true
                type: string
              restoreWindow:
                description: The latest span of time in which every moment can be restored.
                nullable: true
                properties:
                  from:
                    description: The earliest moment.
                    format: date-time
                    type: string
                  until:
                    description: The latest. Absent while changes reach the target within seconds.
                    format: date-time
                    nullable: true
                    type: string
                required:
                - from
                type: object
              rotation:
                description: The latest rotation of CAs and keys.
                nullable: true
                properties:
                  completedAt:
                    description: Since when the old credentials are refused.
                    format: date-time
                    nullable: true
                    type: string
                  credentials:
                    description: What it replaces.
                    items:
                      enum:
                      - clusterCA
                      - etcdCA
                      - frontProxyCA
                      - serviceAccountKey
                      - encryptionKey
                      type: string
                    type: array
                  nodesLeft:
                    description: While it is Prepared, the nodes that have been neither replaced nor marked.
                    nullable: true
                    properties:
                      count:
                        description: How many there are.
                        format: int32
                        type: integer
                      names:
                        description: The first 50.
                        items:
                          type: string
                        type: array
                    required:
                    - count
                    type: object
                  phase:
                    description: Preparing, Prepared, Completing or Completed.
                    enum:
                    - Preparing
                    - Prepared
                    - Completing
                    - Completed
                    type: string
                  preparedAt:
                    description: When it was Prepared. Nodes that have joined since need nothing.
                    format: date-time
                    nullable: true
                    type: string
                  serial:
                    description: The spec.rotation.serial that started it.
                    format: int32
                    type: integer
                  startedAt:
                    description: When it began.
                    format: date-time
                    type: string
                required:
                - phase
                - serial
                - startedAt
                type: object
              selector:
                description: The label selector of the API server instances.
                nullable: true
                type: string
              tunnelEndpoint:
                description: The URL that the tunnel's agents on workers dial.
                nullable: true
                type: string
              unavailableReplicas:
                description: How many of the API servers that exist or are wanted are not available.
                format: int32
                nullable: true
                type: integer
              upToDateReplicas:
                description: How many API servers run the wanted version and configuration.
                format: int32
                nullable: true
                type: integer
              updatedReplicas:
                description: The older name of upToDateReplicas.
                format: int32
                nullable: true
                type: integer
              upgrades:
                description: The last ten upgrades, oldest first.
                items:
                  properties:
                    finishedAt:
                      description: When it ended.
                      format: date-time
                      nullable: true
                      type: string
                    from:
                      description: The version that was running.
                      type: string
                    startedAt:
                      description: When it began.
                      format: date-time
                      type: string
                    state:
                      description: Running, Completed, or Abandoned if another version was asked for first.
                      enum:
                      - Running
                      - Completed
                      - Abandoned
                      type: string
                    to:
                      description: The version that was asked for.
                      type: string
                  required:
                  - from
                  - startedAt
                  - state
                  - to
                  type: object
                type: array
              version:
                description: The lowest Kubernetes version that is running.
                nullable: true
                type: string
              versions:
                description: The versions of the API servers, lowest first.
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
        title: LocalControlPlane
        type: object
        x-kubernetes-validations:
        - message: >-
            metadata.name must be at most 63 characters, because it is used as a label's
            value
          rule: self.metadata.name.size() <= 63
        - message: spec.rotation.serial is below status.rotation.serial, so it would start nothing
          rule: "!has(self.spec.rotation) || !has(self.status) || !has(self.status.rotation) || self.spec.rotation.serial >= self.status.rotation.serial || has(oldSelf.spec.rotation) && oldSelf.spec.rotation == self.spec.rotation"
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
  name: localbootstrapconfigs.core.airfield.dev
spec:
  group: core.airfield.dev
  names:
    kind: LocalBootstrapConfig
    plural: localbootstrapconfigs
    singular: localbootstrapconfig
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.matched
      name: Matched
      type: integer
    - jsonPath: .status.succeeded
      name: Succeeded
      type: integer
    - jsonPath: .status.running
      name: Running
      type: integer
    - jsonPath: .status.failed
      name: Failed
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A bootstrap config prepares control planes as they become ready.
        properties:
          spec:
            description: What to run, and on which control planes.
            properties:
              deletionPolicy:
                description: "What deleting the config does with the objects that it made: Retain (the default) or Delete."
                enum:
                - Retain
                - Delete
                - null
                nullable: true
                type: string
              dependsOn:
                description: |-
                  Configs that must succeed first: a name beside this one, airfield-system/NAME for one of the member's, or
                  airfield-fleet/NAME for a FleetBootstrapConfig.
                items:
                  maxLength: 269
                  type: string
                  x-kubernetes-validations:
                  - message: must be a config's name, airfield-system/NAME or airfield-fleet/NAME
                    rule: self.matches(r'^(airfield-(system|fleet)/)?[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                maxItems: 64
                type: array
              jobTemplate:
                description: |-
                  A Job spec, run on the member after the manifests with KUBECONFIG set. Its strings are templates. The Secrets
                  and ConfigMaps that it names are those beside this config.
                properties:
                  template:
                    description: The pod to run.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - template
                type: object
                x-kubernetes-preserve-unknown-fields: true
              manifests:
                description: >-
                  Objects to apply to the control plane by server-side apply, each after those
                  that it may depend on.
                items:
                  description: YAML or JSON documents, from exactly one source.
                  properties:
                    compression:
                      description: gzip if the source is compressed. An inline text is then base64.
                      enum:
                      - gzip
                      - null
                      nullable: true
                      type: string
                    configMapRef:
                      description: A ConfigMap beside this config.
                      nullable: true
                      properties:
                        key:
                          description: The key to read. Without it, every key is read, in alphabetical order.
                          maxLength: 253
                          minLength: 1
                          nullable: true
                          type: string
                        name:
                          description: The object's name.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: "must be an object's name: lower-case letters, digits, '-' and '.'"
                            rule: self.matches(r'^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                      required:
                      - name
                      type: object
                    inline:
                      description: The documents themselves.
                      nullable: true
                      type: string
                    secretRef:
                      description: A Secret beside this config.
                      nullable: true
                      properties:
                        key:
                          description: The key to read. Without it, every key is read, in alphabetical order.
                          maxLength: 253
                          minLength: 1
                          nullable: true
                          type: string
                        name:
                          description: The object's name.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: "must be an object's name: lower-case letters, digits, '-' and '.'"
                            rule: self.matches(r'^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                      required:
                      - name
                      type: object
                    template:
                      description: |-
                        Whether the text is a template over controlPlane and project, as it is by default. Turn it off for text that
                        holds {{ or {% itself.
                      type: boolean
                  type: object
                  x-kubernetes-validations:
                  - message: give exactly one of inline, configMapRef and secretRef
                    rule: "[has(self.inline), has(self.configMapRef), has(self.secretRef)].exists_one(given, given)"
                maxItems: 64
                type: array
              projects:
                description: Limits a member-wide config to the control planes of these projects.
                items:
                  type: string
                nullable: true
                type: array
              runPolicy:
                default: Once
                description: |-
                  Once; OnChange to run again whenever manifests or jobTemplate is edited; or Continuous to follow the sources too,
                  put back what is changed inside, and delete what leaves the manifests.
                enum:
                - Once
                - OnChange
                - Continuous
                type: string
              selector:
                default: {}
                description: The control planes to prepare. An empty selector selects none.
                properties:
                  matchExpressions:
                    description: Further requirements.
                    items:
                      description: A requirement on one label.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must have exactly these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
            type: object
          status:
            default:
              observedGeneration: -1
            description: How far the config has come.
            nullable: true
            properties:
              conditions:
                description: "Ready: whether it has succeeded on every control plane that it selects. Stalled while a failure lasts."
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
              failed:
                description: On how many it has failed.
                format: int32
                nullable: true
                type: integer
              failures:
                description: Up to 20 of the control planes and members on which it has failed.
                items:
                  description: Where and why a config has failed.
                  properties:
                    controlPlane:
                      description: >-
                        The control plane, as project/name. It is left out if the config has not
                        reached the member.
                      nullable: true
                      type: string
                    member:
                      description: The member, in the status of a FleetBootstrapConfig.
                      nullable: true
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    reason:
                      description: Why, as one CamelCase word.
                      type: string
                  type: object
                type: array
              matched:
                description: How many control planes the config selects.
                format: int32
                nullable: true
                type: integer
              observedGeneration:
                description: The metadata.generation that this status describes.
                format: int64
                nullable: true
                type: integer
              running:
                description: On how many it is running.
                format: int32
                nullable: true
                type: integer
              succeeded:
                description: On how many it has succeeded.
                format: int32
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: LocalBootstrapConfig
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: localbackups.core.airfield.dev
spec:
  group: core.airfield.dev
  names:
    kind: LocalBackup
    plural: localbackups
    singular: localbackup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.controlPlane
      name: Control plane
      type: string
    - jsonPath: .spec.version
      name: Version
      type: string
    - jsonPath: .spec.bytes
      name: Bytes
      type: integer
    - jsonPath: .spec.time
      name: Age
      type: date
    - jsonPath: .spec.restoreFrom
      name: Restore from
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A backup is a full copy of a control plane in the backup target. It outlives
          the control plane, and deleting it deletes the copy.
        properties:
          spec:
            description: What the backup target holds.
            properties:
              bytes:
                description: Its size as stored.
                format: int64
                type: integer
              controlPlane:
                description: The name of the control plane, which may be gone.
                type: string
              restoreFrom:
                description: What a control plane's spec.restoreFrom takes.
                type: string
              time:
                description: When it was taken.
                format: date-time
                type: string
              version:
                description: The Kubernetes version that wrote the data.
                type: string
            required:
            - bytes
            - controlPlane
            - restoreFrom
            - time
            - version
            type: object
            x-kubernetes-validations:
            - message: field is immutable
              rule: self == oldSelf
        required:
        - spec
        title: LocalBackup
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: releases.core.airfield.dev
spec:
  group: core.airfield.dev
  names:
    kind: Release
    plural: releases
    singular: release
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.version
      name: Version
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.images.operator
      name: Operator
      priority: 1
      type: string
    - jsonPath: .spec.binaries.directory
      name: Binaries
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A release pins the operator and the components that this member runs for a
          Kubernetes version.
        properties:
          spec:
            description: >-
              The images or binaries of one version. A control plane reads them when it is
              created or upgraded.
            properties:
              binaries:
                default: {}
                description: Programs for the processes runtime.
                properties:
                  directory:
                    description: |-
                      The folder that holds etcd, kube-apiserver, kube-controller-manager and kube-scheduler.
                      The default is the manager's folder for this version.
                    maxLength: 4096
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be an absolute path
                      rule: self.matches(r'^/')
                  operator:
                    description: The airfield program that runs the operator. The default is the manager's own.
                    maxLength: 4096
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be an absolute path
                      rule: self.matches(r'^/')
                type: object
              images:
                default: {}
                description: >-
                  Images for the pods runtime. One that is left out is the upstream image, or the
                  manager's own.
                properties:
                  apiServer:
                    description: An image with kube-apiserver on its PATH.
                    nullable: true
                    type: string
                  controllerManager:
                    description: An image with kube-controller-manager on its PATH.
                    nullable: true
                    type: string
                  coreDNS:
                    description: An image whose entrypoint is CoreDNS, for worker nodes.
                    nullable: true
                    type: string
                  etcd:
                    description: An image with etcd on its PATH.
                    nullable: true
                    type: string
                  haproxy:
                    description: >-
                      An image with haproxy and ip on its PATH, for the worker nodes of a Shared
                      control plane.
                    nullable: true
                    type: string
                  konnectivityAgent:
                    description: An image whose entrypoint is konnectivity's proxy-agent, for worker nodes.
                    nullable: true
                    type: string
                  konnectivityServer:
                    description: An image whose entrypoint is konnectivity's proxy-server.
                    nullable: true
                    type: string
                  kubeProxy:
                    description: An image with kube-proxy on its PATH, for worker nodes.
                    nullable: true
                    type: string
                  operator:
                    description: The Airfield image that runs the operator.
                    nullable: true
                    type: string
                  scheduler:
                    description: An image with kube-scheduler on its PATH.
                    nullable: true
                    type: string
                type: object
              version:
                description: >-
                  The Kubernetes version, such as v1.34.3. Of several releases for one version,
                  the first by name counts.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a full version, such as v1.34.3
                  rule: self.matches(r'^v?\d{1,4}\.\d{1,4}\.\d{1,4}$')
            required:
            - version
            type: object
        required:
        - spec
        title: Release
        type: object
    served: true
    storage: true
