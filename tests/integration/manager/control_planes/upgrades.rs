use futures::TryStreamExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, WatchEvent, WatchParams};

use super::*;
use crate::harness::{Fleet, go, unique};

/// Every status from resource version `since` up to the first that is Ready at `NEW`.
async fn statuses_until_upgraded(plane: &Plane, since: &str) -> Vec<Value> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("core.airfield.dev", "v1alpha1", "LocalControlPlane"));
    let api = kube::Api::<DynamicObject>::namespaced_with(plane.member.client().await, &plane.project, &resource);
    let (mut events, mut seen) = (Box::pin(api.watch(&WatchParams::default(), since).await.unwrap()), Vec::new());
    while !seen.last().is_some_and(|last: &Value| last["status"]["version"] == NEW && holds(last, "Ready")) {
        match events.try_next().await.unwrap() {
            Some(WatchEvent::Modified(object)) => seen.push(json!(object)),
            Some(_) => {}
            None => panic!("the upgrade does not end: {:#}", json!(seen.last())),
        }
    }
    seen.retain(|it| it["status"]["observedGeneration"] == it["metadata"]["generation"]);
    seen
}

#[tokio::test]
async fn an_upgrade_under_load_loses_nothing_and_the_status_tells_the_truth() {
    let client = go("tests/go/steady").await;
    let (fleet, project) = (Fleet::shared().await, unique("upgrade"));
    let member = fleet.member(1);
    let on_hub = Plane::through_hub(&fleet.hub, ("member-1", &member), &project, "a").await;
    let plane = Plane::local(&member, &project, "a");
    plane.apply(json!({"version": OLD, "replicas": 2})).await;
    plane.ready().await;
    let (folder, inside) = (fleet.state_dir(1).join(plane.namespace().await), plane.inside().await);
    let steady = SteadyClient::start(client, &inside).await;
    let before = processes(&folder);

    on_hub.ready().await;
    for (version, why) in
        [("v1.35.0", "upgrade to v1.34 first"), ("v1.33.0", "cannot go back"), ("v1.34.99", "does not offer")]
    {
        let refusal = on_hub.patching(json!({"version": version})).fails().await;
        assert!(refusal.contains("spec.version") && refusal.contains(why), "{refusal}");
    }
    // The member's administrator can still write them.
    plane.patch(json!({"version": "v1.35.0"})).await;
    assert!(plane.reason("VersionSkipRefused").await.contains("upgrade to v1.34 first"));
    plane.patch(json!({"version": "v1.34.99"})).await;
    assert!(plane.reason("VersionUnavailable").await.contains("v1.33.4, v1.34.3"));
    on_hub.reason("VersionUnavailable").await;
    let table = fleet.hub.kubectl("get --no-headers").words(&on_hub.words()).ok().await;
    assert_eq!(table.split_whitespace().take(6).collect::<Vec<_>>(), ["a", "member-1", OLD, "2", "2", "False"]);
    awaited(&member, &format!("localproject {project}"), |it| it["status"]["readyControlPlanes"] == 1).await;
    on_hub.patch(json!({"version": OLD, "apiServer": {"extraArgs": {"etcd-prefix": "/other"}}})).await;
    assert!(plane.reason("ArgumentNotAllowed").await.contains("etcd-prefix"));
    plane.patch(json!({"apiServer": null})).await;
    plane.ready().await;
    assert_eq!(processes(&folder), before, "what was refused has touched nothing");

    let asked = plane.patching(json!({"version": NEW})).words("-o json").json().await;
    let steps = statuses_until_upgraded(&plane, asked["metadata"]["resourceVersion"].as_str().unwrap()).await;
    for (index, step) in steps.iter().enumerate() {
        let status = &step["status"];
        let count = |field: &str| status[field].as_i64().unwrap();
        let of = |version| status["versions"].as_array().unwrap().iter().find(|it| it["version"] == version);
        let of = |version| of(version).map_or(0, |it| it["replicas"].as_i64().unwrap());
        assert!(count("readyReplicas") >= 2 && count("replicas") <= 3, "{status:#}");
        assert_eq!((of(OLD) + of(NEW), of(NEW)), (count("replicas"), count("upToDateReplicas")), "{status:#}");
        assert!(of(OLD) == 0 || status["version"] == OLD, "{status:#}");
        assert_eq!(holds(step, "Ready"), index + 1 == steps.len(), "{status:#}");
    }
    assert!(
        steps.iter().any(|step| step["status"]["versions"].as_array().unwrap().len() == 2 && holds(step, "RollingOut"))
    );
    let upgrade = &steps.last().unwrap()["status"]["upgrades"][0];
    assert_eq!([&upgrade["from"], &upgrade["to"], &upgrade["state"]], [OLD, NEW, "Completed"]);
    assert_eq!(inside.http().await.get("/version").await.json["gitVersion"], NEW);
    let replaced = async || {
        let kept: BTreeMap<_, _> = processes(&folder).into_iter().filter(|(pid, _)| before.contains_key(pid)).collect();
        ensure!(names(&kept) == ["etcd", "forwarder"], "{kept:?}");
        Ok(())
    };
    eventually("all to be replaced but the endpoint, and etcd, whose binary is the same", replaced).await;
    steady.finish().await;

    on_hub.until(|plane| plane["status"]["version"] == NEW).await;
    assert!(on_hub.patching(json!({"version": OLD})).fails().await.contains("cannot go back"));
    plane.patch(json!({"version": OLD})).await;
    assert!(plane.reason("DowngradeRefused").await.contains(NEW));
    assert!(holds(&plane.until(|_| true).await, "Available"));
    plane.delete().await;
}
