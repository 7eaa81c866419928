//! The stream of changes, restores to a moment, and backups as objects.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{API_VERSION, assert_not_found, authority, backups, lean, note, object, with_reason};
use crate::harness::{Cluster, Fleet, Http, eventually, eventually_within, path_of, scratch_dir, unique};
use crate::manager::control_planes::processes;
use crate::manager::s3::{KEY, set_target};
use crate::manager::{awaited, condition, gone, hosted};

const PLANE: &str = "a -n shop";
const TOKEN: &str = "bootstrap-token-abcdef";
/// The ConfigMaps that were written while nothing could be uploaded.
const DELAYED: [&str; 2] = ["without-a-manager", "without-a-target"];

/// One control plane's folder under `_changes`.
pub struct Changes(PathBuf);

impl Changes {
    pub fn of(volume: &Path, plane: &str) -> Self {
        Self(volume.join("_changes").join(plane))
    }

    /// The revision that each whole file follows.
    fn files(&self) -> BTreeSet<i64> {
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().collect::<Vec<_>>();
        let files = entries(&self.0).into_iter().flat_map(|stream| entries(&stream.path()));
        files.filter_map(|file| file.file_name().to_str()?.parse().ok()).collect()
    }

    /// Makes one change, and returns the files once there is a new one.
    async fn after_a_change(&self, inside: &Http) -> BTreeSet<i64> {
        let before = self.files();
        note(inside, &unique("change")).await;
        eventually("a new file", async || Some(self.files()).filter(|now| *now != before).context("there is none"))
            .await
    }

    /// Waits until the target has every change so far. Only the name of the next file shows where one ends.
    pub async fn uploaded(&self, inside: &Http) {
        let revision = note(inside, &unique("change")).await;
        eventually("the changes to reach the target", async || {
            note(inside, &unique("change")).await;
            let files = self.files();
            ensure!(files.last().is_some_and(|last| *last >= revision), "{files:?} end before {revision}");
            Ok(())
        })
        .await;
    }
}

struct Stage {
    fleet: Fleet,
    volume: PathBuf,
    changes: Changes,
    /// The control plane, by its first kubeconfig.
    inside: Cluster,
}

fn project() -> Value {
    let access = ["admin", "edit", "view"].map(|role| json!({"kind": "User", "name": role, "role": role}));
    object("Project", None, "shop", json!({"member": "member-1", "access": access}))
}

fn restoring(name: &str, from: &str) -> Value {
    object("ControlPlane", Some("shop"), name, lean(json!({"version": "v1.34.3", "restoreFrom": from})))
}

/// The target is taken away here, and a project is deleted and made again, so the fleet is the test's own.
#[tokio::test]
async fn changes_are_streamed_and_a_moment_is_restored() {
    let stage = a_stream_starts_by_itself().await;
    leases_and_events_upload_nothing(&stage).await;
    a_killed_manager_and_an_absent_target_leave_no_gap(&stage).await;
    let moment = a_moment_between_changes(&stage).await;
    let rotation = stage.fleet.hub.airfield("rotate shop/a --only encryptionKey");
    tokio::join!(a_copy_starts_from_the_moment(&stage, moment), rotation.ok());
    a_restore_that_cannot_work_changes_nothing(&stage).await;
    a_restore_in_place_goes_back_past_the_rotation(&stage, moment).await;
    let all = backups_are_listed_under_the_projects_roles(&stage).await;
    let left = backups_outlive_their_control_plane_until_an_admin_deletes_them(&stage, all).await;
    a_project_made_again_needs_a_grant(&stage, &left).await;
}

async fn a_stream_starts_by_itself() -> Stage {
    let (fleet, volume) = (Fleet::private(1).await, scratch_dir("volume"));
    set_target(&fleet.member(1), json!({"key": KEY, "url": format!("file://{}", volume.display())})).await;
    fleet.hub.apply(project()).await;
    fleet.hub.apply(object("ControlPlane", Some("shop"), "a", lean(json!({"version": "v1.34.3", "backup": {}})))).await;
    with_reason(&fleet.hub, PLANE, "Ready", "Ready").await;
    let plane = streaming(&fleet.hub).await;
    let first = &plane["status"]["backups"][0];
    assert_eq!((&first["purpose"], &first["reason"]), (&json!("Continuous"), &json!("Scheduled")));
    let inside = hosted(&fleet.member(1), "shop", "a").await;
    Stage { changes: Changes::of(&volume, "shop/a"), fleet, volume, inside }
}

/// Waits until the window is open up to the present.
async fn streaming(hub: &Cluster) -> Value {
    awaited(hub, &format!("controlplane {PLANE}"), |it| {
        let window = &it["status"]["restoreWindow"];
        condition(it, "BackupStreaming")["reason"] == "Streaming"
            && it["status"]["backups"][0].is_object()
            && window["from"].is_string()
            && window["until"].is_null()
    })
    .await
}

async fn leases_and_events_upload_nothing(stage: &Stage) {
    let (inside, lease) = (stage.inside.http().await, "/apis/coordination.k8s.io/v1/namespaces/default/leases");
    inside.post(lease, &json!({"metadata": {"name": "held"}, "spec": {"holderIdentity": "test"}})).await.ok();
    // An API server that has just started makes changes of its own, which can spoil a round.
    eventually_within(Duration::from_secs(45), "a round with only one file", async || {
        let before = stage.changes.after_a_change(&inside).await;
        // For twice as long as a change waits for its upload.
        let mut ticks = tokio::time::interval(Duration::from_millis(500));
        for _ in 0..9 {
            ticks.tick().await;
            let renewal = json!({"spec": {"renewTime": format!("{:.6}", Timestamp::now())}});
            inside.merge(&format!("{lease}/held"), renewal).await.ok();
            let event = json!({"metadata": {"name": unique("event")}, "involvedObject": {"namespace": "default"}});
            inside.post("/api/v1/namespaces/default/events", &event).await.ok();
        }
        let after = stage.changes.after_a_change(&inside).await;
        ensure!(after.len() == before.len() + 1, "{before:?} became {after:?}");
        Ok(())
    })
    .await;
}

async fn a_killed_manager_and_an_absent_target_leave_no_gap(stage: &Stage) {
    let (fleet, inside) = (&stage.fleet, stage.inside.http().await);
    fleet.signal("manager-1", Signal::KILL);
    note(&inside, DELAYED[0]).await;
    fleet.start("manager-1").await;
    stage.changes.after_a_change(&inside).await;

    let away = stage.volume.with_extension("away");
    fs::rename(&stage.volume, &away).unwrap();
    note(&inside, DELAYED[1]).await;
    let lagging = with_reason(&fleet.hub, PLANE, "BackupStreaming", "StreamLagging").await;
    assert_eq!(condition(&lagging, "BackupStreaming")["status"], "False");
    assert!(lagging["status"]["restoreWindow"]["until"].is_string(), "{}", lagging["status"]);
    eventually("the metric of the lag", async || {
        let metrics = Http::plain(fleet.port("manager-1")).get("/metrics").await.text;
        let lag = metrics.lines().find_map(|line| line.strip_prefix("airfield_backup_stream_lag_seconds "));
        ensure!(lag.context("it is missing")?.parse::<f64>()? >= 10.0, "{lag:?}");
        Ok(())
    })
    .await;

    assert!(!stage.volume.exists(), "the manager made a folder in place of the volume");
    fs::rename(&away, &stage.volume).unwrap();
    let caught_up = streaming(&fleet.hub).await;
    assert_eq!(backups(&caught_up).len(), 1, "a second full backup means that the stream broke");
}

/// Before it come a Secret and a bootstrap token. After it, the token goes and the ConfigMap `later` comes.
async fn a_moment_between_changes(stage: &Stage) -> Timestamp {
    let (inside, tokens) = (stage.inside.http().await, "/api/v1/namespaces/kube-system/secrets");
    let secret = json!({"metadata": {"name": "kept"}, "stringData": {"password": "hunter2"}});
    inside.post("/api/v1/namespaces/default/secrets", &secret).await.ok();
    let data =
        json!({"token-id": "abcdef", "token-secret": "0123456789abcdef", "usage-bootstrap-authentication": "true"});
    let token = json!({"metadata": {"name": TOKEN}, "type": "bootstrap.kubernetes.io/token", "stringData": data});
    inside.post(tokens, &token).await.ok();
    stage.changes.uploaded(&inside).await;

    let moment = Timestamp::now();
    inside.delete(&format!("{tokens}/{TOKEN}")).await.ok();
    note(&inside, "later").await;
    stage.changes.after_a_change(&inside).await;
    moment
}

async fn assert_is_at_the_moment(cluster: &Cluster) {
    let http = cluster.http().await;
    for name in DELAYED {
        http.get(&path_of(&format!("configmap {name}"))).await.ok();
    }
    assert_eq!(http.get(&path_of("secret kept")).await.ok()["data"]["password"], BASE64_STANDARD.encode("hunter2"));
    http.get(&path_of("configmap later")).await.refused(404);
}

async fn a_copy_starts_from_the_moment(stage: &Stage, moment: Timestamp) {
    let hub = &stage.fleet.hub;
    hub.apply(restoring("copy", &format!("shop/a@{moment}"))).await;
    with_reason(hub, "copy -n shop", "Ready", "Ready").await;
    assert_is_at_the_moment(&hosted(&stage.fleet.member(1), "shop", "copy").await).await;
    hub.kubectl("delete controlplane copy -n shop --wait=false").ok().await;
}

async fn a_restore_that_cannot_work_changes_nothing(stage: &Stage) {
    let hub = &stage.fleet.hub;
    for bad in ["yesterday", "2000-01-01T00:00:00Z"] {
        hub.airfield("restore shop/a --to").arg(bad).fails().await;
    }
    let refused = with_reason(hub, PLANE, "RestoredInPlace", "BackupNotFound").await;
    assert!(refused["status"]["restoreRequest"].as_str().unwrap().contains("@2000-01-01T00:00:00"));
    with_reason(hub, PLANE, "Ready", "Ready").await;
    stage.inside.http().await.get(&path_of("configmap later")).await.ok();
}

async fn a_restore_in_place_goes_back_past_the_rotation(stage: &Stage, moment: Timestamp) {
    let (hub, inside, words) = (&stage.fleet.hub, &stage.inside, format!("controlplane {PLANE}"));
    let before = hub.get(&words).await.unwrap();
    assert_eq!(before["status"]["rotation"]["phase"], "Completed");
    let seen = note(&inside.http().await, "last").await;

    let unsaved = a_restore_fails_while_it_fills_etcd(stage).await;
    assert_eq!(hub.airfield(&format!("restore shop/a --to {moment}")).ok().await, "controlplane/a restored\n");
    let after = hub.get(&words).await.unwrap();
    assert_eq!(condition(&after, "RestoredInPlace")["reason"], "Restored");
    assert_eq!(condition(&after, "Ready")["status"], "True");
    assert_eq!(after["status"]["endpoint"], before["status"]["endpoint"]);
    assert!(backups(&after).iter().any(|it| it["purpose"] == "Restore"), "{}", after["status"]["backups"]);
    assert_eq!(authority(&hosted(&stage.fleet.member(1), "shop", "a").await).await, authority(inside).await);

    assert_is_at_the_moment(inside).await;
    assert_not_found(inside, &format!("secret {TOKEN} -n kube-system")).await;
    let watch = inside.http().await.watch(&format!("{}resourceVersion={seen}", path_of("configmaps"))).await;
    assert_eq!(watch.failure().await, 410);
    streaming(hub).await;

    let refusal = hub.airfield(&format!("restore shop/a --to {unsaved}")).fails().await;
    assert!(refusal.contains("Changes were not being saved"), "{refusal}");
}

/// Its backup loses a part after it was checked. Returns a time at which no stream ran.
async fn a_restore_fails_while_it_fills_etcd(stage: &Stage) -> Timestamp {
    let (hub, words) = (&stage.fleet.hub, format!("controlplane {PLANE}"));
    let rotated = awaited(hub, &words, |it| it["status"]["backups"][0]["reason"] == "Rotation").await;
    let backup = rotated["status"]["backups"][0]["name"].as_str().unwrap();
    let signal_operators = |signal| {
        let operators = processes(&stage.fleet.state_dir(1)).into_iter().filter(|(_, name)| name == "operator");
        // That of the deleted copy may have ended meanwhile.
        assert!(operators.filter(|(pid, _)| kill_process(Pid::from_raw(*pid).unwrap(), signal).is_ok()).count() > 0);
    };
    signal_operators(Signal::STOP);
    let request = json!({"metadata": {"annotations": {"airfield.dev/restore-request": format!("{backup}#1")}}});
    hub.http().await.merge(&path_of(&words), request).await.ok();
    with_reason(hub, PLANE, "RestoredInPlace", "Restoring").await;
    fs::remove_file(stage.volume.join(format!("{backup}.0"))).unwrap();
    signal_operators(Signal::CONT);
    awaited(hub, &words, |it| condition(it, "RestoredInPlace")["message"].to_string().contains("is missing")).await;
    Timestamp::now()
}

/// What a list of Backups offers to `spec.restoreFrom`.
fn offered(list: &Value) -> BTreeSet<String> {
    let items = list["items"].as_array().unwrap().iter();
    items.map(|it| it["spec"]["restoreFrom"].as_str().unwrap().to_owned()).collect()
}

/// The words for the object of a backup.
fn object_of(backup: &str) -> String {
    format!("backup {} -n shop", backup.strip_prefix("shop/").unwrap().replace('/', "-"))
}

async fn backups_are_listed_under_the_projects_roles(stage: &Stage) -> BTreeSet<String> {
    let (hub, list) = (&stage.fleet.hub, path_of("backups -n shop"));
    let (viewer, stranger) = (hub.as_user("view", &[]).http().await, hub.as_user("stranger", &[]).http().await);
    let all = eventually("an object for each backup", async || {
        let plane = viewer.fetch(&path_of(&format!("controlplane {PLANE}"))).await?;
        let kept = BTreeSet::from_iter(backups(&plane).iter().map(|it| it["name"].as_str().unwrap().to_owned()));
        let listed = offered(&viewer.fetch(&list).await?);
        ensure!(listed == kept, "{listed:?} are not {kept:?}");
        Ok(listed)
    })
    .await;
    let path = path_of(&object_of(all.first().unwrap()));
    let spec = viewer.get(&path).await.ok()["spec"].take();
    assert_eq!((&spec["controlPlane"], &spec["version"]), (&json!("a"), &json!("v1.34.3")));
    assert!(spec["time"].is_string() && spec["bytes"].as_i64().unwrap() > 0, "{spec}");

    assert_eq!(stranger.get(&list).await.ok()["items"], json!([]));
    stranger.get(&path).await.refused(403);
    let made_up = json!({"apiVersion": API_VERSION, "kind": "Backup", "metadata": {"name": "made-up"}, "spec": spec});
    hub.http().await.post(&list, &made_up).await.refused(405);
    all
}

/// Returns those that are left.
async fn backups_outlive_their_control_plane_until_an_admin_deletes_them(
    stage: &Stage,
    mut all: BTreeSet<String>,
) -> BTreeSet<String> {
    let hub = &stage.fleet.hub;
    hub.kubectl(&format!("delete controlplane {PLANE}")).ok().await;
    let doomed = all.pop_last().unwrap();
    let (words, files) = (object_of(&doomed), ["manifest", "0"].map(|it| stage.volume.join(format!("{doomed}.{it}"))));
    hub.as_user("edit", &[]).http().await.delete(&path_of(&words)).await.refused(403);
    assert!(files.iter().all(|file| file.exists()));
    hub.as_user("admin", &[]).http().await.delete(&path_of(&words)).await.ok();
    gone(hub, &words).await;
    assert!(!files.iter().any(|file| file.exists()));

    let left = offered(&hub.http().await.get(&path_of("backups -n shop")).await.ok());
    assert!(!all.is_empty() && left.is_superset(&all), "{left:?} are left of {all:?}");
    left
}

async fn a_project_made_again_needs_a_grant(stage: &Stage, left: &BTreeSet<String>) {
    let (hub, member) = (&stage.fleet.hub, stage.fleet.member(1));
    hub.kubectl("delete project shop").ok().await;
    gone(hub, "namespace shop").await;
    gone(&member, "namespace shop").await;
    assert!(left.iter().all(|backup| stage.volume.join(format!("{backup}.manifest")).exists()));

    hub.apply(project()).await;
    // Once it has refused this, the manager has looked at the target for the new project.
    hub.apply(restoring("early", "shop/a@latest")).await;
    with_reason(hub, "early -n shop", "Ready", "BackupNotFound").await;
    hub.kubectl("delete controlplane early -n shop").ok().await;
    assert_eq!(hub.http().await.get(&path_of("backups -n shop")).await.ok()["items"], json!([]));

    member.kubectl("annotate namespace shop airfield.dev/restore-from-projects=shop").ok().await;
    awaited(hub, "backups -n shop", |list| offered(list).is_superset(left)).await;
}
