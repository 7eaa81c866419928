//! What is pruned and what is not, and backups that take long.

use anyhow::ensure;
use serde_json::{Value, json};

use super::{SECRET_KEY, back_up, inventory, lean, object, populate, request, with_reason};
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
    a_slow_backup_shows_its_progress_and_outlasts_compaction(&stage).await;
}

async fn backups_made_under_a_keep_outlive_it(stage: &Stage) {
    let (hub, covered) = (&stage.fleet.hub, stage.back_up(13).await);
    patch(hub, &stage.source, json!({"backup": null})).await;
    let mut later = stage.back_up(1).await;
    patch(hub, &stage.source, json!({"backup": {}})).await;
    later.extend(stage.back_up(10).await);

    let listed = hub.get(&format!("controlplane {}", stage.source)).await.unwrap()["status"]["backups"].take();
    let listed: Vec<_> = listed.as_array().unwrap().iter().rev().map(|it| it["name"].as_str().unwrap()).collect();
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
    compact(&stage.fleet, plane["status"]["namespace"].as_str().unwrap()).await;
    stage.proxy.inject(Fault::None);
    let is_done =
        |it: &Value| it["status"]["backups"][0]["request"] == token && condition(it, "BackupProgressing").is_null();
    let backup = awaited(hub, &format!("controlplane {}", stage.source), is_done).await["status"]["backups"][0].take();

    let spec = lean(json!({"version": "v1.34.3", "restoreFrom": backup["name"]}));
    hub.apply(object("ControlPlane", Some(&stage.project), "copy", spec)).await;
    with_reason(hub, &format!("copy -n {}", stage.project), "Ready", "Ready").await;
    let after = inventory(&hosted(&member, &stage.project, "copy").await).await;
    assert_eq!(Vec::from_iter(before.symmetric_difference(&after)), [""; 0]);
}

/// Drops all history of a control plane's etcd on member 1, as its API server would in time.
async fn compact(fleet: &Fleet, namespace: &str) {
    let folder = fleet.state_dir(1).join(namespace);
    let read = |name: &str| std::fs::read(folder.join(name)).unwrap();
    let port = serde_json::from_slice::<Value>(&read("ports.json")).unwrap()["etcd"][0][0].take();
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only(reqwest::Certificate::from_pem_bundle(&read("files/etcd/ca.crt")).unwrap())
        .identity(reqwest::Identity::from_pem(&read("files/etcd/etcd.pem")).unwrap());
    let client = client.build().unwrap();
    let call = async |method: &str, body: Value| {
        let response =
            client.post(format!("https://127.0.0.1:{port}/v3/kv/{method}")).body(body.to_string()).send().await;
        serde_json::from_slice::<Value>(&response.unwrap().error_for_status().unwrap().bytes().await.unwrap()).unwrap()
    };
    let revision = call("range", json!({"key": "AA=="})).await["header"]["revision"].take();
    call("compaction", json!({"revision": revision, "physical": true})).await;
}
