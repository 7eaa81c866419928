//! What `airfield recover` brings back, and what it does not.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::json;

use super::{assert_not_found, back_up, lean, object, with_reason};
use crate::harness::{Fleet, eventually, scratch_dir};
use crate::manager::s3::{KEY, set_target};
use crate::manager::{awaited, condition};

/// The control planes that the command names, and what it prints as warnings or errors.
async fn recover(fleet: &Fleet, words: &str) -> (Vec<String>, String) {
    let command = fleet.hub.airfield(&format!("recover {words} --kubeconfig")).arg(fleet.member(2).kubeconfig);
    let output = command.output().await;
    let (out, errors) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert_eq!(output.status.success(), out.starts_with("project/"), "{out}{errors}");
    let name = |line: &str| Some(line.strip_prefix("controlplane/")?.split_once(' ')?.0.to_owned());
    (out.lines().filter_map(name).collect(), errors)
}

fn inventories(volume: &Path) -> Vec<PathBuf> {
    let files = ["shop", "closed"].into_iter().flat_map(|project| std::fs::read_dir(volume.join(project)).unwrap());
    files.map(|file| file.unwrap().path()).filter(|path| path.is_file()).collect()
}

/// Makes on member-2 what the hub would have made, had member-1 been lost just after `airfield move`.
async fn begin_to_arrive(fleet: &Fleet) {
    let (member, side) = (fleet.member(2), json!({"name": "", "uid": ""}));
    let uid =
        fleet.hub.get("namespace shop").await.unwrap()["metadata"]["annotations"]["fleet.airfield.dev/project-uid"]
            .take();
    let info = awaited(&member, "configmap airfield-member-info -n airfield-system", |it| {
        it["data"]["backupTarget"].as_str() > Some("")
    })
    .await;
    let moving = json!({"id": "1", "from": side, "to": side, "target": info["data"]["backupTarget"], "keeps_hosts": true, "stage": "Arriving"});
    let identity = json!({"uid": uid.as_str().unwrap(), "created": "2020-01-01T00:00:00Z"});
    let annotations = json!({"airfield.dev/move": moving.to_string(), "airfield.dev/identity": identity.to_string()});
    let metadata = json!({"name": "shop", "annotations": annotations});
    member.apply(json!({"apiVersion": "core.airfield.dev/v1alpha1", "kind": "LocalProject", "metadata": metadata, "spec": {}})).await;
    awaited(&member, "namespace shop", |_| true).await;
}

/// A member is lost for good here, so the fleet is the test's own.
#[tokio::test]
async fn recover_brings_back_only_what_existed() {
    let (fleet, volume) = (Fleet::private(2).await, scratch_dir("volume"));
    let hub = &fleet.hub;
    for number in [1, 2] {
        set_target(&fleet.member(number), json!({"key": KEY, "url": format!("file://{}", volume.display())})).await;
    }
    let access = json!([{"kind": "User", "name": "leaver", "role": "admin"}]);
    for project in ["shop", "closed"] {
        hub.apply(object("Project", None, project, json!({"member": "member-1", "access": access}))).await;
    }
    hub.apply(object("BootstrapConfig", Some("shop"), "dropped", json!({"selector": {}}))).await;
    let planes = [
        ("closed", "only", "Delete"),
        ("shop", "again", "Delete"),
        ("shop", "retained", "Retain"),
        ("shop", "kept", "Delete"),
    ];
    for (project, name, policy) in planes {
        let spec = lean(json!({"version": "v1.33.4", "deletionPolicy": policy}));
        hub.apply(object("ControlPlane", Some(project), name, spec)).await;
    }
    for (project, name, _) in planes {
        back_up(hub, &format!("{name} -n {project}")).await;
    }
    hub.kubectl("patch controlplane kept -n shop --type merge -p").arg(r#"{"spec": {"replicas": 0}}"#).ok().await;
    with_reason(hub, "kept -n shop", "Ready", "ScaledToZero").await;
    hub.kubectl("patch controlplane kept -n shop --type merge -p")
        .arg(r#"{"spec": {"version": "v1.34.3"}}"#)
        .ok()
        .await;
    hub.kubectl("patch project shop --type merge -p").arg(r#"{"spec": {"access": null}}"#).ok().await;
    hub.kubectl("delete -n shop bootstrapconfig/dropped controlplane/again controlplane/retained").ok().await;
    hub.apply(object("ControlPlane", Some("shop"), "again", json!({"version": "v1.33.4", "paused": true}))).await;
    hub.kubectl("delete project closed").ok().await;
    eventually("the name to be free", async || {
        ensure!(hub.kubectl("get namespace closed --ignore-not-found").run().await?.is_empty());
        Ok(())
    })
    .await;
    fleet.stop("manager-1").await;
    awaited(hub, "member member-1", |it| condition(it, "Ready")["reason"] == "ManagerNotRunning").await;
    assert!(recover(&fleet, "shop").await.1.contains("only the manager does not run"));
    fleet.stop("member-1").await;
    awaited(hub, "member member-1", |it| condition(it, "Ready")["reason"] == "Unreachable").await;

    let check = async || {
        let (names, warnings) = recover(&fleet, "shop --dry-run").await;
        assert_eq!(names, ["kept"], "{warnings}");
        for warning in ["retained had been deleted", "again has no backup", "kept falls back from v1.34.3 to v1.33.4"] {
            assert!(warnings.contains(warning), "{warnings}");
        }
        let (_, error) = recover(&fleet, "closed --dry-run").await;
        assert!(error.contains("project closed had been deleted"), "{error}");
        assert_eq!(recover(&fleet, "closed --dry-run --include only").await.0, ["only"]);
    };
    // Backups of an earlier release have no inventory beside them, so only the hub knows.
    let aside: Vec<_> = inventories(&volume).into_iter().map(|path| (std::fs::read(&path).unwrap(), path)).collect();
    aside.iter().for_each(|(_, path)| std::fs::remove_file(path).unwrap());
    check().await;
    // After a restart the hub does not, so only the inventory does.
    aside.iter().for_each(|(content, path)| std::fs::write(path, content).unwrap());
    fleet.restart("server").await;
    awaited(hub, "member member-2", |it| condition(it, "Ready")["status"] == "True").await;
    check().await;

    let chosen = recover(&fleet, "shop --dry-run --include retained --include again --exclude kept").await;
    assert_eq!(chosen.0, ["again", "retained"]);
    assert!(recover(&fleet, "shop --exclude kpet").await.1.contains("no control plane \"kpet\""));
    begin_to_arrive(&fleet).await;
    assert_eq!(recover(&fleet, "shop").await.0, ["kept"]);
    aside.iter().for_each(|(_, path)| std::fs::remove_file(path).unwrap());
    assert_eq!(recover(&fleet, "shop").await.0, [""; 0], "a second run remembers what had been deleted");

    let member = fleet.member(2);
    assert!(member.get("localproject shop").await.unwrap()["spec"]["access"].is_null());
    for absent in ["localbootstrapconfig dropped", "localcontrolplane retained", "localcontrolplane again"] {
        assert_not_found(&member, &format!("{absent} -n shop")).await;
    }
    let kept = with_reason(hub, "kept -n shop", "Restored", "Restored").await;
    assert_eq!((&kept["spec"]["replicas"], &kept["spec"]["version"]), (&json!(0), &json!("v1.33.4")));
    assert!(kept["spec"]["restoreFrom"].as_str().unwrap().ends_with("@latest"), "{}", kept["spec"]);
    with_reason(hub, "kept -n shop", "Ready", "ScaledToZero").await;
}
