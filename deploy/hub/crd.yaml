# Written by hack/generate from src/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
    meta.helm.sh/release-name: airfield
    meta.helm.sh/release-namespace: airfield-system
  labels:
    app.kubernetes.io/managed-by: Helm
  name: fleetbootstrapconfigs.hub.airfield.dev
spec:
  group: hub.airfield.dev
  names:
    kind: FleetBootstrapConfig
    plural: fleetbootstrapconfigs
    singular: fleetbootstrapconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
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
        description: "A fleet bootstrap config is a baseline: it prepares control planes on every member."
        properties:
          spec:
            description: What to run, and on which of the fleet's control planes.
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
              projectSelector:
                description: >-
                  The projects to cover, by the labels of their Namespaces on the hub. Without
                  it, all are covered.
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
                description: The control planes to prepare. Without it, all are prepared.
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
        title: FleetBootstrapConfig
        type: object
    served: true
    storage: true
    subresources:
      status: {}
