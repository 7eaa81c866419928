//! The `pods` runtime, on a real kubelet.

use super::*;
use crate::harness::lab::MEMBER;
use crate::harness::{Lab, go, scratch_dir, tool, unique};

async fn plane_in(lab: &Lab, project: &str) -> Plane {
    Plane::through_hub(lab, (MEMBER, lab), &unique(project), "a").await
}

/// The UIDs of the pods that are not terminating, by component.
async fn pods(lab: &Lab, namespace: &str) -> BTreeMap<String, Vec<String>> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for pod in lab.get(&format!("pods -n {namespace}")).await.unwrap()["items"].as_array().unwrap() {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        if pod["metadata"]["deletionTimestamp"].is_null() {
            found
                .entry(text(&pod["metadata"]["labels"]["app.kubernetes.io/name"]))
                .or_default()
                .push(text(&pod["metadata"]["uid"]));
        }
    }
    found
}

/// The files of an image in which kube-proxy finds iptables, and iptables its extensions.
fn kube_proxy_with_iptables() -> Vec<PathBuf> {
    let dir = scratch_dir("kube-proxy");
    let script = "#!/bin/sh\nXTABLES_LIBDIR=/usr/local/bin exec real-kube-proxy \"$@\"\n";
    std::fs::write(dir.join("kube-proxy"), script).unwrap();
    std::os::unix::fs::symlink(tool("kube-proxy"), dir.join("real-kube-proxy")).unwrap();
    let extensions = std::fs::read_dir(format!("/usr/lib/{}-linux-gnu/xtables", std::env::consts::ARCH)).unwrap();
    let programs = ["busybox", "iptables", "iptables-save", "iptables-restore"].map(PathBuf::from);
    let files = [dir.join("kube-proxy"), dir.join("real-kube-proxy")].into_iter().chain(programs);
    files.chain(extensions.map(|entry| entry.unwrap().path())).collect()
}

#[tokio::test]
async fn as_pods_it_scales_survives_the_loss_of_etcds_pod_and_upgrades() {
    let (early_client, client) = (go("tests/go/steady").await, go("tests/go/steady").await);
    let lab = Lab::take().await;
    tokio::join!(lab.offer(OLD), lab.offer(NEW));
    let plane = plane_in(&lab, "pods").await;
    plane.apply(json!({"version": OLD})).await;
    let status = plane.ready().await;
    let (namespace, inside) = (plane.namespace().await, plane.inside().await);
    let kubectl = |words: &str| lab.kubectl(words).args(["-n", &namespace]);
    assert_eq!(status["version"], OLD);
    remember(&inside, "kept").await;
    let first = pods(&lab, &namespace).await;

    lab.kubectl("scale --replicas 2").words(&plane.words()).ok().await;
    assert_eq!(plane.ready().await["readyReplicas"], 2);
    let selected = kubectl("get pods -o name").arg("-l").arg(status["selector"].as_str().unwrap()).ok().await;
    assert_eq!(selected.lines().count(), 2);
    assert!(pods(&lab, &namespace).await["kube-apiserver"].contains(&first["kube-apiserver"][0]));

    let (_, outage) = tokio::join!(kubectl("delete pod etcd-0").ok(), plane.until(|plane| !holds(plane, "Available")));
    assert_eq!(condition(&outage, "Available")["reason"], "DatastoreUnavailable");
    plane.ready().await;
    assert_ne!(pods(&lab, &namespace).await["etcd"], first["etcd"]);
    recall(&inside, "kept").await;

    kubectl("scale deployment kube-scheduler --replicas 0").ok().await;
    kubectl("delete service/kube-apiserver networkpolicy/etcd poddisruptionbudget/etcd").ok().await;
    awaited(&lab, &format!("deployment kube-scheduler -n {namespace}"), |it| it["spec"]["replicas"] == 2).await;
    awaited(
        &lab,
        &format!("service/kube-apiserver networkpolicy/etcd poddisruptionbudget/etcd -n {namespace}"),
        |_| true,
    )
    .await;
    assert_eq!(plane.ready().await["endpoint"], status["endpoint"]);
    recall(&inside, "kept").await;

    let across_etcd = SteadyClient::start(early_client, &inside).await;
    plane.patch(json!({"version": NEW})).await;
    let midway = plane.until(|plane| plane["status"]["versions"][1]["version"] == NEW).await;
    assert!(midway["status"]["version"] == OLD && holds(&midway, "RollingOut") && !holds(&midway, "Ready"));
    // etcd has been replaced by now, which can fail a write but lose none. Replacing API servers must not.
    let steady = SteadyClient::start(client, &inside).await;
    across_etcd.failures().await;
    // Each pod gets a deadline of its own.
    plane.until(|plane| plane["status"]["upToDateReplicas"] == 2).await;
    plane.until(|plane| plane["status"]["replicas"] == 2).await;
    let upgraded = plane.ready().await;
    assert_eq!((&upgraded["version"], &upgraded["versions"]), (&json!(NEW), &json!([{"version": NEW, "replicas": 2}])));
    steady.finish().await;
    assert_eq!(inside.http().await.get("/version").await.json["gitVersion"], NEW);
    assert_ne!(pods(&lab, &namespace).await["operator"], first["operator"]);
    recall(&inside, "kept").await;
    plane.delete().await;
}

#[tokio::test]
async fn pods_that_cannot_run_are_explained_and_three_etcd_members_are_retained() {
    let lab = Lab::take().await;
    lab.offer(NEW).await;
    let plane = plane_in(&lab, "explained").await;
    let mut release = lab.get(&format!("releases.core.airfield.dev {NEW}")).await.unwrap();
    (release["metadata"], release["spec"]["version"]) = (json!({"name": "explained"}), "v1.34.0".into());
    let good = release.clone();
    release["spec"]["images"]["operator"] = "lab.test/no-operator:1".into();
    lab.apply(&release).await;
    let spec = lean("v1.34.0", json!({"datastore": {"replicas": 3}, "deletionPolicy": "Retain"}));
    plane.apply(spec.clone()).await;
    assert_eq!(plane.reason("ImagePullFailed").await, "operator cannot pull the image lab.test/no-operator:1");

    release = good.clone();
    release["spec"]["images"]["etcd"] = "lab.test/no-etcd:1".into();
    lab.apply(&release).await;
    plane.until(|plane| condition(plane, "Ready")["message"] == "etcd cannot pull the image lab.test/no-etcd:1").await;

    plane.patch(json!({"apiServer": {"extraArgs": {"feature-gates": "NoSuchGate=true"}}})).await;
    lab.apply(&good).await;
    plane
        .until(|plane| condition(plane, "Ready")["message"].as_str().is_some_and(|it| it.contains("NoSuchGate")))
        .await;

    lab.kubectl("cordon node-lab").ok().await;
    plane.patch(json!({"apiServer": null})).await;
    let unschedulable = plane.reason("Unschedulable").await;
    lab.kubectl("uncordon node-lab").ok().await;
    assert!(unschedulable.starts_with("kube-apiserver cannot be scheduled"), "{unschedulable}");
    plane.ready().await;
    let (namespace, inside) = (plane.namespace().await, plane.inside().await);
    assert_eq!(pods(&lab, &namespace).await["etcd"].len(), 3);
    remember(&inside, "kept").await;

    plane.delete().await;
    assert_eq!(pods(&lab, &namespace).await, BTreeMap::new());
    plane.apply(spec).await;
    assert_eq!(plane.ready().await["namespace"], namespace);
    recall(&inside, "kept").await;
    plane.patch(json!({"deletionPolicy": "Delete"})).await;
    plane.delete().await;
    lab.kubectl("delete releases.core.airfield.dev explained").ok().await;
}

#[tokio::test]
async fn a_worker_joins_with_the_printed_command_and_runs_a_pod() {
    let lab = Lab::take().await;
    lab.offer(NEW).await;
    let mut release = lab.get(&format!("releases.core.airfield.dev {NEW}")).await.unwrap();
    (release["metadata"], release["spec"]["version"]) = (json!({"name": "addons"}), "v1.34.1".into());
    json_patch::merge(
        &mut release["spec"]["images"],
        &json!({"kubeProxy": "lab.test/kube-proxy:1", "coreDNS": "lab.test/coredns:1"}),
    );
    lab.apply(release).await;
    let plane = plane_in(&lab, "workers").await;
    let (addons, network) = (json!({"kubeProxy": true, "coreDNS": true}), json!({"serviceCIDR": "10.97.0.0/16"}));
    plane.apply(json!({"version": "v1.34.1", "serviceType": "NodePort", "addons": addons, "network": network})).await;
    let (worker, status) = tokio::join!(lab.worker(), plane.ready());
    worker.image("lab.test/coredns:1", &[tool("coredns")]).await;
    worker.image("lab.test/kube-proxy:1", &kube_proxy_with_iptables()).await;

    let line = lab.airfield("join-command").arg(format!("{}/a", plane.project)).ok().await;
    let address = status["endpoint"].as_str().unwrap().trim_start_matches("https://");
    assert!(line.starts_with(&format!("kubeadm join {address} --token ")), "{line}");
    worker.shell(&line).ok().await;
    let inside = plane.inside().await;
    let tokens =
        inside.get("secrets -n kube-system --field-selector type=bootstrap.kubernetes.io/token").await.unwrap();
    let expiry: jiff::Timestamp = decoded(&tokens["items"][0]["data"]["expiration"]).parse().unwrap();
    assert!(expiry <= jiff::Timestamp::now() + std::time::Duration::from_secs(3600));

    awaited(&inside, "serviceaccount default", |_| true).await;
    let run = inside.kubectl("run hello --image lab.test/busybox:1 --command -- sh -c");
    run.arg("echo hello from a worker; sleep 600").ok().await;
    let pod = awaited(&inside, "pod hello", |pod| holds(pod, "Ready")).await;
    assert_eq!(pod["spec"]["nodeName"], "node-lab-worker");
    assert_eq!(inside.kubectl("logs hello").ok().await, "hello from a worker\n");
    let lookup = "exec hello -- nslookup -type=a kubernetes.default.svc.cluster.local";
    let answer = eventually("DNS through kube-proxy", async || inside.kubectl(lookup).run().await).await;
    assert!(answer.contains("10.97.0.1\n"), "{answer}");

    plane.patch(json!({"addons": {"coreDNS": false}})).await;
    gone(&inside, "deployment coredns -n kube-system").await;
    drop(worker);
    plane.delete().await;
    lab.kubectl("delete releases.core.airfield.dev addons").ok().await;
}
