//! Whose a control plane is, and what may destroy it.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::management::{VERSION, Workload, is};
use crate::harness::{Cluster, Fleet, awaited, condition, gone};

pub async fn a_name_adopts_nothing_and_only_the_cluster_deletes(hub: &Cluster) {
    let web = Workload::new(hub, hub).await;
    web.grant().await;
    let (metadata, spec) =
        (json!({"namespace": web.project, "name": "web"}), json!({"version": VERSION, "replicas": 0}));
    hub.apply(json!({"apiVersion": "fleet.airfield.dev/v1alpha1", "kind": "ControlPlane", "metadata": metadata, "spec": spec})).await;
    let before = web.plane(|it| it["status"]["namespace"].is_string()).await;

    web.create(json!({"replicas": 1}), Value::Null).await;
    web.reason("NameTaken").await;
    web.kubectl("delete cluster web").ok().await;
    web.assert_kept(&before).await;
    assert_eq!(web.plane(|_| true).await["spec"], before["spec"]);

    hub.kubectl(&format!(
        "patch {} --type merge -p {}",
        web.plane_words(),
        json!({"spec": {"deletionProtection": true}})
    ))
    .ok()
    .await;
    web.create(json!({}), Value::Null).await;
    let advice = web.reason("NameTaken").await;
    hub.kubectl(advice.split_once("kubectl ").unwrap().1).ok().await;
    web.reason("ScaledToZero").await;
    let adopted = web.plane(|it| it["metadata"]["annotations"]["airfield.dev/adopt-by"].is_null()).await;
    assert_eq!((&adopted["spec"]["replicas"], &adopted["spec"]["deletionProtection"]), (&json!(0), &json!(true)));

    let waits_for = async |words: &str| {
        web.object(|it| condition(it, "Deleting")["message"].as_str().is_some_and(|it| it.contains(words))).await;
        web.assert_kept(&before).await;
    };
    web.kubectl("delete airfieldcontrolplane web-plane --wait=false").ok().await;
    waits_for("its Cluster").await;
    web.kubectl("delete cluster web --wait=false").ok().await;
    waits_for("deletionProtection").await;

    // The hub would refuse this version, which must not keep the policy from arriving.
    let change = json!({"deletionProtection": false, "deletionPolicy": "Retain", "version": "v1.99.0"});
    web.patch("airfieldcontrolplane web-plane", change).await;
    gone(hub, &web.here("cluster web")).await;
    hub.kubectl("get").words(&web.plane_words()).fails().await;
    awaited(hub, &format!("events -n {}", web.project), |it| it.to_string().contains(r#""reason":"Retained""#)).await;
}

/// As Argo CD deletes: the garbage collector takes the AirfieldControlPlane at once.
pub async fn the_workers_go_first(hub: &Cluster) {
    let web = Workload::stopped(hub, hub).await;
    let before = web.plane(|_| true).await;
    web.apply("infrastructure.cluster.x-k8s.io/v1beta2", "TestMachine", "slow", json!({})).await;
    let infrastructure = json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "TestMachine", "name": "slow"});
    let spec =
        json!({"clusterName": "web", "bootstrap": {"dataSecretName": "none"}, "infrastructureRef": infrastructure});
    web.apply("cluster.x-k8s.io/v1beta2", "Machine", "slow", spec).await;
    let hook = "annotate machine slow pre-terminate.delete.hook.machine.cluster.x-k8s.io/test";
    web.kubectl(&format!("{hook}=")).ok().await;
    awaited(hub, &web.here("machine slow"), |it| it["metadata"]["ownerReferences"].is_array()).await;

    web.kubectl("delete cluster web --cascade=foreground --wait=false").ok().await;
    web.cluster(|it| condition(it, "Deleting")["reason"] == "WaitingForWorkersDeletion").await;
    web.object(is("Deleting")).await;
    web.assert_kept(&before).await;
    web.kubectl(&format!("{hook}-")).ok().await;
    gone(hub, &web.here("cluster web")).await;
    hub.kubectl("get").words(&web.plane_words()).fails().await;
}

pub async fn what_is_lost_is_not_made_again(hub: &Cluster) {
    let web = Workload::stopped(hub, hub).await;
    hub.kubectl("delete").words(&web.plane_words()).ok().await;
    web.reason("ControlPlaneLost").await;
    web.object(is("Stalled")).await;
    hub.kubectl("get").words(&web.plane_words()).fails().await;

    web.kubectl("annotate airfieldcontrolplane web-plane airfield.dev/cluster-api-owner-").ok().await;
    web.reason("ScaledToZero").await;
    hub.kubectl("delete project").arg(&web.project).ok().await;
    web.kubectl("delete cluster web --wait=false").ok().await;
    gone(hub, &web.here("cluster web")).await;
}

pub async fn deleting_a_crd_destroys_nothing(hub: &Cluster, management: &Cluster, crd: &str) {
    let web = Workload::stopped(hub, management).await;
    let before = web.plane(|_| true).await;
    management.kubectl("delete --wait=false crd").arg(crd).ok().await;
    gone(management, &format!("customresourcedefinition {crd}")).await;
    web.assert_kept(&before).await;
}

/// The copy is what a backup of the management cluster brings back, here with a spec that the hub refuses.
pub async fn a_restored_object_takes_over_and_the_first_can_do_no_harm(hub: &Cluster, other: &Cluster) {
    let first = Workload::stopped(hub, hub).await;
    let (before, noted) = (first.plane(|_| true).await, first.object(|_| true).await["metadata"]["annotations"].take());
    other.kubectl("create namespace").arg(&first.namespace).ok().await;
    let restored = Workload { management: other.clone(), ..first.clone() };
    restored.create(json!({}), json!({"services": {"cidrBlocks": ["10.1.0.0/16"]}})).await;
    restored.reason("NameTaken").await;
    let patch = json!({"metadata": {"annotations": noted}});
    restored.kubectl(&format!("patch afcp web-plane --type merge -p {patch}")).ok().await;
    restored.reason("HubRefused").await;

    first.reason("NameTaken").await;
    first.kubectl("delete cluster web").ok().await;
    first.assert_kept(&before).await;
}

pub async fn a_member_that_is_away_is_not_taken_for_a_loss(fleet: &Fleet) {
    let web = Workload::stopped(&fleet.hub, &fleet.hub).await;
    let member = web.plane(|_| true).await["metadata"]["labels"]["fleet.airfield.dev/member"].take();
    fleet.signal(member.as_str().unwrap(), Signal::STOP);
    assert!(web.reason("HubUnavailable").await.contains("member has not answered"));
    fleet.signal(member.as_str().unwrap(), Signal::CONT);
    web.reason("ScaledToZero").await;
}
