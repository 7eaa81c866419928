//! The status tells the truth while something is wrong or waits.

use super::*;
use crate::harness::{Fleet, unique};

fn message(plane: &Value) -> &str {
    condition(plane, "Ready")["message"].as_str().unwrap_or_default()
}

#[tokio::test]
async fn nodes_get_ranges_that_fit_and_a_component_that_keeps_crashing_is_not_ready() {
    let (fleet, project) = (Fleet::shared().await, unique("crashing"));
    create_project(&fleet.member(2), &project).await;
    let plane = Plane::local(&fleet.member(2), &project, "a");
    let network = json!({"podCIDR": "192.168.40.0/25"});
    plane.apply(json!({"version": NEW, "network": network, "scheduler": {"enabled": false}})).await;
    plane.ready().await;
    let (folder, inside) = (fleet.state_dir(2).join(plane.namespace().await), plane.inside().await);
    for (range, name, length) in [("192.168.40.0/25", "small", "/27"), ("fd00::/32", "large", "/48")] {
        inside.kubectl("delete nodes --all").ok().await;
        plane.patch(json!({"network": {"podCIDR": range}})).await;
        plane.ready().await;
        runs(&folder, &["etcd", "forwarder", "kube-apiserver", "kube-controller-manager", "operator"]).await;
        inside.apply(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}})).await;
        let node = awaited(&inside, &format!("node {name}"), |node| node["spec"]["podCIDR"].is_string()).await;
        assert!(node["spec"]["podCIDR"].as_str().unwrap().ends_with(length), "{node:#}");
    }

    // Each run passes its probe before it ends. The first restart is so quick that only a watch is sure to see it.
    let ready = r#"jsonpath={.status.conditions[?(@.type=="Ready")].message}{"\n"}"#;
    let mut changes = plane.member.kubectl("get --watch").words(&plane.words()).args(["-o", ready]).spawn();
    changes.line_with("Every component is ready").await;
    assert!(kill(&folder, "kube-controller-manager"));
    assert_eq!(changes.line_with("killed").await.trim_end(), "kube-controller-manager was killed by SIGKILL");
    plane.ready().await;
    assert!(kill(&folder, "kube-controller-manager"));
    plane.reason("ComponentFailed").await;
    let again = plane.until(|it| holds(it, "Ready") || message(it).ends_with("it keeps crashing")).await;
    assert!(!holds(&again, "Ready") && holds(&again, "Available"), "{:#}", again["status"]);
    plane.delete().await;
}

#[tokio::test]
async fn a_change_that_waits_touches_no_file_and_the_status_shows_what_serves() {
    let (fleet, project) = (Fleet::shared().await, unique("waiting"));
    create_project(&fleet.member(2), &project).await;
    let plane = Plane::local(&fleet.member(2), &project, "a");
    plane.apply(lean(OLD, json!({}))).await;
    plane.ready().await;
    let folder = fleet.state_dir(2).join(plane.namespace().await);
    let file = |name: &str| std::fs::read_to_string(folder.join("files/kube-apiserver").join(name)).unwrap();
    let files = || ["encryption.json", "serving.pem"].map(file);
    let before = files();
    let assert_waits = async |reason: &str| {
        let seen = plane.until(|it| condition(it, "Ready")["reason"] == reason).await;
        assert!(files() == before, "{reason}: the files of the running API server were replaced");
        assert!(holds(&seen, "Available") && !holds(&seen, "RollingOut"), "{:#}", seen["status"]);
        assert_eq!(["version", "newestVersion", "completedVersion"].map(|field| &seen["status"][field]), [OLD; 3]);
    };

    let options = json!({"extraArgs": {"etcd-prefix": "/other"}, "extraSANs": ["api.example.test"]});
    plane.patch(json!({"apiServer": options, "datastore": {"encryptSecrets": false}})).await;
    assert_waits("ArgumentNotAllowed").await;
    plane.patch(json!({"version": "v1.35.0"})).await;
    assert_waits("VersionSkipRefused").await;

    plane.patch(json!({"version": OLD, "apiServer": {"extraArgs": null}})).await;
    plane.ready().await;
    assert!(files().iter().zip(&before).all(|(now, then)| now != then));
    plane.delete().await;
}

#[tokio::test]
async fn an_operator_that_cannot_read_its_input_says_so() {
    let own = OwnMember::new(json!({})).await;
    let (member, plane) = (own.member.cluster.clone(), own.plane("a"));
    plane.apply(lean(NEW, json!({}))).await;
    plane.ready().await;
    let namespace = plane.namespace().await;
    let folder = own.state_dir().join(&namespace);
    let before = processes(&folder);
    let assert_reported = async |cause: &str| {
        let seen = plane.until(|it| condition(it, "Ready")["reason"] == "Unreadable").await;
        assert!(message(&seen).contains(cause) && !holds(&seen, "Ready"), "{:#}", seen["status"]);
        assert_eq!(condition(&seen, "Available")["status"], "Unknown");
        assert_eq!(seen["status"]["version"], NEW, "the rest of the status stays");
        assert!(std::fs::read_to_string(folder.join("logs/operator.log")).unwrap().contains(cause));
    };
    // This manager would write the assignment again. A newer one, which can read it, would not.
    own.manager.process.signal(Signal::STOP);

    for name in ["assignment", "record"] {
        let words = format!("configmap {name} -n {namespace}");
        let write = |data: &Value| {
            member.kubectl("patch --type merge").words(&words).args(["-p", &json!({"data": data}).to_string()]).ok()
        };
        let good = member.get(&words).await.unwrap()["data"].take();
        write(&json!({"json": r#"{"version": 2}"#})).await;
        assert_reported(&format!("ConfigMap {name} cannot be read")).await;
        write(&good).await;
        assert!(holds(&plane.until(|it| holds(it, "Ready")).await, "Available"));
    }

    let path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/deletionPolicy/enum/-";
    let newer = json!([{"op": "add", "path": path, "value": "Archive"}]).to_string();
    member.kubectl("patch crd localcontrolplanes.core.airfield.dev --type json -p").arg(newer).ok().await;
    eventually("the new value", async || plane.patching(json!({"deletionPolicy": "Archive"})).run().await).await;
    assert_reported("cannot read this object").await;
    plane.patch(json!({"deletionPolicy": "Delete"})).await;
    plane.ready().await;
    assert_eq!(processes(&folder), before);
}
