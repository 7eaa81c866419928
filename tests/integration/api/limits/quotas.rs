//! What one project may store and write.

use serde_json::Value;

use super::*;
use crate::harness::{Http, Response, unique};

fn configs(project: &str) -> String {
    format!("{FLEET}/namespaces/{project}/bootstrapconfigs")
}

fn config(name: &str, bytes: usize) -> Value {
    let spec =
        json!({"selector": {"matchLabels": {"matches": "nothing"}}, "manifests": [{"inline": "#".repeat(bytes)}]});
    json!({"apiVersion": &FLEET[6..], "kind": "BootstrapConfig", "metadata": {"name": name}, "spec": spec})
}

fn padding(bytes: usize) -> Value {
    json!({"metadata": {"annotations": {"padding": "x".repeat(bytes)}}})
}

#[track_caller]
fn assert_over_quota(response: Response, code: u16, cause: &str) {
    let message = response.refused(code);
    assert!(message.contains("exceeded quota") && message.contains(cause), "{message}");
}

/// Patches a label, which keeps the object's size, until that is refused.
async fn churn(hub: &Http, path: &str) -> Response {
    for round in 100..160 {
        let response = hub.merge(path, labels(json!({"round": round.to_string()}))).await;
        if response.code != 200 {
            return response;
        }
    }
    panic!("60 patches of {path} were all accepted")
}

#[tokio::test]
async fn by_default_small_patches_to_a_large_object_are_slowed_down() {
    let fleet = Fleet::exclusive().await;
    let hub = fleet.hub.http().await;
    let [busy, quiet] = [new_project(&hub, 1).await, new_project(&hub, 1).await];
    hub.post(&configs(&busy), &config("large", MIB)).await.ok();
    let path = format!("{}/large", configs(&busy));
    let refused = churn(&hub, &path).await;
    assert!(refused.header("retry-after").parse::<u32>().unwrap() >= 1);
    assert_over_quota(refused, 429, "262144 bytes a second");
    hub.post(&configs(&quiet), &config("small", 10)).await.ok();
    hub.merge(&path, labels(json!({"round": null}))).await.ok();
    hub.delete(&path).await.ok();
}

#[tokio::test]
async fn an_object_too_large_for_etcd_gets_413() {
    let fleet = Fleet::shared().await;
    let hub = fleet.hub.http().await;
    let path = configs(&new_project(&hub, 1).await);
    hub.post(&path, &config("small", 10)).await.ok();
    // Beyond what etcd takes, and beyond what its client sends.
    for bytes in [7 * MIB / 4, 5 * MIB / 2] {
        assert!(hub.post(&path, &config("large", bytes)).await.refused(413).contains("etcd"));
        assert!(hub.merge(&format!("{path}/small"), config("small", bytes)).await.refused(413).contains("etcd"));
    }
}

#[tokio::test]
async fn quotas_hold_for_every_way_to_write_and_let_a_project_shrink() {
    let fleet = Fleet::exclusive().await;
    let hub = fleet.hub.http().await;
    let [few, small, slow] = ["few", "small", "slow"].map(unique);
    let quotas = json!({
        "default": {"objects": 6},
        "projects": {&small: {"storedBytes": 100_000}, &slow: {"bytesPerSecond": 1000}},
    });
    fleet.configure("server", &json!({"quotas": quotas}).to_string()).await;
    for name in [&few, &small, &slow] {
        hub.post(PROJECTS, &project(name, json!({"member": "member-1"}))).await.ok();
    }
    concurrent_creates_stop_at_the_bound(&hub, &few).await;
    stored_bytes_are_bounded(&fleet, &small).await;
    written_bytes_are_bounded(&hub, &slow).await;
}

async fn concurrent_creates_stop_at_the_bound(hub: &Http, home: &str) {
    let path = configs(home);
    let create = async |n: usize| hub.post(&path, &config(&format!("c{n}"), 10)).await;
    let (made, refused): (Vec<_>, Vec<_>) =
        join_all((0..30).map(create)).await.into_iter().partition(|it| it.code == 201);
    // The Project is the sixth.
    assert_eq!(made.len(), 5);
    refused.into_iter().for_each(|response| assert_over_quota(response, 403, "6 objects"));
    let (applying, applied) = (hub.header("content-type", APPLY_PATCH), format!("{path}/new?fieldManager=test"));
    assert_over_quota(applying.send("PATCH", &applied, Some(&config("new", 10))).await, 403, "6 objects");
    assert_over_quota(hub.post(&format!("{path}?dryRun=All"), &config("new", 10)).await, 403, "6 objects");

    let existing = format!("{path}/{}", name(&made[0].json));
    hub.merge(&existing, padding(1000)).await.ok();
    hub.delete(&existing).await.ok();
    until_gone(hub, &existing).await;
    create(99).await.ok();
}

async fn stored_bytes_are_bounded(fleet: &Fleet, home: &str) {
    let hub = fleet.hub.http().await;
    let protected = merged(padding(40_000), json!({"spec": {"deletionProtection": true}}));
    new_plane(&hub, home, "one", protected).await;
    let (path, large) = (format!("{}/one", planes(home)), "x".repeat(120_000));
    let add = json!([{"op": "add", "path": "/metadata/annotations/more", "value": large}]);
    for (method, path, content_type, body) in [
        ("POST", configs(home), "application/json", config("large", 70_000)),
        // The member stores each of these characters as six bytes.
        ("PATCH", path.clone(), MERGE_PATCH, json!({"metadata": {"annotations": {"more": "<".repeat(12_000)}}})),
        ("PATCH", path.clone(), "application/json-patch+json", add),
        (
            "PATCH",
            format!("{path}?fieldManager=test&force=true"),
            APPLY_PATCH,
            merged(plane(home, "one"), padding(120_000)),
        ),
        ("PATCH", format!("{path}/status"), MERGE_PATCH, json!({"status": {"selector": large}})),
        ("PATCH", format!("{PROJECTS}/{home}"), MERGE_PATCH, padding(70_000)),
    ] {
        let response = hub.header("content-type", content_type).send(method, &path, Some(&body)).await;
        assert_over_quota(response, 403, "may store 100000");
    }
    let replaced = merged(hub.get(&path).await.ok(), padding(120_000));
    assert_over_quota(hub.send("PUT", &path, Some(&replaced)).await, 403, "may store 100000");
    hub.merge(&path, padding(80_000)).await.ok();

    // What is written straight to the member counts too, and can leave a project far over its quota.
    fleet.member(1).http().await.merge(&format!("{}/one", local_planes(home)), padding(200_000)).await.ok();
    until(&hub, &path, |plane| text(&plane["metadata"]["annotations"]["padding"]).len() == 200_000).await;
    assert_over_quota(hub.merge(&path, padding(200_001)).await, 403, "may store 100000");
    hub.merge(&format!("{path}?fieldManager=second"), padding(199_999)).await.ok();
    hub.merge(&format!("{path}/scale"), json!({"spec": {"replicas": 0}})).await.ok();
    hub.merge(&format!("{path}?fieldManager=third"), json!({"spec": {"deletionProtection": false}})).await.ok();
    hub.delete(&path).await.ok();
}

async fn written_bytes_are_bounded(hub: &Http, home: &str) {
    // This is minutes ahead of the rate.
    new_plane(hub, home, "one", merged(padding(250_000), json!({"metadata": {"finalizers": ["example.com/a"]}}))).await;
    let path = format!("{}/one", planes(home));
    for (path, patch) in [
        (path.clone(), labels(json!({"a": "b"}))),
        (format!("{path}/scale"), json!({"spec": {"replicas": 2}})),
        (format!("{path}/status"), json!({"status": {"selector": "a=b"}})),
        (format!("{PROJECTS}/{home}"), labels(json!({"a": "b"}))),
    ] {
        assert_over_quota(hub.merge(&path, patch).await, 429, "1000 bytes a second");
    }
    hub.delete(&path).await.ok();
    hub.merge(&path, json!({"metadata": {"finalizers": null}})).await.ok();
    until_gone(hub, &path).await;
}

#[tokio::test]
async fn one_projects_churn_leaves_the_history_of_another() {
    let fleet = Fleet::exclusive().await;
    let (hub, member) = (fleet.hub.http().await, fleet.member(1).http().await);
    let [busy, quiet] = [new_project(&hub, 1).await, new_project(&hub, 2).await];
    for name in ["a", "b"] {
        hub.post(&configs(&quiet), &config(name, 10)).await.ok();
    }
    let page = hub.get(&format!("{}?limit=1", configs(&quiet))).await.ok();
    hub.delete(&format!("{}/b", configs(&quiet))).await.ok();

    // Straight to the member, where no quota slows it down.
    hub.post(&configs(&busy), &config("large", 1_400_000)).await.ok();
    let (path, on_member) =
        (format!("{}/large", configs(&busy)), format!("/apis/core.airfield.dev/v1alpha1/namespaces/{busy}"));
    for round in 1..=38 {
        let patch = labels(json!({"round": round.to_string()}));
        member.header("accept", METADATA).merge(&format!("{on_member}/localbootstrapconfigs/large"), patch).await.ok();
    }
    until(&hub.header("accept", METADATA), &path, |config| config["metadata"]["labels"]["round"] == "38").await;

    let resume = async |project| hub.watch(&format!("{}?resourceVersion={}", configs(project), version(&page))).await;
    assert_eq!(resume(&busy).await.failure().await, 410);
    let events = resume(&quiet).await.through(|event| event["type"] == "DELETED").await;
    assert_eq!(name(&events.last().unwrap()["object"]), "b");
    let rest = hub.get(&format!("{}?continue={}", configs(&quiet), text(&page["metadata"]["continue"]))).await.ok();
    assert_eq!(names(&rest), ["b"]);
    hub.delete(&path).await.ok();
}
