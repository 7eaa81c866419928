//! One folder, applied by real tools, and what those tools read back.

mod health;
mod helm;

use std::fs;
use std::path::PathBuf;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::copies::{naming, secret};
use super::objects::*;
use crate::harness::{Cluster, Fleet, eventually, scratch_dir, unique};

fn namespace(name: &str, annotations: Value) -> Value {
    let metadata = json!({"name": name, "labels": {"fleet.airfield.dev/project": "true"}, "annotations": annotations});
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
}

/// A project on member-2 with its contents.
fn kustomization(name: &str) -> PathBuf {
    let (folder, inside) = (scratch_dir("folder"), json!({"metadata": {"namespace": name}}));
    let objects = [
        project(name, json!({"displayName": "From Git", "access": [{"kind": "User", "name": name, "role": "view"}]})),
        plane(name, "staging"),
        merged(naming(&["addons"]), inside.clone()),
        merged(secret("addons", "text"), inside),
        namespace(name, json!({"fleet.airfield.dev/member": "member-2"})),
    ];
    fs::write(folder.join("all.yaml"), objects.map(|object| object.to_string()).join("\n---\n")).unwrap();
    fs::write(folder.join("kustomization.yaml"), "resources: [all.yaml]").unwrap();
    folder
}

/// A parent without a namespace, since kubectl would put a Secret in the folder's namespace before making that.
async fn apply_set(hub: &Cluster) -> &'static str {
    hub.install_crd("example.com/v1", "Folder", "Cluster").await;
    hub.kubectl("label crd folders.example.com applyset.kubernetes.io/is-parent-type=true").ok().await;
    let hash = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, b"shop..Folder.example.com");
    let metadata = json!({
        "name": "shop",
        "labels": {"applyset.kubernetes.io/id": format!("applyset-{}-v1", BASE64_URL_SAFE_NO_PAD.encode(hash))},
        "annotations": {"applyset.kubernetes.io/tooling": "kubectl/v1", "applyset.kubernetes.io/contains-group-kinds": ""},
    });
    hub.kubectl("apply --server-side --field-manager kubectl-applyset -f -")
        .stdin(json!({"apiVersion": "example.com/v1", "kind": "Folder", "metadata": metadata}))
        .ok()
        .await;
    "folders.example.com/shop"
}

#[tokio::test]
async fn a_folder_applies_on_the_first_try() {
    let fleet = Fleet::shared().await;
    let (hub, member) = (fleet.hub.http().await, fleet.member(2).http().await);
    for way in ["", "--server-side", &format!("--server-side --prune --applyset {}", apply_set(&fleet.hub).await)] {
        let name = unique("folder");
        let (folder, words) = (kustomization(&name), format!("apply {way} -k"));
        for _ in 0..2 {
            fleet.hub.kubectl(&words).env("KUBECTL_APPLYSET", "true").arg(&folder).ok().await;
        }
        let made = hub.get(&format!("{PROJECTS}/{name}")).await.ok();
        assert_eq!([&made["spec"]["member"], &made["spec"]["displayName"]], ["member-2", "From Git"], "{way}");
        until(&member, &format!("{NAMESPACES}/{name}/secrets/addons"), |_| true).await;
        until(&fleet.hub.as_user(&name, &[]).http().await, &format!("{}/staging", planes(&name)), |_| true).await;
        hub.post(PROJECTS, &project(&name, json!({}))).await.refused(409);
        if way.contains("--prune") {
            let all = fs::read_to_string(folder.join("all.yaml")).unwrap();
            fs::write(folder.join("all.yaml"), all.replace("staging", "renamed")).unwrap();
            fleet.hub.kubectl(&words).env("KUBECTL_APPLYSET", "true").arg(&folder).ok().await;
            until_gone(&hub, &format!("{}/staging", planes(&name))).await;
        }
        fleet.hub.kubectl("delete --wait=false -k").arg(&folder).ok().await;
        until_gone(&hub, &format!("{PROJECTS}/{name}")).await;
    }
}

#[tokio::test]
async fn a_namespace_asks_for_a_project_only_when_it_is_made_and_gives_it_to_no_stranger() {
    let fleet = Fleet::shared().await;
    let (hub, name, stranger) = (fleet.hub.http().await, unique("asked"), unique("stranger"));
    let (path, own) = (format!("{PROJECTS}/{name}"), format!("{NAMESPACES}/{name}"));
    fleet.hub.kubectl(&format!("create clusterrole {name} --verb create --resource namespaces")).ok().await;
    fleet.hub.kubectl(&format!("create clusterrolebinding {name} --clusterrole {name} --user {name}")).ok().await;
    fleet
        .hub
        .kubectl(&format!(
            "create clusterrolebinding {stranger} --clusterrole airfield-project-creator --user {stranger}"
        ))
        .ok()
        .await;
    let (lesser, stranger) =
        (fleet.hub.as_user(&name, &[]).http().await, fleet.hub.as_user(&stranger, &[]).http().await);
    assert!(lesser.post(NAMESPACES, &namespace(&name, json!({}))).await.refused(403).contains("may not create"));
    let granted = json!({"metadata": {"name": name, "annotations": {"airfield.dev/restore-from-projects": "shop"}}});
    assert!(lesser.post(NAMESPACES, &granted).await.refused(403).contains("only an administrator"));
    let late =
        hub.merge(&format!("{NAMESPACES}/kube-public"), labels(json!({"fleet.airfield.dev/project": "true"}))).await;
    assert!(late.refused(403).contains("only when a namespace is created"));

    hub.post(NAMESPACES, &namespace(&name, json!({"fleet.airfield.dev/member-selector": "region=none"}))).await.ok();
    assert!(hub.post(&planes(&name), &plane(&name, "a")).await.refused(422).contains("no member fits"));
    assert!(stranger.post(PROJECTS, &project(&name, json!({}))).await.refused(422).contains("already has a namespace"));
    let placement = json!({"fleet.airfield.dev/member-selector": null, "fleet.airfield.dev/member": "member-1"});
    hub.merge(&own, json!({"metadata": {"annotations": placement}})).await.ok();
    until(&hub, &path, is_ready).await;
    let original = new_plane(&hub, &name, "a", json!({})).await;

    stranger.post(PROJECTS, &project(&name, json!({}))).await.refused(409);
    for spec in [json!({"member": "member-2"}), json!({"memberSelector": {"matchLabels": {"region": "none"}}})] {
        assert!(
            hub.post(PROJECTS, &project(&name, spec)).await.refused(422).contains("placed the project on member-1")
        );
    }
    let completed = hub.post(PROJECTS, &project(&name, json!({"member": "member-1"}))).await;
    assert_eq!((completed.code, annotation(&completed.json, "creator").is_empty()), (201, false));
    hub.post(PROJECTS, &project(&name, json!({}))).await.refused(409);

    // By itself, deleting the Namespace destroys nothing.
    let doomed = hub.delete(&own).await.ok();
    eventually("a new claim", async || {
        anyhow::ensure!(uid(&hub.fetch(&own).await?) != uid(&doomed));
        Ok(())
    })
    .await;
    let kept = hub.get(&format!("{}/a", planes(&name))).await.ok();
    assert_eq!((uid(&kept), &kept["metadata"]["deletionTimestamp"]), (uid(&original), &Value::Null));
    hub.delete(&path).await.ok();
}
