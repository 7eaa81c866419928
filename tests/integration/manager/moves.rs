//! Moving a project to another member.

use anyhow::ensure;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::backups::{assert_not_found, lean, note, object, with_reason};
use super::s3::{KEY, set_target};
use super::{awaited, condition, gone, hosted};
use crate::harness::{Cluster, Fleet, Process, Watch, airfield, eventually, path_of, scratch_dir};

const IDENTITY: &str = "airfield.dev/identity";
const MOVE: &str = "airfield.dev/move";

const PROJECT: &str = "project shop";
/// The project's own, which runs throughout.
const OWN: &str = "controlplane default -n shop";
/// It has data, and is scaled to zero for the move.
const PARKED: &str = "controlplane parked -n shop";
/// It has data, and sleeps when the move begins.
const DROWSY: &str = "controlplane drowsy -n shop";
/// It has been paused since it was made.
const UNBORN: &str = "controlplane unborn -n shop";
const CONFIG: &str = "bootstrapconfig base -n shop";
/// Another project, in which nothing runs.
const SMALL: &str = "project small";
const OBJECTS: [&str; 5] = [PROJECT, OWN, PARKED, UNBORN, CONFIG];

/// The hub becomes a member here, so the fleet is the test's own.
#[tokio::test]
async fn a_project_moves_with_everything_in_it() {
    let fleet = Fleet::private(2).await;
    let target = json!({"key": KEY, "url": format!("file://{}", scratch_dir("volume").display())});
    let inside = populate(&fleet).await;
    a_move_that_cannot_work_is_refused(&fleet, &target).await;
    a_tenant_can_neither_move_nor_forge_an_identity(&fleet).await;

    let (before, watches) = (read_all(&fleet.hub).await, watch_all(&fleet.hub).await);
    moves_are_cancelled_while_the_destination_is_down(&fleet, &inside, &target).await;
    awaited(&fleet.hub, DROWSY, |it| condition(it, "Ready")["reason"] == "Sleeping").await;
    move_to(&fleet.hub, "shop", "member-2", "").await;
    hosted(&fleet.member(2), "shop", "drowsy").await.get("configmap drowsy -n default").await.unwrap();
    the_data_and_the_old_kubeconfig_work(&fleet, &inside).await;
    the_source_is_cleared(&fleet, &before).await;
    the_objects_are_the_same_to_their_owner(&fleet, &before).await;
    for watch in watches {
        assert_saw_only_modifications(watch).await;
    }
    a_delete_takes_the_first_uid(&fleet, &before).await;
    tokio::join!(the_parked_control_plane_has_its_data(&fleet), the_hubs_namespace_outlasts_moves(&fleet, &target));
}

/// Returns the project's own control plane, by a kubeconfig from before any move.
async fn populate(fleet: &Fleet) -> Cluster {
    let (hub, member) = (&fleet.hub, fleet.member(1));
    let access = json!([{"kind": "User", "name": "owner", "role": "admin"}]);
    let spec = json!({"member": "member-1", "access": access, "controlPlane": lean(json!({"version": "v1.34.3"}))});
    hub.apply(object("Project", None, "shop", spec)).await;
    let parked = lean(json!({"version": "v1.34.3", "serviceType": "ClusterIP"}));
    hub.apply(object("ControlPlane", Some("shop"), "parked", parked)).await;
    hub.apply(object("ControlPlane", Some("shop"), "unborn", json!({"version": "v1.34.3", "paused": true}))).await;
    hub.apply(object("ControlPlane", Some("shop"), "drowsy", lean(json!({"version": "v1.34.3"})))).await;
    let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "seeded"}});
    let config = json!({"selector": {"matchLabels": {"seed": "yes"}}, "manifests": [{"inline": manifest.to_string()}]});
    hub.apply(object("BootstrapConfig", Some("shop"), "base", config)).await;
    hub.apply(object("Project", None, "small", json!({"member": "member-1"}))).await;
    awaited(hub, OWN, |_| true).await;
    hub.kubectl("label").words(OWN).arg("seed=yes").ok().await;
    member.kubectl("create secret generic kept -n shop --from-literal password=hunter2").ok().await;

    awaited(hub, OWN, is_bootstrapped).await;
    let inside = hosted(&member, "shop", "default").await;
    // A second run would bring it back.
    inside.kubectl("delete configmap seeded -n default").ok().await;
    note(&inside.http().await, "before").await;
    with_reason(hub, "parked -n shop", "Ready", "Ready").await;
    note(&hosted(&member, "shop", "parked").await.http().await, "parked").await;
    with_reason(hub, "drowsy -n shop", "Ready", "Ready").await;
    note(&hosted(&member, "shop", "drowsy").await.http().await, "drowsy").await;
    change(hub, DROWSY, json!({"sleep": {"after": "10s"}})).await;
    inside
}

fn is_bootstrapped(plane: &Value) -> bool {
    plane["metadata"]["annotations"]["airfield.dev/bootstrap-configs"] == "shop/base"
        && ["Ready", "Bootstrapped"].iter().all(|type_| condition(plane, type_)["status"] == "True")
}

fn on(member: &str) -> Value {
    json!({"spec": {"member": member}})
}

async fn change(hub: &Cluster, words: &str, spec: Value) {
    hub.http().await.merge(&path_of(words), json!({"spec": spec})).await.ok();
}

/// Waits until the hub refuses the move for `reason`. It is a dry run, since the hub may not have seen the cause yet.
async fn refused(hub: &Cluster, reason: &str) {
    let (http, path) = (hub.http().await, format!("{}dryRun=All", path_of(PROJECT)));
    eventually(&format!("a refusal with {reason:?}"), async || {
        let answer = http.merge(&path, on("member-2")).await;
        ensure!(answer.code == 422 && answer.text.contains(reason), "{} {}", answer.code, answer.text);
        Ok(())
    })
    .await;
}

/// Waits until `airfield move WORDS` would be accepted.
async fn possible(hub: &Cluster, words: &str) {
    eventually("the move to be possible", async || hub.airfield("move --dry-run").words(words).run().await).await;
}

async fn move_to(hub: &Cluster, project: &str, member: &str, flags: &str) {
    let words = format!("{project} --to {member} {flags}");
    possible(hub, &words).await;
    assert_eq!(hub.airfield("move").words(&words).ok().await, format!("project/{project} moved to {member}\n"));
    over(hub, project, "Moved", member).await;
}

/// Waits until a move is over, and has left the project on `member`.
async fn over(hub: &Cluster, project: &str, reason: &str, member: &str) {
    let is_over =
        |it: &Value| it["metadata"]["annotations"][MOVE].is_null() && condition(it, "Moving")["reason"] == reason;
    let project = awaited(hub, &format!("project {project}"), is_over).await;
    assert_eq!(condition(&project, "Moving")["status"], "False");
    assert_eq!([&project["spec"]["member"], &project["metadata"]["labels"]["fleet.airfield.dev/member"]], [member; 2]);
}

async fn a_move_that_cannot_work_is_refused(fleet: &Fleet, target: &Value) {
    let hub = &fleet.hub;
    refused(hub, "target").await;
    hub.http().await.merge(&path_of(PROJECT), on("member-2")).await.refused(422);
    for number in [1, 2] {
        set_target(&fleet.member(number), target.clone()).await;
    }
    possible(hub, "shop --to member-2 --accept-new-address").await;
    refused(hub, "address").await;
    change(hub, PARKED, json!({"serviceType": "Shared", "replicas": 0})).await;
    with_reason(hub, "parked -n shop", "Ready", "ScaledToZero").await;

    hub.airfield("member cordon member-2").ok().await;
    refused(hub, "cordoned").await;
    hub.airfield("member uncordon member-2").ok().await;
    change(hub, PARKED, json!({"paused": true})).await;
    refused(hub, "paused").await;
    change(hub, PARKED, json!({"paused": false})).await;
    possible(hub, "shop --to member-2").await;

    let stored = fleet.member(1).get("localproject shop").await.unwrap();
    assert!(stored["spec"]["member"] == "member-1" && stored["metadata"]["annotations"][MOVE].is_null(), "{stored}");
    assert_not_found(&fleet.member(2), "localproject shop").await;
}

async fn a_tenant_can_neither_move_nor_forge_an_identity(fleet: &Fleet) {
    let (owner, member) = (fleet.hub.as_user("owner", &[]).http().await, fleet.member(1).http().await);
    assert!(owner.merge(&path_of(PROJECT), on("member-2")).await.refused(403).contains("move"));
    let forged = json!({"uid": "00000000-0000-0000-0000-000000000001", "created": "2020-01-01T00:00:00Z"}).to_string();
    for words in [PROJECT, UNBORN, CONFIG] {
        // It may be refused or dropped.
        let answer = owner.merge(&path_of(words), json!({"metadata": {"annotations": {IDENTITY: forged}}})).await;
        assert!(answer.code < 500, "{words}: {}", answer.text);
        let stored = member.get(&path_of(&format!("local{words}"))).await.ok();
        assert!(stored["metadata"]["annotations"][IDENTITY].is_null(), "{stored}");
    }
}

/// [`OBJECTS`], each with its words.
async fn read_all(hub: &Cluster) -> Vec<(&'static str, Value)> {
    let (http, mut all) = (hub.http().await, Vec::new());
    for words in OBJECTS {
        all.push((words, http.get(&path_of(words)).await.ok()));
    }
    all
}

async fn watch_all(hub: &Cluster) -> Vec<Watch> {
    let (http, mut watches) = (hub.http().await, Vec::new());
    for path in ["projects", "controlplanes -n shop", "bootstrapconfigs -n shop"].map(path_of) {
        let list = http.get(&path).await.ok();
        let version = list["metadata"]["resourceVersion"].as_str().unwrap();
        watches.push(http.watch(&format!("{path}resourceVersion={version}")).await);
    }
    watches
}

async fn moves_are_cancelled_while_the_destination_is_down(fleet: &Fleet, inside: &Cluster, target: &Value) {
    let (hub, http, source) = (&fleet.hub, fleet.hub.http().await, fleet.member(1));
    let says = |words: &'static str| move |it: &Value| condition(it, "Moving")["message"].to_string().contains(words);
    // Its Lease lasts for some seconds more, so the member still counts as ready.
    fleet.signal("manager-2", Signal::KILL);
    for project in [PROJECT, SMALL] {
        http.merge(&path_of(project), on("member-2")).await.ok();
    }
    let moving = awaited(hub, PROJECT, |it| condition(it, "Moving")["reason"] == "Copying").await;
    assert!(moving["metadata"]["annotations"][MOVE].is_string());
    for words in [PROJECT, OWN, CONFIG] {
        http.merge(&path_of(words), json!({"metadata": {"labels": {"during": "move"}}})).await.refused(409);
    }
    http.delete(&path_of(UNBORN)).await.refused(409);
    note(&inside.http().await, "during").await;
    awaited(hub, SMALL, says("copies the data")).await;
    source.kubectl("create secret generic late -n small").ok().await;

    set_target(&source, json!({"key": KEY, "url": format!("file://{}", scratch_dir("other").display())})).await;
    let mut cancel = hub.airfield("move shop --cancel").spawn();
    awaited(hub, PROJECT, |it| it["spec"]["member"] == "member-1" && says("no longer has the backup target")(it)).await;
    set_target(&source, target.clone()).await;
    fleet.start("manager-2").await;
    awaited(hub, SMALL, says("changed while it was being copied")).await;
    over(hub, "small", "MoveCancelled", "member-1").await;
    over(hub, "shop", "MoveCancelled", "member-1").await;
    assert!(cancel.wait().await.success(), "{}", cancel.log());
    gone(&fleet.member(2), "localproject shop").await;
    awaited(hub, OWN, is_bootstrapped).await;
    note(&inside.http().await, "cancelled").await;
}

async fn the_data_and_the_old_kubeconfig_work(fleet: &Fleet, inside: &Cluster) {
    awaited(&fleet.hub, OWN, is_bootstrapped).await;
    let (old, new) = (inside.http().await, hosted(&fleet.member(2), "shop", "default").await.http().await);
    note(&old, "forwarded").await;
    for name in ["before", "during", "cancelled", "forwarded"] {
        new.get(&path_of(&format!("configmap {name}"))).await.ok();
    }
    new.get(&path_of("configmap seeded")).await.refused(404);
    assert_eq!(fleet.member(2).get("secret kept -n shop").await.unwrap()["data"]["password"], "aHVudGVyMg==");
}

async fn the_source_is_cleared(fleet: &Fleet, before: &[(&str, Value)]) {
    let source = fleet.member(1);
    gone(&source, "localproject shop").await;
    gone(&source, "namespace shop").await;
    for (_, plane) in before.iter().filter(|(words, _)| [OWN, PARKED].contains(words)) {
        gone(&source, &format!("namespace {}", plane["status"]["namespace"].as_str().unwrap())).await;
    }
}

/// Leaves the label `after` on each.
async fn the_objects_are_the_same_to_their_owner(fleet: &Fleet, before: &[(&str, Value)]) {
    let owner = fleet.hub.as_user("owner", &[]).http().await;
    let identity = |it: &Value| json!([it["metadata"]["uid"], it["metadata"]["creationTimestamp"]]);
    for (words, first) in before {
        let path = path_of(words);
        let now = owner.get(&path).await.ok();
        assert_eq!(identity(&now), identity(first), "{words}");
        assert_eq!(now["metadata"]["labels"]["fleet.airfield.dev/member"], "member-2", "{words}");

        let patch = json!({"metadata": {"uid": first["metadata"]["uid"], "labels": {"after": "patch"}}});
        assert_eq!(identity(&owner.merge(&path, patch).await.ok()), identity(first), "{words}");
        // A new status may come between the read and the write.
        let replaced = eventually("a replace", async || {
            let mut read = owner.fetch(&path).await?;
            read["metadata"]["labels"]["after"] = "replace".into();
            let answer = owner.send("PUT", &path, Some(&read)).await;
            ensure!(answer.code != 409, answer.text);
            Ok(answer.ok())
        })
        .await;
        assert_eq!(identity(&replaced), identity(first), "{words}");
    }
}

async fn assert_saw_only_modifications(mut watch: Watch) {
    for event in watch.through(|event| event["object"]["metadata"]["labels"]["after"].is_string()).await {
        assert_eq!(event["type"], "MODIFIED", "{event}");
    }
}

async fn a_delete_takes_the_first_uid(fleet: &Fleet, before: &[(&str, Value)]) {
    let (owner, path) = (fleet.hub.as_user("owner", &[]).http().await, path_of(UNBORN));
    let (_, first) = before.iter().find(|(words, _)| *words == UNBORN).unwrap();
    let only = |uid: &Value| json!({"preconditions": {"uid": uid}});
    owner.send("DELETE", &path, Some(&only(&json!("00000000-0000-0000-0000-000000000001")))).await.refused(409);
    owner.send("DELETE", &path, Some(&only(&first["metadata"]["uid"]))).await.ok();
    gone(&fleet.hub, UNBORN).await;
}

async fn the_parked_control_plane_has_its_data(fleet: &Fleet) {
    with_reason(&fleet.hub, "parked -n shop", "Ready", "ScaledToZero").await;
    change(&fleet.hub, PARKED, json!({"replicas": 1})).await;
    with_reason(&fleet.hub, "parked -n shop", "Ready", "Ready").await;
    hosted(&fleet.member(2), "shop", "parked").await.http().await.get(&path_of("configmap parked")).await.ok();
}

/// Makes the hub the member `member-0`, and returns its manager.
async fn add_the_hub(fleet: &Fleet, target: &Value) -> Process {
    let hub = &fleet.hub;
    hub.install_member().await;
    set_target(hub, target.clone()).await;
    let manager = airfield("manager --runtime processes --listen 127.0.0.1:0")
        .arg("--kubeconfig")
        .arg(hub.as_service_account("airfield-system", "airfield-manager").await.kubeconfig)
        .arg("--state-dir")
        .arg(fleet.state_dir(0))
        .spawn();
    let data = json!({"kubeconfig": hub.as_service_account("airfield-system", "airfield-hub").await.kubeconfig_text()});
    let labels = json!({"fleet.airfield.dev/kubeconfig": "true"});
    let metadata = json!({"name": "member-0", "namespace": "airfield-system", "labels": labels});
    hub.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})).await;
    awaited(hub, "member member-0", |it| condition(it, "Ready")["status"] == "True").await;
    manager
}

/// On the hub, a project's namespace is also its claim, and holds what its users put on the hub.
async fn the_hubs_namespace_outlasts_moves(fleet: &Fleet, target: &Value) {
    let (hub, _manager) = (&fleet.hub, add_the_hub(fleet, target).await);
    hub.apply(object("ControlPlane", Some("small"), "unborn", json!({"version": "v1.34.3", "paused": true}))).await;
    hub.kubectl("create configmap on-the-hub -n small").ok().await;
    let http = hub.http().await;
    let lasting = async || {
        let mut uids = Vec::new();
        for words in ["namespace small", "configmap on-the-hub -n small", "controlplane unborn -n small"] {
            let mut found = http.get(&path_of(words)).await.ok();
            assert!(found["metadata"]["deletionTimestamp"].is_null(), "{found}");
            uids.push(found["metadata"]["uid"].take());
        }
        uids
    };
    let before = lasting().await;

    // The hub has no gateway.
    hub.kubectl("create secret generic late -n small --from-literal other=data").ok().await;
    possible(hub, "small --to member-0 --accept-new-address").await;
    let refusal = hub.airfield("move small --to member-0 --accept-new-address").fails().await;
    assert!(refusal.contains("the destination has another Secret late"), "{refusal}");
    hub.kubectl("delete secret late -n small").ok().await;
    move_to(hub, "small", "member-0", "--accept-new-address").await;
    gone(&fleet.member(1), "localproject small").await;
    assert_eq!(lasting().await, before);

    possible(hub, "small --to member-2 --accept-new-address").await;
    let drained = hub.airfield("member drain member-0 --to member-2 --accept-new-address").ok().await;
    assert_eq!(drained, "member/member-0 cordoned\nproject/small moved to member-2\n");
    over(hub, "small", "Moved", "member-2").await;
    gone(hub, "localproject small").await;
    gone(hub, "localcontrolplanes -n small").await;
    assert_eq!(lasting().await, before);
}
