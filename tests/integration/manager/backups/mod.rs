mod continuous;
mod recovery;
mod retention;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::ensure;
use futures::StreamExt;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use self::continuous::Changes;
use super::control_planes::processes;
use super::s3::{KEY, S3, set_target};
use super::{awaited, condition, hosted};
use crate::harness::{Cluster, Fleet, Http, assert_documented_metrics, eventually, scratch_dir, unique};

const API_VERSION: &str = "fleet.airfield.dev/v1alpha1";
pub const SECRET_KEY: &str = "s3cr3t/+key";

pub fn lean(mut spec: Value) -> Value {
    (spec["controllerManager"], spec["scheduler"]) = (json!({"enabled": false}), json!({"enabled": false}));
    spec
}

pub fn object(kind: &str, namespace: Option<&str>, name: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": namespace, "name": name, "labels": {"env": "staging"}});
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec})
}

pub async fn with_reason(hub: &Cluster, plane: &str, type_: &str, reason: &str) -> Value {
    awaited(hub, &format!("controlplane {plane}"), |it| condition(it, type_)["reason"] == reason).await
}

async fn request(hub: &Cluster, plane: &str) -> String {
    let token = unique("now");
    hub.kubectl(&format!("annotate --overwrite controlplane {plane} airfield.dev/backup-request={token}")).ok().await;
    token
}

/// Takes a backup on request, and returns its name.
pub async fn back_up(hub: &Cluster, plane: &str) -> String {
    taken(hub, plane, &request(hub, plane).await).await
}

/// Waits for the backup that answers a request, and returns its name. Later ones carry the same token.
async fn taken(hub: &Cluster, plane: &str, token: &str) -> String {
    let first = |it: &Value| Some(backups(it).iter().rfind(|it| it["request"] == token)?["name"].as_str()?.to_owned());
    first(&awaited(hub, &format!("controlplane {plane}"), |it| first(it).is_some()).await).unwrap()
}

/// Newest first.
fn backups(plane: &Value) -> &[Value] {
    plane["status"]["backups"].as_array().map(Vec::as_slice).unwrap_or_default()
}

/// Leaves an empty ConfigMap in a hosted cluster, and returns its revision.
pub async fn note(inside: &Http, name: &str) -> i64 {
    let made = inside.post("/api/v1/namespaces/default/configmaps", &json!({"metadata": {"name": name}})).await.ok();
    made["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

pub async fn assert_not_found(cluster: &Cluster, words: &str) {
    let error = cluster.kubectl("get").words(words).fails().await;
    assert!(error.contains("(NotFound)"), "{error}");
}

/// Every object that users made, with its identity and content.
async fn inventory(cluster: &Cluster) -> BTreeSet<String> {
    let (http, mut all) = (cluster.http().await, BTreeSet::new());
    for plural in ["configmaps", "secrets", "serviceaccounts", "events"] {
        let list = http.fetch(&format!("/api/v1/namespaces/default/{plural}")).await.unwrap();
        let own = list["items"].as_array().unwrap().iter().filter(|it| it["metadata"]["labels"]["made"] == "here");
        all.extend(
            own.map(|it| json!([plural, it["metadata"]["name"], it["metadata"]["uid"], it["data"]]).to_string()),
        );
    }
    all
}

/// More than one page of keys and more than one part. Returns a service-account token.
async fn populate(cluster: &Cluster) -> String {
    let http = cluster.http().await;
    let small = (0..1100).map(|index| ("configmaps", json!({"data": {"index": index.to_string()}})));
    let large = (0..12).map(|_| ("configmaps", json!({"data": {"text": "plain-marker ".repeat(60_000)}})));
    let others = [
        ("secrets", json!({"stringData": {"password": "hunter2"}})),
        ("events", json!({"involvedObject": {"namespace": "default"}})),
        ("serviceaccounts", json!({})),
    ];
    let create = async |(index, (plural, mut body)): (usize, (&str, Value))| {
        let name = if plural == "configmaps" { format!("map-{index}") } else { "robot".to_owned() };
        body["metadata"] = json!({"name": name, "labels": {"made": "here"}});
        assert_eq!(http.send("POST", &format!("/api/v1/namespaces/default/{plural}"), Some(&body)).await.code, 201);
    };
    futures::stream::iter(small.chain(large).chain(others).enumerate()).for_each_concurrent(16, create).await;
    cluster.kubectl("create token robot -n default").ok().await.trim().to_owned()
}

async fn assert_token_verifies(cluster: &Cluster, token: &str) {
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": token}});
    let answer = cluster.http().await.send("POST", "/apis/authentication.k8s.io/v1/tokenreviews", Some(&review)).await;
    assert_eq!(answer.json["status"]["user"]["username"], "system:serviceaccount:default:robot", "{}", answer.text);
}

async fn authority(cluster: &Cluster) -> Vec<Vec<u8>> {
    cluster.config().await.root_cert.unwrap()
}

/// The control plane `default` of project `shop`, as it was backed up.
struct Original {
    objects: BTreeSet<String>,
    token: String,
    authority: Vec<Vec<u8>>,
}

impl Original {
    async fn assert_lives_on_in(&self, copy: &Cluster) {
        assert!(inventory(copy).await == self.objects, "the objects differ");
        assert_token_verifies(copy, &self.token).await;
        assert_eq!(authority(copy).await, self.authority);
    }
}

const SHOP: &str = "default -n shop";

/// A member is lost for good here, so the fleet is the test's own.
#[tokio::test]
async fn a_control_plane_outlives_its_member() {
    let (fleet, s3) = tokio::join!(Fleet::private(2), S3::start("127.0.0.1"));
    let (hub, access) = (&fleet.hub, json!([{"kind": "User", "name": "owner", "role": "admin"}]));
    let own = lean(json!({"version": "v1.33.4", "backup": {"every": "1d", "keep": 2}}));
    hub.apply(object("Project", None, "shop", json!({"member": "member-1", "access": access, "controlPlane": own})))
        .await;
    hub.apply(object("Project", None, "other", json!({"member": "member-2"}))).await;
    for project in ["shop", "other"] {
        hub.apply(object(
            "BootstrapConfig",
            Some(project),
            "base",
            json!({"selector": {"matchLabels": {"env": "staging"}}}),
        ))
        .await;
    }
    with_reason(hub, SHOP, "BackedUp", "NoTarget").await;
    hub.kubectl(&format!("label controlplane {SHOP} env=staging")).ok().await;
    with_reason(hub, SHOP, "Bootstrapped", "Succeeded").await;
    let cluster = hosted(&fleet.member(1), "shop", "default").await;
    let token = populate(&cluster).await;
    let original = Original { objects: inventory(&cluster).await, token, authority: authority(&cluster).await };
    assert_eq!(original.objects.len(), 1115);

    let backup = backups_are_taken_and_pruned(&fleet, &s3).await;
    let server = fleet.direct_admin(fleet.port("server"));
    for (process, http) in [("manager", Http::plain(fleet.port("manager-1"))), ("server", server)] {
        assert_documented_metrics(process, &http.get("/metrics").await.text);
    }
    a_restore_on_another_member_has_everything(&fleet, &s3, &backup, &original).await;
    a_lost_members_project_comes_back(&fleet, &original).await;
}

/// Returns the backup that the upgrade took.
async fn backups_are_taken_and_pruned(fleet: &Fleet, s3: &S3) -> String {
    let (hub, member) = (&fleet.hub, fleet.member(1));
    s3.serve(&member, "wrong").await;
    let upgrade = r#"{"spec": {"controlPlane": {"version": "v1.34.3"}}}"#;
    hub.kubectl("patch project shop --type merge -p").arg(upgrade).ok().await;
    let explained = |it: &Value| condition(it, "Ready")["message"].as_str().is_some_and(|why| why.contains("403"));
    let held = awaited(hub, &format!("controlplane {SHOP}"), explained).await;
    assert_eq!(
        (&condition(&held, "Ready")["reason"], &held["status"]["version"]),
        (&json!("WaitingForBackup"), &json!("v1.33.4"))
    );
    assert!(!held.to_string().contains("http://"), "a request or an answer is quoted");

    s3.serve(&member, SECRET_KEY).await;
    let upgraded = |it: &Value| it["status"]["version"] == "v1.34.3" && condition(it, "Ready")["status"] == "True";
    let plane = awaited(hub, &format!("controlplane {SHOP}"), upgraded).await;
    let first = backups(&plane).iter().rfind(|it| it["purpose"].is_null()).unwrap();
    assert_eq!((&first["reason"], &first["version"]), (&json!("Upgrade"), &json!("v1.33.4")));
    let first = first["name"].as_str().unwrap().to_owned();
    assert!(s3.read(&format!("{first}.1")).await.is_ok(), "it should have several parts");
    first
}

async fn a_restore_on_another_member_has_everything(fleet: &Fleet, s3: &S3, backup: &str, original: &Original) {
    let (hub, member, copy) = (&fleet.hub, fleet.member(2), "copy -n other");
    s3.serve(&member, SECRET_KEY).await;
    let part = format!("{backup}.1");
    let whole = s3.read(&part).await.unwrap();
    // In the clear or merely compressed, the repeated marker would leave a pattern.
    let distinct: BTreeSet<_> = whole.chunks(8).collect();
    assert_eq!(distinct.len(), whole.chunks(8).count(), "the part is not encrypted");
    s3.write(&part, whole[..whole.len() - 1].to_vec()).await.unwrap();
    hub.apply(object(
        "ControlPlane",
        Some("other"),
        "copy",
        lean(json!({"version": "v1.34.3", "restoreFrom": backup})),
    ))
    .await;
    with_reason(hub, copy, "Ready", "BackupNotFound").await;

    let owner = hub.get("project shop").await.unwrap()["metadata"]["uid"].take();
    let grant = format!("annotate namespace other airfield.dev/restore-from-projects={}", owner.as_str().unwrap());
    member.kubectl(&grant).ok().await;
    let refused = with_reason(hub, copy, "Ready", "BackupDamaged").await;
    assert!(condition(&refused, "Ready")["message"].as_str().unwrap().contains("part 1 does not match its checksum"));
    assert!(!member.kubectl("get namespaces").ok().await.contains("airfield-cp-"), "something was made");

    s3.write(&part, whole).await.unwrap();
    hub.kubectl(&format!("annotate controlplane {copy} retry=now")).ok().await;
    awaited(hub, &format!("controlplane {copy}"), |it| it["status"]["namespace"].is_string()).await;
    fleet.signal("manager-2", Signal::KILL);
    fleet.start("manager-2").await;
    let restored = with_reason(hub, copy, "Ready", "Ready").await;
    assert_eq!(restored["metadata"]["annotations"]["airfield.dev/bootstrap-configs"], "other/base");
    assert_eq!(restored["status"]["bootstrap"]["runs"], 0);
    let cluster = hosted(&member, "other", "copy").await;
    original.assert_lives_on_in(&cluster).await;

    // The original has moved on since the backup. A client that followed it must list again.
    let path = "/api/v1/namespaces/default/configmaps";
    let list = hosted(&fleet.member(1), "shop", "default").await.http().await.fetch(&format!("{path}?limit=1")).await;
    let seen = list.unwrap()["metadata"]["resourceVersion"].take();
    let watch = format!("{path}?watch=true&timeoutSeconds=10&resourceVersion={}", seen.as_str().unwrap());
    assert_eq!(cluster.http().await.get(&watch).await.json["object"]["code"], 410);

    let late =
        hub.kubectl(&format!("patch controlplane {copy} --type merge -p")).arg(r#"{"spec":{"restoreFrom":"a/b/c"}}"#);
    assert!(late.fails().await.contains("only a new control plane"));
    hub.kubectl(&format!("patch controlplane {copy} --type merge -p"))
        .arg(r#"{"spec":{"backup":{"every":"10s"}}}"#)
        .ok()
        .await;
    let newer = [back_up(hub, SHOP).await, back_up(hub, SHOP).await];
    assert!(!s3.has(&format!("{backup}.manifest")).await && !s3.has(&part).await, "keep is 2");
    assert!(s3.read(&format!("{}.manifest", newer[0])).await.is_ok());
    awaited(hub, &format!("controlplane {copy}"), |it| it["status"]["backups"][1]["reason"] == "Scheduled").await;

    // An etcd that comes back empty must not push the good backups out.
    let folder = fleet.state_dir(2).join(restored["status"]["namespace"].as_str().unwrap());
    let etcd = std::fs::read_to_string(folder.join("run/etcd-0.pid")).unwrap().trim().parse().unwrap();
    std::fs::rename(folder.join("data/etcd-0"), folder.join("data/lost")).unwrap();
    kill_process(Pid::from_raw(etcd).unwrap(), Signal::KILL).unwrap();
    let lost = with_reason(hub, copy, "BackedUp", "DataLost").await;
    assert!(lost["status"]["backups"].as_array().unwrap().len() >= 2);
    hub.kubectl("delete project other").ok().await;
}

async fn a_lost_members_project_comes_back(fleet: &Fleet, original: &Original) {
    let (hub, volume) = (&fleet.hub, scratch_dir("volume"));
    for number in [1, 2] {
        set_target(&fleet.member(number), json!({"key": KEY, "url": format!("file://{}", volume.display())})).await;
    }
    hub.apply(object("BootstrapConfig", Some("shop"), "spare", json!({"selector": {}}))).await;
    fleet.member(1).kubectl("create secret generic kept -n shop --from-literal password=hunter2").ok().await;
    back_up(hub, SHOP).await;
    let plane = hub.get(&format!("controlplane {SHOP}")).await.unwrap();
    for name in backups(&plane).iter().map(|it| it["name"].as_str().unwrap()) {
        assert!(volume.join(format!("{name}.manifest")).exists(), "{name} is not in this target");
    }
    let folder = fleet.state_dir(1).join(plane["status"]["namespace"].as_str().unwrap());
    let inside = hosted(&fleet.member(1), "shop", "default").await.http().await;
    let changes = Changes::of(&volume, "shop/default");
    // Once the stream is in the new target, no full backup comes unasked.
    changes.uploaded(&inside).await;
    let good = back_up(hub, SHOP).await;
    let unfinished = volume.join(format!("{}.0", good.replace("/20", "/19")));
    std::fs::write(&unfinished, "a part without a manifest").unwrap();
    let damaged = back_up(hub, SHOP).await;
    assert!(!unfinished.try_exists().unwrap());
    std::fs::remove_file(volume.join(format!("{damaged}.0"))).unwrap();
    note(&inside, "after-the-last-backup").await;
    changes.uploaded(&inside).await;
    let recover =
        |flags: &str| hub.airfield(&format!("recover shop {flags} --kubeconfig")).arg(fleet.member(2).kubeconfig);
    assert!(recover("").fails().await.contains("is on member member-1, which is ready"));

    assert!(has_api_server(&folder));
    fleet.stop("member-1").await;
    awaited(hub, "member member-1", |it| condition(it, "Ready")["status"] != "True").await;
    let preview = recover("--dry-run").output().await;
    let warnings = String::from_utf8_lossy(&preview.stderr);
    assert!(warnings.contains(&format!("warning: backup {damaged} is damaged")), "{warnings}");
    assert!(warnings.contains(&format!("default falls back to the older backup {good}, of v1.34.3")), "{warnings}");
    assert_not_found(&fleet.member(2), "localproject shop").await;
    let expected = format!("project/shop recovered on member-2\ncontrolplane/default restoring from {good}\n");
    assert_eq!(recover("").ok().await, expected);
    // A second run brings back nothing that has been deleted since.
    fleet.member(2).kubectl("delete localbootstrapconfig spare -n shop").ok().await;
    assert_eq!(recover("").ok().await, "project/shop recovered on member-2\n");
    assert_not_found(&fleet.member(2), "localbootstrapconfig spare -n shop").await;

    let owner = hub.as_user("owner", &[]);
    let is_back = |it: &Value| {
        it["metadata"]["labels"]["fleet.airfield.dev/member"] == "member-2"
            && condition(it, "Ready")["status"] == "True"
    };
    let back = awaited(&owner, &format!("controlplane {SHOP}"), is_back).await;
    assert_eq!(
        (&condition(&back, "Bootstrapped")["status"], &back["status"]["bootstrap"]["runs"]),
        (&json!("True"), &json!(0))
    );
    awaited(&owner, "project shop", |it| condition(it, "ControlPlaneReady")["status"] == "True").await;
    let recovered = hosted(&fleet.member(2), "shop", "default").await;
    original.assert_lives_on_in(&recovered).await;
    recovered.get("configmap after-the-last-backup -n default").await.unwrap();
    assert_eq!(fleet.member(2).get("secret kept -n shop").await.unwrap()["data"]["password"], "aHVudGVyMg==");

    fleet.start("member-1").await;
    fleet.start("manager-1").await;
    the_old_copy_stops_and_keeps_its_data(&fleet.member(1), &folder).await;
    let old = awaited(hub, "controlplane default -n shop.member-1", |it| it["spec"]["paused"] == true).await;
    let conflict = old["metadata"]["annotations"]["fleet.airfield.dev/read-only"].as_str().unwrap();
    assert!(conflict.contains("claimed by a project on another member"), "{conflict}");
    awaited(hub, "project shop.member-1", |it| it["spec"]["controlPlane"]["paused"] == true).await;
    assert!(is_back(&hub.get(&format!("controlplane {SHOP}")).await.unwrap()));
}

fn has_api_server(folder: &Path) -> bool {
    processes(folder).values().any(|name| name == "kube-apiserver")
}

async fn the_old_copy_stops_and_keeps_its_data(member: &Cluster, folder: &Path) {
    let is_replaced = |it: &Value| condition(it, "Ready")["reason"] == "Replaced";
    let old = awaited(member, &format!("localcontrolplane {SHOP}"), is_replaced).await;
    assert_eq!(condition(&old, "Ready")["status"], "False");
    let project = member.get("localproject shop").await.unwrap();
    assert!(project["metadata"]["annotations"]["airfield.dev/replaced-by"].as_str().unwrap().contains("member-2"));
    eventually("the old API server to stop", async || {
        ensure!(!has_api_server(folder), "it runs");
        Ok(())
    })
    .await;
    assert!(folder.join("data/etcd-0/etcd/member").is_dir(), "its data is gone");
}
