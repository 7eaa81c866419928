//! What writes do on the member: a project's deletion, protection, and what never crosses over.

use serde_json::{Value, json};

use super::objects::*;
use crate::harness::{Fleet, eventually, unique};

#[tokio::test]
async fn deleting_a_project_empties_it_and_then_frees_its_name() {
    let fleet = Fleet::shared().await;
    let (hub, member) = (fleet.hub.http().await, fleet.member(1).http().await);
    let home = new_project(&hub, 1).await;
    let [path, namespace] = [format!("{PROJECTS}/{home}"), format!("{NAMESPACES}/{home}")];
    new_plane(&hub, &home, "quick", json!({})).await;
    new_plane(&hub, &home, "slow", json!({"metadata": {"finalizers": ["example.com/hold"]}})).await;

    hub.delete(&path).await.ok();
    assert!(hub.post(&planes(&home), &plane(&home, "late")).await.refused(403).contains("being terminated"));
    let only_held =
        |list: &Value| names(list) == ["slow"] && each(&list["items"][0]["metadata"]["finalizers"]).len() == 1;
    until(&hub, &planes(&home), only_held).await;
    hub.post(PROJECTS, &project(&home, json!({}))).await.refused(409);
    assert_eq!(member.get(&namespace).await.ok()["status"]["phase"], "Active");

    hub.merge(&format!("{}/slow", planes(&home)), json!({"metadata": {"finalizers": null}})).await.ok();
    until_gone(&hub, &path).await;
    until_gone(&member, &namespace).await;
    until_gone(&hub, &namespace).await;
    hub.post(&planes(&home), &plane(&home, "late")).await.refused(404);
    hub.post(PROJECTS, &project(&home, json!({"member": "member-2"}))).await.ok();
    assert_eq!(new_plane(&hub, &home, "quick", json!({})).await["metadata"]["labels"][MEMBER_LABEL], "member-2");
}

#[tokio::test]
async fn a_protected_control_plane_saves_itself_and_its_project() {
    let fleet = Fleet::shared().await;
    let (hub, member) = (fleet.hub.http().await, fleet.member(2).http().await);
    let home = new_project(&hub, 2).await;
    let [project, guarded] = [format!("{PROJECTS}/{home}"), format!("{}/guarded", planes(&home))];
    let protect = |on: bool| json!({"spec": {"deletionProtection": on}});
    hub.post(&planes(&home), &merged(plane(&home, "guarded"), protect(true))).await.ok();

    // At once, before the manager can have counted it.
    for path in [&project, &guarded, &planes(&home), &format!("{PROJECTS}?fieldSelector=metadata.name={home}")] {
        let why = hub.delete(path).await.refused(403);
        assert!(why.contains("deletionProtection") && !why.to_lowercase().contains("local"), "{why}");
    }
    until(&hub, &project, |project| project["status"]["protectedControlPlanes"] == 1).await;
    member.delete(&format!("{LOCAL_PROJECTS}/{home}")).await.refused(403);
    member.delete(&format!("{}/guarded", local_planes(&home))).await.refused(403);

    hub.merge(&guarded, protect(false)).await.ok();
    until(&hub, &project, |project| project["status"]["protectedControlPlanes"] != 1).await;
    hub.delete(&project).await.ok();
    until_gone(&hub, &guarded).await;
}

#[tokio::test]
async fn what_the_view_adds_is_never_stored() {
    let fleet = Fleet::shared().await;
    let (hub, member) = (fleet.hub.http().await, fleet.member(1).http().await);
    // One applied on the member has no spec.member of its own.
    let home = unique("roundtrip");
    member.post(LOCAL_PROJECTS, &local(project(&home, json!({})))).await.ok();
    until(&hub, &format!("{PROJECTS}/{home}"), is_ready).await;
    new_plane(&hub, &home, "one", json!({})).await;
    let settled = |it: &Value| it["status"]["controlPlanes"] == 1 && !annotation(it, "claim").is_empty();
    until(&hub, &format!("{PROJECTS}/{home}"), settled).await;

    for (path, backing) in [
        (format!("{PROJECTS}/{home}"), format!("{LOCAL_PROJECTS}/{home}")),
        (format!("{}/one", planes(&home)), format!("{}/one", local_planes(&home))),
    ] {
        let (read, stored) = (hub.get(&path).await.ok(), member.get(&backing).await.ok());
        assert_eq!(read["metadata"]["labels"][MEMBER_LABEL], "member-1");
        assert_eq!(hub.send("PUT", &path, Some(&read)).await.ok(), read);
        assert_eq!(hub.merge(&path, read.clone()).await.ok(), read);
        assert_eq!(member.get(&backing).await.ok(), stored);

        let manifest = merged(read, json!({"metadata": {"managedFields": null, "resourceVersion": null}}));
        for manager in ["one", "another"] {
            let applying = hub.header("content-type", APPLY_PATCH);
            applying.send("PATCH", &format!("{path}?fieldManager={manager}"), Some(&manifest)).await.ok();
        }
        let applied = member.get(&backing).await;
        assert!(!applied.text.contains(MEMBER_LABEL) && applied.json["spec"] == stored["spec"], "{}", applied.text);
    }
}

#[tokio::test]
async fn what_airfield_records_in_a_project_gets_in_no_writers_way() {
    let fleet = Fleet::shared().await;
    let (hub, home) = (fleet.hub.http().await, unique("recorded"));
    let path = format!("{PROJECTS}/{home}");
    let apply = async |manager: &str, changes: Value| {
        let (url, file) = (format!("{path}?fieldManager={manager}"), merged(project(&home, json!({})), changes));
        hub.header("content-type", APPLY_PATCH).send("PATCH", &url, Some(&file)).await.ok()
    };
    let member = apply("owner", json!({"spec": {"displayName": "One"}})).await["spec"]["member"].take();
    apply("labeller", labels(json!({"team": "a"}))).await;
    let declined =
        json!({"metadata": {"annotations": {"fleet.airfield.dev/creator": ""}}, "spec": {"displayName": "One"}});
    assert_eq!(annotation(&apply("owner", declined).await, "creator"), "");
    assert_eq!(hub.merge(&path, json!({"spec": null})).await.ok()["spec"], json!({"member": member}));
}

#[tokio::test]
async fn of_the_hubs_controllers_only_the_autoscaler_writes() {
    let fleet = Fleet::shared().await;
    let hub = fleet.hub.http().await;
    let home = new_project(&hub, 1).await;
    new_plane(&hub, &home, "one", json!({})).await;
    let (controller, path) = (hub.header("user-agent", "kube-controller-manager/v1.34.3"), planes(&home) + "/one");
    let more = json!({"spec": {"replicas": 2}});
    controller.merge(&path, more.clone()).await.refused(403);
    assert_eq!(controller.merge(&format!("{path}/scale"), more).await.ok()["spec"]["replicas"], 2);
}

#[tokio::test]
async fn owner_references_do_not_cross() {
    let fleet = Fleet::shared().await;
    let (hub, member) = (fleet.hub.http().await, fleet.member(1).http().await);
    let home = new_project(&hub, 1).await;
    let owner =
        member.post(&format!("{NAMESPACES}/{home}/configmaps"), &json!({"metadata": {"name": "owner"}})).await.ok();
    let references = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid(&owner)}]);
    let owned = json!({"metadata": {"ownerReferences": references}});
    let why = hub.post(&planes(&home), &merged(plane(&home, "one"), owned.clone())).await.refused(422);
    assert!(why.contains("metadata.ownerReferences"), "{why}");

    member.post(&local_planes(&home), &local(merged(plane(&home, "one"), owned.clone()))).await.ok();
    let path = format!("{}/one", planes(&home));
    let read = until(&hub, &path, |plane| condition(plane, "Paused")["status"] == "True").await;
    assert!(read["metadata"]["ownerReferences"].is_null(), "{read}");
    hub.merge(&path, owned).await.refused(422);
    let adding = json!([{"op": "add", "path": "/metadata/ownerReferences", "value": references}]);
    hub.header("content-type", "application/json-patch+json").send("PATCH", &path, Some(&adding)).await.refused(422);
    hub.send("PUT", &path, Some(&merged(read, labels(json!({"a": "b"}))))).await.ok();
    let stored = member.get(&format!("{}/one", local_planes(&home))).await.ok();
    assert_eq!(stored["metadata"]["ownerReferences"], references);
}

#[tokio::test]
async fn a_member_of_another_version_loses_no_field() {
    let fleet = Fleet::exclusive().await;
    let (hub, member) = (fleet.hub.http().await, fleet.member(2).http().await);
    let home = new_project(&hub, 2).await;
    let crd = format!("{CRDS}/localcontrolplanes.core.airfield.dev");
    let fields = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";
    let skew = json!([
        {"op": "remove", "path": format!("{fields}/deletionPolicy")},
        {"op": "add", "path": format!("{fields}/fromTheFuture"), "value": {"type": "string"}},
    ]);
    member.header("content-type", "application/json-patch+json").send("PATCH", &crd, Some(&skew)).await.ok();

    let strictly = format!("{}?fieldValidation=Strict", planes(&home));
    let newer = merged(plane(&home, "newer"), json!({"spec": {"fromTheFuture": "kept"}}));
    eventually("the member's new schema", async || {
        let response = hub.post(&strictly, &newer).await;
        anyhow::ensure!(response.code == 201, response.text);
        Ok(())
    })
    .await;
    let path = format!("{}/newer", planes(&home));
    // For a few seconds, the member's open watches still prune by the old schema.
    let whole = |plane: &Value| plane["spec"]["fromTheFuture"] == "kept" && plane["status"]["conditions"].is_array();
    let read = until(&hub, &path, whole).await;
    assert_eq!(hub.send("PUT", &path, Some(&read)).await.ok()["spec"]["fromTheFuture"], "kept");

    let older = merged(plane(&home, "older"), json!({"spec": {"deletionPolicy": "Retain"}}));
    let why = hub.post(&strictly, &older).await.refused(400);
    assert!(why.contains(r#"unknown field "spec.deletionPolicy""#) && !why.contains("Local"), "{why}");
    assert!(hub.post(&planes(&home), &older).await.header("warning").contains("spec.deletionPolicy"));
}

#[tokio::test]
async fn a_deleted_name_can_be_taken_while_its_namespace_on_the_hub_changes() {
    let fleet = Fleet::shared().await;
    let hub = fleet.hub.http().await;
    let home = new_project(&hub, 1).await;
    let [path, namespace] = [format!("{PROJECTS}/{home}"), format!("{NAMESPACES}/{home}")];
    let hold = json!([{"op": "add", "path": "/metadata/finalizers/-", "value": "example.com/hold"}]);
    hub.header("content-type", "application/json-patch+json").send("PATCH", &path, Some(&hold)).await.ok();
    hub.delete(&path).await.ok();
    until(&hub, &path, |project| each(&project["metadata"]["finalizers"]).len() == 1).await;

    let relabel = async {
        for step in 0..200 {
            hub.merge(&namespace, labels(json!({"step": step.to_string()}))).await;
        }
    };
    let recreate = async {
        hub.merge(&path, json!({"metadata": {"finalizers": null}})).await.ok();
        until_gone(&hub, &path).await;
        hub.post(PROJECTS, &project(&home, json!({"member": "member-1"}))).await
    };
    let ((), created) = tokio::join!(relabel, recreate);
    assert_eq!(created.code, 201, "{created:?}");
}

#[tokio::test]
async fn an_orphaning_delete_is_refused_and_deletes_nothing() {
    let fleet = Fleet::shared().await;
    let (hub, member) = (fleet.hub.http().await, fleet.member(1).http().await);
    let home = new_project(&hub, 1).await;
    new_plane(&hub, &home, "one", json!({})).await;
    new_plane(&hub, &home, "marked", json!({"metadata": {"finalizers": ["orphan"]}})).await;
    let (project, local_project) = (format!("{PROJECTS}/{home}"), format!("{LOCAL_PROJECTS}/{home}"));
    for (server, project, planes) in [(&hub, &project, planes(&home)), (&member, &local_project, local_planes(&home))] {
        for path in [project, &format!("{planes}/one")] {
            for options in [json!({"propagationPolicy": "Orphan"}), json!({"orphanDependents": true})] {
                let why = server.send("DELETE", path, Some(&options)).await.refused(403);
                assert!(why.contains("Orphan") && why.contains("spec.deletionPolicy"), "{why}");
            }
        }
        server.delete(&format!("{planes}?propagationPolicy=Orphan")).await.refused(403);
        server.delete(&format!("{planes}/marked")).await.refused(403);
    }
    let why = fleet.hub.kubectl("delete project --cascade=orphan").arg(&home).fails().await;
    assert!(why.contains("Forbidden") && why.contains("Orphan"), "{why}");
    let left = hub.get(&planes(&home)).await.ok();
    assert_eq!(names(&left), ["marked", "one"]);
    assert!(each(&left["items"]).all(|plane| plane["metadata"]["deletionTimestamp"].is_null()));
    hub.delete(&project).await.ok();
    until_gone(&hub, &project).await;
}

#[tokio::test]
async fn no_write_takes_the_managers_finalizer_away() {
    let fleet = Fleet::shared().await;
    let hub = fleet.hub.http().await;
    let path = format!("{PROJECTS}/{}", new_project(&hub, 2).await);
    let finalizers = |response: crate::harness::Response| response.ok()["metadata"]["finalizers"].take();
    let read = until(&hub, &path, |project| !annotation(project, "claim").is_empty()).await;
    let (none, own) = (json!({"metadata": {"finalizers": null}}), json!(["airfield.dev/project"]));
    assert_eq!(finalizers(hub.send("PUT", &path, Some(&merged(read, none.clone()))).await), own);
    assert_eq!(finalizers(hub.merge(&path, none).await), own);
    let removal = json!([{"op": "remove", "path": "/metadata/finalizers"}]);
    let patching = hub.header("content-type", "application/json-patch+json");
    assert_eq!(finalizers(patching.send("PATCH", &path, Some(&removal)).await), own);
}

#[tokio::test]
async fn a_version_is_stored_in_one_spelling_and_only_if_the_member_offers_it() {
    let fleet = Fleet::shared().await;
    let (hub, member) = (fleet.hub.http().await, fleet.member(1).http().await);
    let home = new_project(&hub, 1).await;
    let asking = |version: &str| json!({"spec": {"version": version}});
    assert_eq!(new_plane(&hub, &home, "one", asking("1.33.4")).await["spec"]["version"], "v1.33.4");
    let selected = hub.get(&format!("{}?fieldSelector=spec.version=v1.33.4", planes(&home))).await.ok();
    assert_eq!(names(&selected), ["one"]);
    let (path, backing) = (format!("{}/one", planes(&home)), format!("{}/one", local_planes(&home)));
    assert_eq!(hub.merge(&path, asking("v1.034.3")).await.ok()["spec"]["version"], "v1.34.3");
    assert!(member.merge(&backing, asking("1.33.4")).await.refused(422).contains("spec.version"));

    let created = hub.post(&planes(&home), &merged(plane(&home, "two"), asking("v1.34.99"))).await;
    let own = json!({"spec": {"controlPlane": {"version": "v1.34.99", "paused": true}}});
    for refused in
        [created, hub.merge(&path, asking("v1.34.99")).await, hub.merge(&format!("{PROJECTS}/{home}"), own).await]
    {
        let why = refused.refused(422);
        assert!(why.contains("does not offer v1.34.99") && why.contains("v1.34.3"), "{why}");
    }
}
