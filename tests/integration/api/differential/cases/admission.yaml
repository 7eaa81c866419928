# The rules for admission.txt, in the form that api/rules.rs takes. Each applies to objects with the label rule=NAME,
# unless it has an objectSelector of its own.
small: {policy: {validations: [{expression: object == null || object.spec.replicas <= 2, message: at most two}]}}
bare: {policy: {validations: [{expression: " object.spec.replicas == 1 "}]}}
reasons:
  policy:
    validations:
      - {expression: object.spec.replicas != 2, reason: Forbidden}
      - {expression: object.spec.replicas != 3, reason: RequestEntityTooLarge}
      - {expression: object.spec.replicas < 2, message: the first failure counts}
worded:
  policy:
    validations:
      - {expression: object.spec.replicas != 2, messageExpression: "'not ' + string(object.spec.replicas)"}
      - {expression: object.spec.replicas != 3, messageExpression: "'' + object.absent", message: the plain message}
      - {expression: object.spec.replicas != 4, messageExpression: "'two\\nlines'"}
warns: {policy: {validations: [{expression: "false", message: careful}]}, binding: {validationActions: [Warn]}}
audits: {policy: {validations: [{expression: "false"}]}, binding: {validationActions: [Audit]}}
broken: {policy: {validations: [{expression: object.spec.absent == 1}]}}
broken-ignored: {policy: {failurePolicy: Ignore, validations: [{expression: object.spec.absent == 1}, {expression: object.spec.replicas == 1}]}}
broken-warns: {policy: {validations: [{expression: object.spec.absent == 1}]}, binding: {validationActions: [Warn]}}
broken-audit: {policy: {auditAnnotations: [{key: k, valueExpression: string(object.spec.absent)}]}}
of-null: {policy: {validations: [{expression: oldObject.spec.paused == false}]}}
costly: {policy: {validations: [{expression: "object.metadata.annotations.text.split('').all(a, object.metadata.annotations.text.contains(a + a))"}]}}
grows-only: {policy: {validations: [{expression: oldObject == null || object == null || object.spec.replicas >= oldObject.spec.replicas}]}}
kept: {policy: {validations: [{expression: "request.operation != 'DELETE'", messageExpression: "'keep ' + oldObject.metadata.name"}]}}
defaults: {policy: {validations: [{expression: "object.spec.network.dnsDomain == 'cluster.local' && object.metadata.generation == 1 && has(object.metadata.uid)"}]}}
named: {policy: {validations: [{expression: "object.metadata.name.startsWith('case-') && size(object.metadata.name) > 10 && request.name == object.metadata.name"}]}}
tells:
  policy:
    validations:
      - expression: "false"
        messageExpression: >-
          [request.operation, request.kind.kind, request.resource.resource, request.?subResource.orValue('-'), request.name,
          request.namespace, request.userInfo.username, request.dryRun ? 'dry' : 'wet', namespaceObject.metadata.labels.tier].join(' ')
  binding: {validationActions: [Warn]}
conditional:
  policy:
    matchConditions: [{name: many, expression: object.spec.replicas > 1}, {name: team, expression: "object.metadata.labels.team == 'a'"}]
    validations: [{expression: "false"}]
conditional-ignored: {policy: {failurePolicy: Ignore, matchConditions: [{name: a, expression: object.absent == 1}], validations: [{expression: "false"}]}}
variables:
  policy:
    variables:
      - {name: count, expression: object.spec.replicas}
      - {name: twice, expression: variables.count * 2}
      - {name: unused, expression: object.absent}
    validations: [{expression: "variables.twice <= 4 && (variables.count != 0 || variables.unused == 1)"}]
library:
  policy:
    validations:
      - {expression: "object.spec.version.matches('^v1[.]34[.]') && object.spec.version.split('.')[1] == '34'", message: strings}
      - {expression: "semver(object.spec.version, true).isGreaterThan(semver('1.33.9'))", message: semver}
      - {expression: "cidr('10.0.0.0/8').containsCIDR(object.spec.network.serviceCIDR)", message: cidr}
      - {expression: "object.spec.?apiServer.extraSANs.orValue([]).all(name, name.endsWith('.example.com'))", message: optional}
      - {expression: "object.metadata.labels.all(key, value, key == key.lowerAscii() && value != '')", message: pairs}
      - {expression: "sets.contains(['a', 'b'], [object.metadata.labels[?'example.com/team'].orValue('a')])", message: sets}
      - {expression: "quantity(object.metadata.labels.?size.orValue('1Gi')).isLessThan(quantity('2Gi'))", message: quantity}
      - {expression: "type(object.spec.replicas) == int && [1, 2, 3].filter(n, n > 1).map(n, n * 2).sum() == 10", message: lists}
authorized:
  policy:
    validations:
      - {expression: "authorizer.requestResource.check('create').allowed() && authorizer.path('/healthz').check('get').allowed()"}
      - {expression: "object.spec.replicas == 1 || authorizer.serviceAccount('default', 'nobody').group('').resource('secrets').check('get').allowed()"}
param:
  policy: &limit
    paramKind: {apiVersion: v1, kind: ConfigMap}
    validations: [{expression: object.spec.replicas <= int(params.data.most), messageExpression: "params.kind + ' ' + params.metadata.name"}]
  binding: {paramRef: {name: three, parameterNotFoundAction: Deny}}
param-elsewhere: {policy: *limit, binding: {paramRef: {name: differential, namespace: default, parameterNotFoundAction: Deny}}}
param-selected: {policy: *limit, binding: {paramRef: {selector: {matchLabels: {limit: "yes"}}, parameterNotFoundAction: Deny}}}
param-missing: {policy: *limit, binding: {paramRef: {name: absent, parameterNotFoundAction: Deny}, validationActions: [Warn]}}
param-optional: {policy: *limit, binding: {paramRef: {name: absent, parameterNotFoundAction: Allow}}}
param-unbound: {policy: {paramKind: {apiVersion: v1, kind: ConfigMap}, validations: [{expression: params != null}]}}
param-cluster:
  policy: {paramKind: {apiVersion: v1, kind: Namespace}, validations: [{expression: "params.metadata.name != 'default'"}]}
  binding: {paramRef: {name: default, parameterNotFoundAction: Deny}}
in-tier: {policy: &never {validations: [{expression: "false"}]}, binding: {matchResources: {namespaceSelector: {matchLabels: {tier: gold}}}}}
other-tier: {policy: *never, binding: {matchResources: {namespaceSelector: {matchExpressions: [{key: tier, operator: NotIn, values: [gold]}]}}}}
only-updates: {policy: *never, binding: {matchResources: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [UPDATE], resources: ["*"]}]}}}
only-status: {policy: *never, binding: {matchResources: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*/status"]}]}}}
not-creates: {policy: *never, binding: {matchResources: {excludeResourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE], resources: ["*"]}]}}}
cluster-scope: {policy: *never, binding: {matchResources: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*"], scope: Cluster}]}}}
one-name: {policy: *never, binding: {matchResources: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*"], resourceNames: [forbidden]}]}}}
scale:
  policy:
    matchConstraints:
      objectSelector: {}
      resourceRules: &scale [{apiGroups: [fleet.airfield.dev], apiVersions: [v1alpha1], operations: [UPDATE], resources: [controlplanes/scale]}]
    validations: [{expression: object.spec.?replicas.orValue(0) != 3, messageExpression: "object.kind + ' from ' + string(oldObject.spec.replicas)"}]
scale-capped: {path: cap, mutating: {objectSelector: {}, rules: *scale}}

judge: {path: obey/answer, validating: {}}
judge-beta: {path: obey/answer, validating: {admissionReviewVersions: [v1beta1]}}
judge-ignored: {path: obey/answer, validating: {failurePolicy: Ignore}}
judge-if: {path: obey/answer, validating: {matchConditions: [{name: a, expression: "object.metadata.labels.team == 'a'"}]}}
judge-first: {path: obey/answer, mutating: {}}
down: {validating: {clientConfig: {url: "https://127.0.0.1:1/"}}}
down-ignored: {mutating: {failurePolicy: Ignore, clientConfig: {url: "https://127.0.0.1:1/"}}}
echo: {path: echo, validating: {}}
echo-first: {path: echo, mutating: {}}
patch: {path: obey/patch, mutating: {}}
patch-judged: {path: obey/patch, mutating: {}, policy: {validations: [{expression: object.spec.replicas <= 2}]}}
version: {path: default/version, mutating: {}}
stamp: {path: stamp, mutating: {rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE], resources: [controlplanes]}]}}
cap: {path: cap, mutating: {}}
order-1: {path: append/a, mutating: {objectSelector: {matchLabels: {rule: order}}, reinvocationPolicy: IfNeeded}}
order-2: {path: append/b, mutating: {objectSelector: {matchLabels: {rule: order}}}}
order-3: {path: append/c, mutating: {objectSelector: {matchLabels: {rule: order, trail: ab}}}}
