# For each adapter: an object's fields, and what the hub must show of it as
# "version running replicas/current/ready endpoint Ready reason". "-" stands for a field that is left out.
# Entries of one resource differ in their round, as a test's CRD serves one version.
- provider: kamaji
  apiVersion: kamaji.clastix.io/v1alpha1
  kind: TenantControlPlane
  cases:
    ready:
      spec: {kubernetes: {version: v1.33.4}, controlPlane: {deployment: {replicas: 2}}}
      status:
        controlPlaneEndpoint: a.example:6443
        kubernetesResources: {version: {version: v1.33.4, status: Ready}, deployment: {replicas: 2, readyReplicas: 2}}
      shown: v1.33.4 v1.33.4 2/2/2 https://a.example:6443 True Ready
    upgrading:
      spec: {kubernetes: {version: v1.34.3}, controlPlane: {deployment: {replicas: 2}}}
      status:
        kubernetesResources: {version: {version: v1.33.4, status: Upgrading}, deployment: {replicas: 3, readyReplicas: 1}}
      shown: v1.34.3 v1.33.4 2/3/1 - False Upgrading
    fresh: {spec: {kubernetes: {version: v1.34.3}}, shown: v1.34.3 - -/-/- - Unknown NotReported}
    malformed:
      spec: {kubernetes: [v1], controlPlane: {deployment: {replicas: two}}}
      status: {controlPlaneEndpoint: not a host, kubernetesResources: {version: {version: 1, status: 7}}}
      shown: "- - -/-/- - Unknown Malformed"

- provider: hypershift
  apiVersion: hypershift.openshift.io/v1beta1
  kind: HostedCluster
  cases:
    ready:
      status:
        version: {desired: {version: 4.19.1}, history: [{state: Completed, version: 4.19.1}, {state: Completed, version: 4.18.9}]}
        controlPlaneEndpoint: {host: b.example, port: 443}
        conditions: &available [{type: Degraded, status: "False"}, {type: Available, status: "True", reason: AsExpected}]
      shown: 4.19.1 4.19.1 -/-/- https://b.example:443 True AsExpected
    upgrading:
      status:
        version: {desired: {version: 4.20.0}, history: [{state: Partial, version: 4.20.0}, {state: Completed, version: 4.19.1}]}
        conditions: *available
      shown: 4.20.0 4.19.1 -/-/- - True AsExpected
    fresh: {shown: "- - -/-/- - Unknown NotReported"}
    malformed: &malformed
      spec: {version: {major: 1}, replicas: 99999999999, externalAddress: 7}
      status: {version: [x], versions: 3, replicas: -1, ready: 5, conditions: [null, {type: Available, status: 1}]}
      shown: "- - -/-/- - Unknown Malformed"

- provider: k0smotron
  apiVersion: k0smotron.io/v1beta2
  kind: Cluster
  cases:
    ready:
      spec: &k0s {version: v1.33.1-k0s.0, replicas: 3, externalAddress: c.example, service: {apiPort: 30443}}
      status: {replicas: 3, readyReplicas: 3, conditions: *available}
      shown: v1.33.1-k0s.0 - 3/3/3 https://c.example:30443 True AsExpected
    upgrading:
      spec: {<<: *k0s, ingress: {apiHost: api.example, port: 443}}
      status: {replicas: 3, readyReplicas: 0, conditions: &unavailable [{type: Available, status: "False", reason: Rolling}]}
      shown: v1.33.1-k0s.0 - 3/3/0 https://api.example:443 False Rolling
    fresh: &fresh {spec: {version: "", replicas: 1}, shown: "- - 1/-/- - Unknown NotReported"}
    malformed: *malformed

- provider: k0smotron
  apiVersion: k0smotron.io/v1beta1
  kind: Cluster
  round: 1
  cases:
    ready: {spec: *k0s, status: {replicas: 3, ready: true}, shown: "v1.33.1-k0s.0 - 3/3/- https://c.example:30443 True Ready"}
    upgrading: {spec: *k0s, status: {replicas: 2, ready: false}, shown: "v1.33.1-k0s.0 - 3/2/- https://c.example:30443 False NotReady"}
    fresh: *fresh
    malformed: *malformed

- provider: kubeadm
  apiVersion: controlplane.cluster.x-k8s.io/v1beta2
  kind: KubeadmControlPlane
  cases: &v1beta2
    ready:
      owned: true
      spec: &wanted {version: v1.34.3, replicas: 3}
      status: {version: v1.34.3, replicas: 3, readyReplicas: 3, conditions: *available}
      shown: v1.34.3 v1.34.3 3/3/3 https://owner.example:6443 True AsExpected
    upgrading:
      spec: *wanted
      status: {versions: [{version: v1.33.10}, {version: v1.33.9}], replicas: 4, readyReplicas: 3, conditions: *available}
      shown: v1.34.3 v1.33.9 3/4/3 - True AsExpected
    fresh: *fresh
    malformed: *malformed

- {provider: k0smotron, apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: K0smotronControlPlane, cases: *v1beta2}

- provider: kubeadm
  apiVersion: controlplane.cluster.x-k8s.io/v1beta1
  kind: KubeadmControlPlane
  round: 1
  cases: &v1beta1
    ready:
      owned: true
      spec: *wanted
      status: {version: v1.34.3, replicas: 3, readyReplicas: 3, ready: true}
      shown: v1.34.3 v1.34.3 3/3/3 https://owner.example:6443 True Ready
    upgrading:
      spec: *wanted
      status: {version: v1.33.4, replicas: 4, readyReplicas: 1, ready: true, v1beta2: {conditions: *unavailable}}
      shown: v1.34.3 v1.33.4 3/4/1 - False Rolling
    fresh: *fresh
    malformed: *malformed

- {provider: k0smotron, apiVersion: controlplane.cluster.x-k8s.io/v1beta1, kind: K0smotronControlPlane, round: 1, cases: *v1beta1}

- provider: milo
  apiVersion: resourcemanager.miloapis.com/v1alpha1
  kind: Project
  cases:
    ready: {status: {conditions: [{type: Ready, status: "True"}]}, shown: "- - -/-/- - True Ready"}
    upgrading: {status: {conditions: [{type: Ready, status: "False", reason: Provisioning}]}, shown: "- - -/-/- - False Provisioning"}
    fresh: {shown: "- - -/-/- - Unknown NotReported"}
    malformed: {status: {conditions: [{type: Ready, status: []}]}, shown: "- - -/-/- - Unknown Malformed"}

# The test's own adapter, from the server's settings.
- provider: homegrown
  apiVersion: example.com/v1
  kind: Plane
  cases:
    ready: {spec: {release: v1.30.0}, status: {phase: Ready}, shown: v1.30.0 - -/-/- - True Ready}
