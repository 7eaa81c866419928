//! A project owns the fields of its control plane that it names, and no others.

use serde_json::{Value, json};

use super::objects::*;
use crate::harness::{Fleet, Http, eventually};

fn own(fields: Value) -> Value {
    json!({"spec": {"controlPlane": merged(json!({"version": "v1.34.3", "paused": true}), fields)}})
}

fn safe() -> Value {
    json!({"spec": {"deletionProtection": true, "deletionPolicy": "Retain"}})
}

/// Changes the project's `replicas`, and returns the control plane once the manager has passed that on.
async fn after_next_apply(hub: &Http, home: &str, replicas: i32) -> Value {
    hub.merge(&format!("{PROJECTS}/{home}"), own(json!({"replicas": replicas}))).await.ok();
    until(hub, &format!("{}/default", planes(home)), |plane| plane["spec"]["replicas"] == replicas).await
}

#[track_caller]
fn assert_safe(plane: Value) {
    assert_eq!(merged(plane.clone(), safe())["spec"], plane["spec"]);
}

#[tokio::test]
async fn what_the_project_does_not_name_stays_as_it_was_written() {
    let fleet = Fleet::shared().await;
    let hub = fleet.hub.http().await;
    let (made, adopted) = tokio::join!(new_project(&hub, 1), new_project(&hub, 2));
    after_next_apply(&hub, &made, 2).await;
    hub.merge(&format!("{}/default", planes(&made)), safe()).await.ok();
    new_plane(&hub, &adopted, "default", safe()).await;
    let other_range = own(json!({"network": {"serviceCIDR": "10.0.0.0/16"}}));
    let why = hub.merge(&format!("{PROJECTS}/{adopted}"), other_range).await.refused(422);
    assert!(why.contains("spec.controlPlane") && why.contains("serviceCIDR"), "{why}");
    for home in [&made, &adopted] {
        assert_safe(after_next_apply(&hub, home, 3).await);
        assert!(hub.delete(&format!("{PROJECTS}/{home}")).await.refused(403).contains("deletionProtection"));
    }
}

#[tokio::test]
async fn what_the_project_names_is_written_only_there() {
    let fleet = Fleet::shared().await;
    let (hub, member) = (fleet.hub.http().await, fleet.member(1).http().await);
    let home = new_project(&hub, 1).await;
    let (project, path) = (format!("{PROJECTS}/{home}"), format!("{}/default", planes(&home)));
    let backing = format!("{}/default", local_planes(&home));
    hub.merge(&project, own(merged(safe()["spec"].take(), json!({"replicas": 2})))).await.ok();
    let read = until(&hub, &path, |plane| condition(plane, "Paused")["status"] == "True").await;

    let (more, scale) = (json!({"spec": {"replicas": 3}}), format!("{path}/scale"));
    let typed = |media: &str| hub.header("content-type", media);
    let applied = merged(plane(&home, "default"), more.clone());
    let removal = json!([{"op": "remove", "path": "/spec/replicas"}]);
    for refused in [
        hub.merge(&path, more.clone()).await,
        hub.merge(&scale, more.clone()).await,
        hub.send("PUT", &scale, Some(&merged(hub.get(&scale).await.ok(), json!({"spec": {"replicas": null}})))).await,
        hub.send("PUT", &path, Some(&merged(read, more.clone()))).await,
        typed(APPLY_PATCH).send("PATCH", &format!("{path}?fieldManager=a&force=true"), Some(&applied)).await,
        typed("application/json-patch+json").send("PATCH", &path, Some(&removal)).await,
    ] {
        let why = refused.refused(403);
        assert!(why.contains("spec.controlPlane.replicas"), "{why}");
    }
    assert!(member.merge(&backing, more.clone()).await.refused(403).contains("spec.controlPlane"));
    member.merge(&backing, json!({"spec": {"replicas": 2, "addons": {"coreDNS": true}}})).await.ok();
    let other_range = own(json!({"network": {"serviceCIDR": "10.0.0.0/16"}}));
    assert!(hub.merge(&project, other_range).await.refused(422).contains("immutable"));

    // What guards the data is not reset when the project stops naming it.
    let unnamed = json!({"spec": {"controlPlane": {"deletionProtection": null, "deletionPolicy": null}}});
    hub.merge(&project, unnamed).await.ok();
    assert_safe(after_next_apply(&hub, &home, 5).await);

    // Without spec.controlPlane every field is the user's, and keeps its value when the project names others.
    hub.merge(&project, json!({"spec": {"controlPlane": null}})).await.ok();
    eventually("the project to give up its fields", async || {
        let response = member.merge(&backing, more.clone()).await;
        anyhow::ensure!(response.code == 200, response.text);
        Ok(())
    })
    .await;
    assert_safe(after_next_apply(&hub, &home, 4).await);
}
