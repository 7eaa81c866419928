//! The hub's admission where a plain CRD offers no comparison. `differential` has the rest.

use futures::future::join_all;
use serde_json::{Value, json};

use super::objects::*;
use super::rules::Rules;
use crate::harness::{Fleet, Http, unique};

const COUNT: &str = "count/controlplanes.fleet.airfield.dev";

fn only(project: &str) -> Value {
    json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": project}}})
}

async fn limit(hub: &Http, project: &str, most: &str) -> String {
    let quotas = format!("{NAMESPACES}/{project}/resourcequotas");
    hub.post(&quotas, &json!({"metadata": {"name": "few"}, "spec": {"hard": {COUNT: most}}})).await.ok();
    format!("{quotas}/few")
}

#[tokio::test]
async fn twenty_creates_at_once_under_a_quota_of_two_make_two() {
    let fleet = Fleet::shared().await;
    let (hub, member) = (fleet.hub.http().await, fleet.member(1).http().await);
    let home = new_project(&hub, 1).await;
    let (quota, all) = (limit(&hub, &home, "2").await, planes(&home));
    let used = async |count: &str| drop(until(&hub, &quota, |quota| quota["status"]["used"][COUNT] == count).await);
    used("0").await;

    let wanted: Vec<_> = (0..20).map(|number| plane(&home, &format!("p{number}"))).collect();
    let mut codes: Vec<_> =
        join_all(wanted.iter().map(|it| hub.post(&all, it))).await.iter().map(|it| it.code).collect();
    codes.sort();
    assert_eq!(codes, [[201; 2].as_slice(), &[403; 18]].concat());
    used("2").await;
    let own = json!({"spec": {"controlPlane": {"version": "v1.34.3", "paused": true}}});
    assert!(hub.merge(&format!("{PROJECTS}/{home}"), own.clone()).await.refused(403).contains("exceeded quota: few"));

    member.post(&local_planes(&home), &local(plane(&home, "direct"))).await.ok();
    used("3").await;
    hub.delete(&all).await.ok();
    used("0").await;
    hub.merge(&format!("{PROJECTS}/{home}"), own).await.ok();
    used("1").await;
    hub.delete(&format!("{PROJECTS}/{home}")).await.ok();
}

#[tokio::test]
async fn a_projects_own_control_plane_is_judged_as_the_projects_user() {
    let fleet = Fleet::shared().await;
    let (hub, user) = (fleet.hub.http().await, fleet.hub.as_user("judged", &["system:masters"]).http().await);
    let (first, second) = (new_project(&hub, 1).await, unique("judged"));
    let both = json!([{"key": "kubernetes.io/metadata.name", "operator": "In", "values": [first, second]}]);
    let rules = Rules::new(&fleet, json!({"namespaceSelector": {"matchExpressions": both}})).await;
    let small = json!({"expression": "object == null || object.spec.replicas <= 2", "messageExpression": "'not for ' + request.userInfo.username"});
    let kept = json!({"expression": "object != null || oldObject.spec.replicas != 2", "message": "keep it"});
    let on_create =
        json!([{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["controlplanes"]}]);
    let stamped = json!({"expression": "object == null || 'stamped' in object.metadata.labels"});
    let wanted = json!({"small": {"policy": {"validations": [small, kept, stamped]}}, "stamp": {"path": "stamp", "mutating": {"rules": on_create}}});
    rules.install(&hub, &wanted, (&planes(&first), &plane(&first, "probe"))).await;

    let spec = |replicas| json!({"controlPlane": {"version": "v1.34.3", "paused": true, "replicas": replicas}});
    assert!(user.post(PROJECTS, &project(&second, spec(3))).await.refused(422).ends_with("not for judged"));
    hub.get(&format!("{NAMESPACES}/{second}")).await.refused(404);
    user.post(PROJECTS, &project(&second, spec(1))).await.ok();
    let (path, own) = (format!("{PROJECTS}/{second}"), format!("{}/default", planes(&second)));
    until(&hub, &own, |_| true).await;

    assert!(user.merge(&path, json!({"spec": spec(3)})).await.refused(422).ends_with("not for judged"));
    user.merge(&path, json!({"spec": spec(2)})).await.ok();
    let changed = until(&hub, &own, |plane| plane["spec"]["replicas"] == 2).await;
    assert_eq!([&changed["metadata"]["labels"]["stamped"], &changed["spec"]["deletionPolicy"]], ["yes", "Retain"]);
    assert!(user.delete(&path).await.refused(422).ends_with("keep it"));

    rules.remove(&hub).await;
    hub.delete(&format!("{PROJECTS}/{first}")).await.ok();
}

#[tokio::test]
async fn writes_that_pass_alone_cannot_break_a_policy_together() {
    let fleet = Fleet::shared().await;
    let hub = fleet.hub.http().await;
    let home = new_project(&hub, 2).await;
    let rules = Rules::new(&fleet, only(&home)).await;
    let one = json!({"expression": "object == null || object.metadata.labels.filter(key, key.startsWith('own-')).size() <= 1"});
    rules
        .install(&hub, &json!({"one": {"policy": {"validations": [one]}}}), (&planes(&home), &plane(&home, "probe")))
        .await;
    new_plane(&hub, &home, "patched", json!({})).await;

    let applier = hub.header("content-type", APPLY_PATCH);
    for name in ["patched", "created"] {
        let write = async |number| {
            let path = format!("{}/{name}?fieldManager=m{number}", planes(&home));
            let config = merged(plane(&home, name), labels(json!({format!("own-{number}"): "x"})));
            applier.send("PATCH", &path, Some(&config)).await.code
        };
        let codes = join_all((0..6).map(write)).await;
        assert_eq!(codes.iter().filter(|code| **code == 422).count(), 5, "{name}: {codes:?}");
    }
    rules.remove(&hub).await;
    hub.delete(&format!("{PROJECTS}/{home}")).await.ok();
}
