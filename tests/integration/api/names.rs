//! Claims, and the qualified names of what cannot be claimed.

use serde_json::json;

use super::objects::*;
use crate::harness::{Fleet, unique};

#[tokio::test]
async fn the_second_project_of_a_name_is_qualified_and_read_only() {
    let fleet = Fleet::shared().await;
    let (hub, first, second) = (fleet.hub.http().await, fleet.member(1).http().await, fleet.member(2).http().await);
    let name = unique("twin");
    let winner = second.post(LOCAL_PROJECTS, &local(project(&name, json!({})))).await.ok();
    assert_eq!(uid(&until(&hub, &format!("{PROJECTS}/{name}"), is_ready).await), uid(&winner));
    let claim = until(&hub, &format!("{NAMESPACES}/{name}"), |it| annotation(it, "project-uid") == uid(&winner)).await;
    assert_eq!(annotation(&claim, "member-uid"), uid(&second.get(&format!("{NAMESPACES}/kube-system")).await.ok()));

    let loser = first.post(LOCAL_PROJECTS, &local(project(&name, json!({})))).await.ok();
    let qualified = format!("{name}.member-1");
    let shown = until(&hub, &format!("{PROJECTS}/{qualified}"), is_ready).await;
    assert_eq!(uid(&shown), uid(&loser));
    assert!(annotation(&shown, "read-only").contains("claimed"), "{shown}");
    first.post(&local_planes(&name), &local(plane(&name, "one"))).await.ok();
    let contents = format!("{}/one", planes(&qualified));
    assert_eq!(until(&hub, &contents, |_| true).await["metadata"]["namespace"], qualified);
    hub.get(&format!("{}/one", planes(&name))).await.refused(404);

    for path in [format!("{PROJECTS}/{qualified}"), contents] {
        assert!(hub.merge(&path, labels(json!({"a": "b"}))).await.refused(403).contains("read-only"));
        hub.delete(&path).await.refused(403);
    }
    hub.post(&planes(&qualified), &plane(&qualified, "two")).await.refused(403);
    hub.delete(&planes(&qualified)).await.refused(403);
    assert_eq!(names(&first.get(&local_planes(&name)).await.ok()), ["one"]);
    assert_eq!(uid(&hub.get(&format!("{PROJECTS}/{name}")).await.ok()), uid(&winner));
}

#[tokio::test]
async fn a_namespace_that_airfield_did_not_make_is_never_adopted() {
    let fleet = Fleet::shared().await;
    let (hub, member) = (fleet.hub.http().await, fleet.member(1).http().await);
    let [on_hub, on_member] = [unique("foreign"), unique("foreign")];
    let foreign = hub.post(NAMESPACES, &json!({"metadata": {"name": on_hub}})).await.ok();
    member.post(NAMESPACES, &json!({"metadata": {"name": on_member}})).await.ok();
    let create = async |name: &str| hub.post(PROJECTS, &project(name, json!({"member": "member-1"}))).await;
    for name in [&on_hub, &on_member] {
        assert!(create(name).await.refused(422).contains("namespace"));
        member.get(&format!("{LOCAL_PROJECTS}/{name}")).await.refused(404);
    }
    for reserved in ["default", "kube-anything", "airfield-anything"] {
        assert!(create(reserved).await.refused(422).contains("reserved"));
    }

    member.post(LOCAL_PROJECTS, &local(project(&on_hub, json!({})))).await.ok();
    let shown = until(&hub, &format!("{PROJECTS}/{on_hub}.member-1"), |_| true).await;
    assert_ne!(annotation(&shown, "read-only"), "");
    assert_eq!(hub.get(&format!("{NAMESPACES}/{on_hub}")).await.ok(), foreign);

    // A control plane outside any project.
    member.post(&local_planes(&on_member), &local(plane(&on_member, "stray"))).await.ok();
    let stray = until(&hub, &format!("{}/stray", planes(&format!("{on_member}.member-1"))), |_| true).await;
    assert_ne!(annotation(&stray, "read-only"), "");
}
