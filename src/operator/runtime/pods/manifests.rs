//! The objects of the `pods` runtime. Nothing here does I/O.

use serde_json::{Value, json};

use crate::api::hosting::Component;
use crate::contract::Policy;
use crate::contract::addresses::pods::{etcd_host, port};
use crate::operator::workload::{Sidecar, Workload};
use crate::pods::manifests::{from_pod, object, probe, selector, template};
use crate::reconcile::manifest::secret_data;

pub const VERSION_LABEL: &str = "app.kubernetes.io/version";
pub const ETCD_PEER_PORT: u16 = 2380;
/// The kubelet has no client certificate, so etcd serves its health here. The NetworkPolicy admits no pod.
const ETCD_HEALTH_PORT: u16 = 2381;
/// The kubelet reaches an API server that refuses anonymous requests through a relay on this port, likewise.
const RELAY_PORT: u16 = 6444;
const FILES: &str = "/etc/airfield";
pub const DATA: &str = "/var/lib/airfield";
/// The key of etcd's Secret from which a pod gets the flag of that name, each time that its container starts.
const INITIAL_CLUSTER: &str = "initial-cluster";
/// Its value once etcd has data. etcd reads the flag only if it is empty, and then fails with [`ETCD_IS_EMPTY`].
/// An init container could not do this: the kubelet does not run it again when it restarts etcd.
const NO_INITIAL_CLUSTER: &str = "none=https://localhost:2380";
pub const ETCD_IS_EMPTY: &str = "couldn't find local name";
/// How an empty member fails that has the list of its peers, if none of them runs.
pub const ETCD_HAS_NO_PEERS: &str = "cannot fetch cluster info from peer urls";

pub fn files_secret(component: Component) -> String {
    format!("{}-files", component.name())
}

pub fn files(namespace: &str, workload: &Workload) -> Value {
    let metadata = json!({"name": files_secret(workload.component), "namespace": namespace});
    let mut files = workload.files.clone();
    if let Some(members) = workload.args.iter().find_map(|arg| initial_cluster(arg)) {
        files.insert(INITIAL_CLUSTER.into(), if workload.has_data { NO_INITIAL_CLUSTER } else { members }.into());
    }
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": secret_data(&files)})
}

fn initial_cluster(arg: &str) -> Option<&str> {
    arg.strip_prefix("--initial-cluster=")
}

/// The Deployment or StatefulSet, then its disruption budget.
pub fn workload(namespace: &str, workload: &Workload, policy: &Policy) -> Vec<Value> {
    let (component, name) = (workload.component, workload.component.name());
    let pods = json!({"matchLabels": selector(namespace, component)});
    let template = component_template(namespace, workload, policy);
    let mut spec =
        json!({"replicas": workload.replicas, "revisionHistoryLimit": 2, "selector": pods, "template": template});
    let kind = if component == Component::Etcd {
        let mut claim =
            json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": policy.storage_size}}});
        if let Some(class) = &policy.storage_class {
            claim["storageClassName"] = json!(class);
        }
        spec["serviceName"] = json!(name);
        spec["podManagementPolicy"] = json!("Parallel");
        // Its own rollout would stop a second member while one is down.
        spec["updateStrategy"] = json!({"type": "OnDelete"});
        spec["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
        "StatefulSet"
    } else {
        spec["paused"] = json!(false);
        spec["strategy"] = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
        "Deployment"
    };
    let budget = json!({"selector": pods, "maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"});
    vec![
        object("apps/v1", kind, namespace, name, spec),
        object("policy/v1", "PodDisruptionBudget", namespace, name, budget),
    ]
}

fn component_template(namespace: &str, workload: &Workload, policy: &Policy) -> Value {
    let component = workload.component;
    let mut args = workload.args.clone();
    let mut volumes =
        vec![json!({"name": "files", "secret": {"secretName": files_secret(component), "defaultMode": 0o440}})];
    let https = |path: &str| match workload.probe.identity {
        None => json!({"httpGet": {"scheme": "HTTPS", "port": port(component), "path": path}}),
        Some(_) => json!({"httpGet": {"port": RELAY_PORT, "path": path}}),
    };
    let (ready, alive) = match component {
        // Without a quorum, or without etcd, a restart would not help.
        Component::Etcd => {
            args.push(format!("--listen-metrics-urls=http://$(BIND):{ETCD_HEALTH_PORT}"));
            args.extend(workload.rejoin.is_some().then(|| "--initial-cluster-state=existing".to_owned()));
            let health = json!({"httpGet": {"port": ETCD_HEALTH_PORT, "path": workload.probe.path}});
            (health, json!({"tcpSocket": {"port": ETCD_PEER_PORT}}))
        }
        Component::ApiServer => (https(&workload.probe.path), https("/livez?exclude=etcd")),
        _ => (https(&workload.probe.path), https(&workload.probe.path)),
    };
    if component != Component::Etcd {
        volumes.push(json!({"name": "data", "emptyDir": {}}));
    }
    let mut env = vec![
        json!({"name": "FILES", "value": FILES}),
        json!({"name": "DATA", "value": DATA}),
        from_pod("NAME", "metadata.name"),
        json!({"name": "HOST", "value": etcd_host("$(NAME)", namespace)}),
        from_pod("IP", "status.podIP"),
        json!({"name": "BIND", "value": "0.0.0.0"}),
        json!({"name": "PORT", "value": port(component).to_string()}),
        json!({"name": "PEER_PORT", "value": ETCD_PEER_PORT.to_string()}),
    ];
    env.extend(
        workload.extra_ports.iter().map(|port| json!({"name": port.variable, "value": port.in_pod.to_string()})),
    );
    // A member that rejoins needs the list of its peers, and never starts a new cluster anyway.
    if let Some(arg) = args.iter_mut().find(|arg| initial_cluster(arg).is_some() && workload.rejoin.is_none()) {
        *arg = "--initial-cluster=$(INITIAL_CLUSTER)".to_owned();
        let source = json!({"secretKeyRef": {"name": files_secret(component), "key": INITIAL_CLUSTER}});
        env.push(json!({"name": "INITIAL_CLUSTER", "valueFrom": source}));
    }
    let container = json!({
        "image": workload.program,
        "command": [component.name()],
        "args": args,
        "env": env,
        "volumeMounts": [{"name": "files", "mountPath": FILES, "readOnly": true}, {"name": "data", "mountPath": DATA}],
        "startupProbe": probe(&alive, 1, 300),
        "readinessProbe": probe(&ready, 2, 3),
        "livenessProbe": probe(&alive, 10, 8),
    });
    let mut template = template(namespace, component, &workload.revision, policy, container);
    if let Some(version) = workload.version {
        template["metadata"]["labels"][VERSION_LABEL] = json!(version);
    }
    let main = template["spec"]["containers"][0].take();
    let first = [preparations(workload, &main), sidecars(workload, &main)].concat();
    if !first.is_empty() {
        template["spec"]["initContainers"] = first.into();
    }
    template["spec"]["containers"] = containers(workload, main).into();
    let spread = |key| {
        let pods = json!({"matchLabels": selector(namespace, component)});
        json!({"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": pods})
    };
    template["spec"]["topologySpreadConstraints"] =
        json!(["kubernetes.io/hostname", "topology.kubernetes.io/zone"].map(spread));
    template["spec"]["automountServiceAccountToken"] = json!(false);
    template["spec"]["volumes"] = json!(volumes);
    template
}

/// A container with the variables, files and security settings of `main`.
fn container_like(main: &Value, name: &str, image: &str, args: &[String]) -> Value {
    let mut container = json!({"name": name, "image": image, "args": args});
    for field in ["env", "volumeMounts", "securityContext", "terminationMessagePolicy"] {
        container[field] = main[field].clone();
    }
    container
}

/// As init containers that keep running, they stop last. The main program may need them while it drains.
fn sidecars(workload: &Workload, main: &Value) -> Vec<Value> {
    let container = |sidecar: &Sidecar| {
        let mut container = container_like(main, &sidecar.name, &sidecar.program, &sidecar.args);
        container["restartPolicy"] = json!("Always");
        container["resources"] = json!({"requests": {"cpu": "10m", "memory": "32Mi"}});
        container
    };
    workload.sidecars.iter().map(container).collect()
}

/// `main` with all of the workload's ports, then the relay of its probes.
fn containers(workload: &Workload, mut main: Value) -> Vec<Value> {
    let ports = [port(workload.component)].into_iter().chain(workload.extra_ports.iter().map(|port| port.in_pod));
    main["ports"] = ports.map(|port| json!({"containerPort": port})).collect();
    let relay = workload.probe.identity.iter().filter(|_| workload.component != Component::Etcd).map(|identity| {
        let args = [
            "relay-probes".to_owned(),
            format!("--listen=$(BIND):{RELAY_PORT}"),
            "--server=https://127.0.0.1:$(PORT)".to_owned(),
            format!("--ca={FILES}/ca.crt"),
            format!("--identity={FILES}/{identity}"),
        ];
        let mut relay = container_like(&main, "probe-relay", &workload.airfield, &args);
        relay["resources"] = json!({"requests": {"cpu": "5m", "memory": "16Mi"}});
        relay
    });
    [main.clone()].into_iter().chain(relay).collect()
}

/// The init containers in which Airfield prepares etcd's data before each start.
fn preparations(workload: &Workload, etcd: &Value) -> Vec<Value> {
    let container = |name: &str, flags: &[String]| {
        let args = [&[format!("{name}-etcd"), format!("--data-dir={DATA}/etcd")], flags].concat();
        let mut container = container_like(etcd, name, &workload.airfield, &args);
        container["resources"] = etcd["resources"].clone();
        container
    };
    let seed = workload.seed_revision.iter().map(|revision| container("seed", &[format!("--revision={revision}")]));
    let rejoin = workload.rejoin.iter().map(|members| {
        let (files, peer_url) = (format!("--files={FILES}"), "--peer-url=https://$(HOST):$(PEER_PORT)".to_owned());
        container("rejoin", &[files, peer_url, format!("--members={}", members.join(","))])
    });
    seed.chain(rejoin).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::golden::assert_golden as golden;
    use crate::operator::components::workloads;
    use crate::operator::plan::Plan;
    use crate::operator::site::Site;

    #[test]
    fn manifests_match_their_golden_files() {
        let spec = json!({"version": "1.34.3", "replicas": 2, "datastore": {"replicas": 3}, "network": {"podCIDR": "10.244.0.0/16"}});
        let policy =
            json!({"storageClass": "fast", "nodeSelector": {"pool": "planes"}, "tolerations": [{"key": "planes"}]});
        let service = serde_json::from_value(json!({"spec": {"clusterIP": "10.0.0.9"}})).unwrap();
        let namespace = "airfield-cp-0123";
        let site = super::super::network::site(
            namespace,
            &serde_json::from_value(spec.clone()).unwrap(),
            &service,
            None,
            None,
        )
        .unwrap();
        let plan = Plan { has_data: true, ..Plan::example(spec, policy, site) };
        let policy = &plan.assignment.policy;
        for mut one in workloads(&plan) {
            // Both depend on keys, which are new in every run.
            one.revision = "REVISION".into();
            one.files.values_mut().for_each(String::clear);
            golden(one.component.name(), &[workload(namespace, &one, policy), vec![files(namespace, &one)]].concat());
        }
    }

    #[test]
    fn the_tunnel_and_the_kubelets_ca_match_their_golden_file() {
        let spec = json!({"version": "1.34.3", "apiServer": {"verifyKubelets": true}});
        let mut all = workloads(&Plan::example(spec, json!({}), Site::shared_example()));
        all[1].revision = "REVISION".into();
        let pod = component_template("airfield-cp-0123", &all[1], &Policy::default())["spec"].take();
        let flags = all.iter().flat_map(|it| &it.args).filter(|it| it.contains("kubelet-c") || it.contains("egress"));
        let files = ["egress.json", "tunnel.kubeconfig"].map(|name| &all[1].files[name]);
        golden(
            "sidecar",
            &[json!({"initContainers": pod["initContainers"], "flags": Vec::from_iter(flags), "files": files})],
        );
    }
}
