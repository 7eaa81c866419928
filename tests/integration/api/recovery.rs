//! Accidents that must lose nothing. Each needs a fleet of its own.

mod records;

use std::fs;

use serde_json::{Value, json};

use super::copies::{naming, secret};
use super::go_clients::Informer;
use super::objects::*;
use crate::harness::{Cmd, Fleet, Http, airfield, eventually, tool, unique};

const POLICY_BINDINGS: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings";

const BASELINES: &str = "/apis/hub.airfield.dev/v1alpha1/fleetbootstrapconfigs";
const BASELINE_COPIES: &str = "/apis/core.airfield.dev/v1alpha1/namespaces/airfield-fleet/localbootstrapconfigs";

fn baseline(name: &str) -> Value {
    let spec = json!({"selector": {"matchLabels": {"env": "none"}}});
    json!({"apiVersion": "hub.airfield.dev/v1alpha1", "kind": "FleetBootstrapConfig", "metadata": {"name": name}, "spec": spec})
}

/// Whether the member still holds this very object, and is not deleting it.
async fn is_intact(member: &Http, path: &str, original: &Value) -> bool {
    let stored = member.get(path).await.json;
    uid(&stored) == uid(original) && stored["metadata"]["deletionTimestamp"].is_null()
}

/// Returns once the hub's garbage collector has dealt with everything made before.
async fn await_garbage_collector(hub: &Http) {
    let (maps, name) = (format!("{NAMESPACES}/default/configmaps"), unique("orphan"));
    let absent = json!({"apiVersion": "fleet.airfield.dev/v1alpha1", "kind": "Project", "name": "absent", "uid": "0"});
    hub.post(&maps, &json!({"metadata": {"name": name, "ownerReferences": [absent]}})).await.ok();
    until_gone(hub, &format!("{maps}/{name}")).await;
}

async fn rebuild_hub(fleet: &Fleet) {
    for process in ["server", "hub-controller-manager", "hub", "hub-etcd"] {
        fleet.stop(process).await;
    }
    fs::remove_dir_all(fleet.dir.join("clusters/hub")).unwrap();
    fleet.dev("up").ok().await;
}

#[tokio::test]
async fn the_hubs_controller_manager_destroys_nothing() {
    let fleet = Fleet::private(1).await;
    let (hub, member) = (fleet.hub.http().await, fleet.member(1).http().await);
    fleet.hub.install_member().await;
    let account = async |name| fleet.hub.as_service_account("airfield-system", name).await;
    let _manager = airfield("manager --runtime processes --listen 127.0.0.1:0")
        .arg("--kubeconfig")
        .arg(&account("airfield-manager").await.kubeconfig)
        .arg("--state-dir")
        .arg(fleet.state_dir(0))
        .spawn();
    register(&hub, "member-0", &account("airfield-hub").await.kubeconfig_text()).await;
    until_member(&hub, "member-0", None).await;
    // It looks for new APIs every 30 s, and at its start.
    fleet.restart("hub-controller-manager").await;

    let [remote, own] = [new_project(&hub, 1).await, new_project(&hub, 0).await];
    let owner =
        member.post(&format!("{NAMESPACES}/{remote}/configmaps"), &json!({"metadata": {"name": "owner"}})).await;
    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid(&owner.ok())});
    let owned = local(merged(plane(&remote, "owned"), json!({"metadata": {"ownerReferences": [reference]}})));
    let owned = member.post(&local_planes(&remote), &owned).await.ok();
    until(&hub, &format!("{}/owned", planes(&remote)), |_| true).await;
    await_garbage_collector(&hub).await;

    // Only a control plane that has started has data to lose.
    let running = merged(plane(&own, "running"), json!({"spec": {"paused": false, "replicas": 0}}));
    hub.post(&planes(&own), &running).await.ok();
    let running = until(&hub, &format!("{}/running", planes(&own)), |it| it["status"]["namespace"].is_string()).await;
    let data = format!("{NAMESPACES}/{}", text(&running["status"]["namespace"]));
    let data_namespace = until(&hub, &data, |_| true).await;

    for home in [&remote, &own] {
        assert!(hub.delete(&format!("{NAMESPACES}/{home}")).await.refused(403).contains("project"));
    }
    hub.delete(POLICY_BINDINGS).await.ok();
    let unrelated = unique("unrelated");
    hub.post(NAMESPACES, &json!({"metadata": {"name": unrelated}})).await.ok();
    for name in [&remote, &own, &unrelated] {
        let path = format!("{NAMESPACES}/{name}");
        let doomed = eventually("the policy to lapse", async || {
            let response = hub.delete(&path).await;
            anyhow::ensure!(response.code == 200, response.text);
            Ok(response.json)
        })
        .await;
        eventually("the namespace controller", async || {
            let now = hub.get(&path).await.json;
            anyhow::ensure!(uid(&now) != uid(&doomed) || now["status"]["conditions"].is_array(), "{now}");
            Ok(())
        })
        .await;
    }
    until_gone(&hub, &format!("{NAMESPACES}/{unrelated}")).await;
    // On the hub itself, Kubernetes deletes the object; its finalizer must then leave the data.
    until_gone(&hub, &format!("{}/running", local_planes(&own))).await;
    assert!(is_intact(&hub, &data, &data_namespace).await);
    assert!(is_intact(&member, &format!("{}/owned", local_planes(&remote)), &owned).await);
    for home in [&remote, &own] {
        until(&hub, &format!("{NAMESPACES}/{home}"), |claim| claim["status"]["phase"] == "Active").await;
        until(&hub, &format!("{PROJECTS}/{home}"), is_ready).await;
    }
    until(&hub, &format!("{}/owned", planes(&remote)), |_| true).await;
}

#[tokio::test]
async fn a_lost_hub_is_rebuilt_from_its_members() {
    let fleet = Fleet::private(2).await;
    let hub = fleet.hub.http().await;
    let spec = json!({"member": "member-2", "access": [{"kind": "User", "name": "reader", "role": "view"}]});
    let winner = hub.post(PROJECTS, &project("shop", spec)).await.ok();
    let original = new_plane(&hub, "shop", "one", json!({})).await;
    fleet.member(1).apply(local(project("shop", json!({})))).await;
    until(&hub, &format!("{PROJECTS}/shop.member-1"), |loser| !annotation(loser, "claim").is_empty()).await;

    let (member, copy) = (fleet.member(2).http().await, format!("{NAMESPACES}/shop/secrets/addons"));
    hub.post(&format!("{NAMESPACES}/shop/secrets"), &secret("addons", "text")).await.ok();
    hub.post(&format!("{FLEET}/namespaces/shop/bootstrapconfigs"), &naming(&["addons"])).await.ok();
    let copied = until(&member, &copy, |_| true).await;
    // It reaches a member that joins later, too.
    let kubeconfig = registration(&hub, "member-2").await;
    hub.delete(&format!("{SECRETS}/member-2")).await.ok();
    until_gone(&hub, &format!("{MEMBERS}/member-2")).await;
    hub.post(BASELINES, &baseline("old")).await.ok();
    until(&hub, &format!("{BASELINES}/old"), is_ready).await;
    register(&hub, "member-2", &kubeconfig).await;
    let delivered = until(&member, &format!("{BASELINE_COPIES}/old"), |_| true).await;

    rebuild_hub(&fleet).await;
    // The name must not go to the other project, even if its member is the only one for a while.
    let hub = fleet.hub.http().await;
    assert_eq!(uid(&until(&hub, &format!("{PROJECTS}/shop"), is_ready).await), uid(&winner));
    until(&hub, &format!("{NAMESPACES}/shop"), |claim| annotation(claim, "project-uid") == uid(&winner)).await;
    until(&hub, &format!("{PROJECTS}/shop.member-1"), |_| true).await;

    let path = format!("{}/one", planes("shop"));
    let reader = fleet.hub.as_user("reader", &[]).http().await;
    assert_eq!(uid(&until(&reader, &path, |_| true).await), uid(&original));
    reader.delete(&path).await.refused(403);
    hub.merge(&path, labels(json!({"after": "rebuild"}))).await.ok();

    // The same passes that deal with new objects have had their chance to remove the old ones.
    hub.post(&format!("{NAMESPACES}/shop/secrets"), &secret("new", "text")).await.ok();
    hub.merge(&format!("{FLEET}/namespaces/shop/bootstrapconfigs/user"), naming(&["addons", "new"])).await.ok();
    hub.post(BASELINES, &baseline("new")).await.ok();
    until(&member, &format!("{NAMESPACES}/shop/secrets/new"), |_| true).await;
    until(&hub, &format!("{BASELINES}/new"), is_ready).await;
    hub.delete(&format!("{BASELINES}/new")).await.ok();
    until_gone(&member, &format!("{BASELINE_COPIES}/new")).await;
    assert!(is_intact(&member, &copy, &copied).await);
    assert!(is_intact(&member, &format!("{BASELINE_COPIES}/old"), &delivered).await);
}

#[tokio::test]
async fn a_member_restored_from_an_older_snapshot_is_listed_again() {
    let fleet = Fleet::private(1).await;
    let hub = fleet.hub.http().await;
    let home = new_project(&hub, 1).await;
    let path = |name: &str| format!("{}/{name}", planes(&home));
    for name in ["changed", "deleted"] {
        new_plane(&hub, &home, name, labels(json!({"era": "old"}))).await;
    }
    let state: Value = serde_json::from_slice(&fs::read(fleet.dir.join("fleet.json")).unwrap()).unwrap();
    let (ports, folder) = (&state["clusters"]["member-1"], fleet.dir.join("clusters/member-1"));
    let etcdctl = |words: &str| Cmd::new(tool("etcdctl")).current_dir(&folder).words(words);
    let tls = "--cacert pki/etcd-ca.crt --cert pki/etcd.crt --key pki/etcd.key";
    etcdctl(&format!("snapshot save old.db --endpoints https://127.0.0.1:{} {tls}", ports["etcd"])).ok().await;

    let mut informer = Informer::start(&fleet, "era", false).await;
    hub.delete(&path("deleted")).await.ok();
    new_plane(&hub, &home, "added", labels(json!({"era": "new"}))).await;
    let lost = new_project(&hub, 1).await;
    for step in 0..100 {
        hub.merge(&path("changed"), labels(json!({"era": "new", "step": step.to_string()}))).await.ok();
    }
    let last = hub.get(&path("changed")).await.ok();
    let eras = |cache: &std::collections::BTreeMap<String, Value>| -> Vec<String> {
        cache.values().map(|plane| format!("{} {}", name(plane), text(&plane["metadata"]["labels"]["era"]))).collect()
    };
    informer.until(|cache| eras(cache) == ["added new", "changed new"]).await;

    for process in ["manager-1", "member-1", "member-1-etcd"] {
        fleet.stop(process).await;
    }
    fs::remove_dir_all(folder.join("etcd")).unwrap();
    let peer = format!("https://127.0.0.1:{}", ports["etcdPeer"]);
    let cluster = format!("--initial-cluster default={peer} --initial-advertise-peer-urls {peer}");
    etcdctl(&format!("snapshot restore old.db --data-dir etcd {cluster}")).ok().await;
    fleet.dev("up").ok().await;

    informer.until(|cache| eras(cache) == ["changed old", "deleted old"]).await;
    until_gone(&hub, &format!("{PROJECTS}/{lost}")).await;
    hub.send("PUT", &path("changed"), Some(&last)).await.refused(409);
    let written = hub.merge(&path("changed"), labels(json!({"era": "restored"}))).await.ok();
    assert!(version(&written) > version(&last));
    informer.until(|cache| eras(cache) == ["changed restored", "deleted old"]).await;
}
