//! What is pruned and what is not, and backups that take long.

use std::path::Path;

use anyhow::ensure;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{SECRET_KEY, back_up, backups, inventory, lean, object, populate, request, taken, with_reason};
use crate::harness::{Cluster, Fleet, eventually, unique};
use crate::manager::s3::{Fault, Proxy, S3};
use crate::manager::{awaited, condition, hosted};

/// The control plane `source` on member 1, whose bucket is behind a proxy. Member 2 has the same bucket.
struct Stage {
    fleet: Fleet,
    s3: S3,
    proxy: Proxy,
    project: String,
    source: String,
}

impl Stage {
    /// The target concerns every control plane of a member, so no other test can be on the fleet.
    async fn new(backup: Value) -> Self {
        let (fleet, project) = (Fleet::exclusive().await, unique("kept"));
        fleet.hub.apply(object("Project", None, &project, json!({"member": "member-1"}))).await;
        let spec = lean(json!({"version": "v1.34.3", "backup": backup}));
        fleet.hub.apply(object("ControlPlane", Some(&project), "source", spec)).await;
        let (s3, source) = (S3::start("127.0.0.1").await, format!("source -n {project}"));
        let proxy = s3.serve_through_proxy(&fleet.member(1), SECRET_KEY).await;
        s3.serve(&fleet.member(2), SECRET_KEY).await;
        with_reason(&fleet.hub, &source, "Ready", "Ready").await;
        if !backup.is_null() {
            with_reason(&fleet.hub, &source, "BackupStreaming", "Streaming").await;
        }
        Self { fleet, s3, proxy, project, source }
    }

    async fn back_up(&self, count: usize) -> Vec<String> {
        let mut names = Vec::new();
        for _ in 0..count {
            names.push(back_up(&self.fleet.hub, &self.source).await);
        }
        names
    }

    async fn has(&self, backup: &str) -> bool {
        self.s3.has(&format!("{backup}.manifest")).await
    }

    /// Any change of the control plane cuts the wait for the next attempt short.
    async fn pruned(&self, backup: &str) {
        eventually("the backup to be pruned", async || {
            let touch = format!("annotate --overwrite controlplane {} touched={}", self.source, unique("now"));
            self.fleet.hub.kubectl(&touch).run().await?;
            ensure!(!self.has(backup).await);
            Ok(())
        })
        .await;
        with_reason(&self.fleet.hub, &self.source, "BackupsPruned", "Pruned").await;
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        let _ = self.fleet.hub.kubectl(&format!("delete project {} --timeout=60s", self.project)).run_blocking();
        for number in [1, 2] {
            let _ =
                self.fleet.member(number).kubectl("delete secret airfield-backup -n airfield-system").run_blocking();
        }
    }
}

async fn patch(hub: &Cluster, plane: &str, spec: Value) {
    hub.kubectl(&format!("patch controlplane {plane} --type merge -p"))
        .arg(json!({"spec": spec}).to_string())
        .ok()
        .await;
}

#[tokio::test]
async fn backups_are_kept_while_they_are_needed() {
    let stage = Stage::new(json!({"keep": 20})).await;
    backups_made_under_a_keep_outlive_it(&stage).await;
    patch(&stage.fleet.hub, &stage.source, json!({"backup": {"keep": 1}})).await;
    stage.back_up(1).await;
    a_backup_that_cannot_be_deleted_shows_in_the_status(&stage).await;
    a_paused_restore_on_another_member_holds_its_backup_and_loads_it_without_replicas(&stage).await;
    an_unreadable_record_fails_backups_and_says_so(&stage).await;
    a_slow_backup_shows_its_progress_and_outlasts_compaction(&stage).await;
}

#[tokio::test]
async fn a_member_of_a_restored_etcd_rejoins_at_the_revision_of_the_others() {
    let stage = Stage::new(Value::Null).await;
    let (hub, copy) = (&stage.fleet.hub, format!("copy -n {}", stage.project));
    let backup = stage.back_up(1).await.remove(0);
    let spec = lean(json!({"version": "v1.34.3", "restoreFrom": backup, "datastore": {"replicas": 3}}));
    hub.apply(object("ControlPlane", Some(&stage.project), "copy", spec)).await;
    let ready = with_reason(hub, &copy, "Ready", "Ready").await;
    let folder = stage.fleet.state_dir(1).join(ready["status"]["namespace"].as_str().unwrap());
    let before = revision(&folder, 1).await.unwrap();

    std::fs::remove_dir_all(folder.join("data/etcd-1/etcd")).unwrap();
    let pid_file = folder.join("run/etcd-1.pid");
    let pid = std::fs::read_to_string(&pid_file).unwrap();
    kill_process(Pid::from_raw(pid.trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    let after = eventually("the member to rejoin", async || {
        ensure!(std::fs::read_to_string(&pid_file)? != pid);
        revision(&folder, 1).await
    })
    .await;
    assert!(after >= before, "it went back from {before} to {after}");
}

async fn an_unreadable_record_fails_backups_and_says_so(stage: &Stage) {
    let (hub, member) = (&stage.fleet.hub, stage.fleet.member(1));
    let before = hub.get(&format!("controlplane {}", stage.source)).await.unwrap()["status"].take();
    let words = format!("configmap record -n {}", before["namespace"].as_str().unwrap());
    let good = member.get(&words).await.unwrap()["data"].take();
    let write = |data: &Value| {
        member.kubectl("patch --type merge").words(&words).args(["-p", &json!({"data": data}).to_string()]).ok()
    };
    write(&json!({"json": r#"{"version": 2}"#})).await;
    let token = request(hub, &stage.source).await;
    let failed = with_reason(hub, &stage.source, "BackedUp", "Unreadable").await;
    assert_eq!(failed["status"]["backups"], before["backups"]);
    write(&good).await;
    awaited(hub, &format!("controlplane {}", stage.source), |it| it["status"]["backups"][0]["request"] == token).await;
}

async fn backups_made_under_a_keep_outlive_it(stage: &Stage) {
    let (hub, covered) = (&stage.fleet.hub, stage.back_up(13).await);
    patch(hub, &stage.source, json!({"backup": null})).await;
    let mut later = stage.back_up(1).await;
    patch(hub, &stage.source, json!({"backup": {}})).await;
    with_reason(hub, &stage.source, "BackupStreaming", "Streaming").await;
    later.extend(stage.back_up(10).await);

    let plane = hub.get(&format!("controlplane {}", stage.source)).await.unwrap();
    let counted = backups(&plane).iter().rev().filter(|it| it["purpose"].is_null());
    let listed: Vec<_> = counted.map(|it| it["name"].as_str().unwrap()).collect();
    assert_eq!(listed, [&covered, &later[1..]].concat());
    for backup in listed {
        assert!(stage.has(backup).await, "{backup}");
    }
    assert!(!stage.has(&later[0]).await, "10 are kept of those that nothing covers");
}

async fn a_backup_that_cannot_be_deleted_shows_in_the_status(stage: &Stage) {
    stage.proxy.inject(Fault::RefuseDeletes);
    let backups = stage.back_up(2).await;
    let plane = stage.fleet.hub.get(&format!("controlplane {}", stage.source)).await.unwrap();
    let pruned = condition(&plane, "BackupsPruned");
    assert_eq!((&pruned["status"], &pruned["reason"]), (&json!("False"), &json!("DeleteFailed")));
    assert!(pruned["message"].as_str().unwrap().contains(&format!("{}: the backup bucket answered 403", backups[0])));
    assert_eq!(condition(&plane, "BackedUp")["status"], "True");
    assert_eq!(plane["status"]["backups"][1]["name"], backups[0]);
    stage.proxy.inject(Fault::None);
    stage.pruned(&backups[0]).await;
}

async fn a_paused_restore_on_another_member_holds_its_backup_and_loads_it_without_replicas(stage: &Stage) {
    let (hub, other) = (&stage.fleet.hub, unique("restoring"));
    hosted(&stage.fleet.member(1), &stage.project, "source").await.kubectl("create namespace marker").ok().await;
    let backup = stage.back_up(1).await.remove(0);
    hub.apply(object("Project", None, &other, json!({"member": "member-2"}))).await;
    let owner = hub.get(&format!("project {}", stage.project)).await.unwrap()["metadata"]["uid"].take();
    let grant = format!("annotate namespace {other} airfield.dev/restore-from-projects={}", owner.as_str().unwrap());
    let spec = lean(json!({"version": "v1.34.3", "restoreFrom": backup, "replicas": 0, "paused": true}));
    hub.apply(object("ControlPlane", Some(&other), "copy", spec)).await;
    stage.fleet.member(2).kubectl(&grant).ok().await;
    let (copy, folder) = (format!("copy -n {other}"), format!("{}/source", stage.project));
    eventually("the hold", async || {
        ensure!(stage.s3.list(&folder).await.contains(".hold_"));
        Ok(())
    })
    .await;
    let newer = stage.back_up(2).await;
    assert!(stage.has(&backup).await && !stage.has(&newer[0]).await);
    with_reason(hub, &stage.source, "BackupsPruned", "HeldByRestore").await;

    patch(hub, &copy, json!({"paused": false})).await;
    with_reason(hub, &copy, "Restored", "Restored").await;
    with_reason(hub, &copy, "Ready", "ScaledToZero").await;
    stage.pruned(&backup).await;
    patch(hub, &copy, json!({"replicas": 1})).await;
    with_reason(hub, &copy, "Ready", "Ready").await;
    hosted(&stage.fleet.member(2), &other, "copy").await.get("namespace marker").await.unwrap();
    hub.kubectl(&format!("delete project {other}")).ok().await;
}

async fn a_slow_backup_shows_its_progress_and_outlasts_compaction(stage: &Stage) {
    let (hub, member) = (&stage.fleet.hub, stage.fleet.member(1));
    let cluster = hosted(&member, &stage.project, "source").await;
    populate(&cluster).await;
    let before = inventory(&cluster).await;
    stage.proxy.inject(Fault::DelayPuts);
    let token = request(hub, &stage.source).await;
    let plane = with_reason(hub, &stage.source, "BackupProgressing", "Taking").await;

    // The backup waits with its first part, and has not come to these keys.
    for change in [
        "delete configmap map-998",
        "delete serviceaccount robot",
        "create serviceaccount robot",
        "label serviceaccount robot made=here",
        "create secret generic later",
        "label secret later made=here",
        "label configmap map-999 made-",
    ] {
        cluster.kubectl(change).words("-n default").ok().await;
    }
    // As the API server would in time.
    let folder = stage.fleet.state_dir(1).join(plane["status"]["namespace"].as_str().unwrap());
    let everything = json!({"revision": revision(&folder, 0).await.unwrap(), "physical": true});
    ask_etcd(&folder, 0, "compaction", everything).await.unwrap();
    stage.proxy.inject(Fault::None);
    // The compaction may have cut the stream, so that another full backup follows this one.
    let backup = taken(hub, &stage.source, &token).await;
    awaited(hub, &format!("controlplane {}", stage.source), |it| condition(it, "BackupProgressing").is_null()).await;

    let spec = lean(json!({"version": "v1.34.3", "restoreFrom": backup}));
    hub.apply(object("ControlPlane", Some(&stage.project), "copy", spec)).await;
    with_reason(hub, &format!("copy -n {}", stage.project), "Ready", "Ready").await;
    let after = inventory(&hosted(&member, &stage.project, "copy").await).await;
    assert_eq!(Vec::from_iter(before.symmetric_difference(&after)), [""; 0]);
}

async fn revision(folder: &Path, member: usize) -> anyhow::Result<i64> {
    let answer = ask_etcd(folder, member, "range", json!({"key": "AA=="})).await?;
    Ok(answer["header"]["revision"].as_str().unwrap().parse()?)
}

/// Calls one member of the etcd whose control plane is in `folder`.
async fn ask_etcd(folder: &Path, member: usize, method: &str, body: Value) -> anyhow::Result<Value> {
    let read = |name: &str| std::fs::read(folder.join(name)).unwrap();
    let port = serde_json::from_slice::<Value>(&read("ports.json"))?["etcd"][member][0].take();
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only(reqwest::Certificate::from_pem_bundle(&read("files/etcd/ca.crt"))?)
        .identity(reqwest::Identity::from_pem(&read("files/etcd/etcd.pem"))?)
        .build()?;
    let response =
        client.post(format!("https://127.0.0.1:{port}/v3/kv/{method}")).body(body.to_string()).send().await?;
    Ok(serde_json::from_slice(&response.error_for_status()?.bytes().await?)?)
}
