//! Secrets and ConfigMaps that go from the hub to a member.

use serde_json::{Value, json};

use super::objects::*;
use crate::harness::{Cluster, Fleet, Http, unique};

pub fn secret(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"key": value}})
}

/// A config that names these Secrets and selects nothing.
pub fn naming(secrets: &[&str]) -> Value {
    let manifests: Vec<_> = secrets.iter().map(|name| json!({"secretRef": {"name": name}})).collect();
    json!({"apiVersion": "fleet.airfield.dev/v1alpha1", "kind": "BootstrapConfig", "metadata": {"name": "user"}, "spec": {"manifests": manifests}})
}

async fn holds(cluster: &Http, path: &str, base64: &str) {
    until(cluster, path, |secret| secret["data"]["key"] == base64).await;
}

#[tokio::test]
async fn what_a_spec_names_is_copied_kept_current_and_removed() {
    let fleet = Fleet::shared().await;
    let (admin, member, home) = (fleet.hub.http().await, fleet.member(2).http().await, unique("copies"));
    let access = ["edit", "view"].map(|role| json!({"kind": "User", "name": format!("{home}-{role}"), "role": role}));
    admin.post(PROJECTS, &project(&home, json!({"member": "member-2", "access": access}))).await.ok();
    let [editor, viewer] = ["edit", "view"].map(|role| fleet.hub.as_user(&format!("{home}-{role}"), &[]));
    let (hub, secrets) = (editor.http().await, format!("{NAMESPACES}/{home}/secrets"));
    let (configs, at) =
        (format!("{FLEET}/namespaces/{home}/bootstrapconfigs"), |name: &str| format!("{secrets}/{name}"));
    until(&hub, &secrets, |_| true).await;
    viewer.http().await.get(&secrets).await.refused(403);
    until(&admin, &format!("{PROJECTS}/{home}"), is_ready).await;

    member.post(&secrets, &secret("clash", "by hand")).await.ok();
    for name in ["early", "clash", "unnamed", "ca"] {
        hub.post(&secrets, &secret(name, "one")).await.ok();
    }
    hub.post(&configs, &naming(&["early", "late", "clash"])).await.ok();
    hub.post(&planes(&home), &merged(plane(&home, "a"), json!({"spec": {"pki": {"clusterCA": "ca"}}}))).await.ok();
    holds(&member, &at("early"), "b25l").await;
    holds(&member, &at("ca"), "b25l").await;
    hub.post(&secrets, &secret("late", "one")).await.ok();
    hub.merge(&at("early"), json!({"stringData": {"key": "two"}})).await.ok();
    holds(&member, &at("late"), "b25l").await;
    holds(&member, &at("early"), "dHdv").await;
    let clashes = format!("{NAMESPACES}/{home}/events?fieldSelector=reason=SourceClash,involvedObject.name=user");
    until(&hub, &clashes, |events| events["items"][0]["message"].is_string()).await;

    hub.delete(&at("late")).await.ok();
    until_gone(&member, &at("late")).await;
    hub.delete(&format!("{configs}/user")).await.ok();
    until_gone(&member, &at("early")).await;
    assert_eq!(names(&member.get(&secrets).await.ok()), ["ca", "clash"]);
    holds(&member, &at("clash"), "YnkgaGFuZA==").await;
    admin.delete(&format!("{PROJECTS}/{home}")).await.ok();
}

#[tokio::test]
async fn the_server_gets_at_secrets_only_in_the_namespaces_of_projects() {
    let fleet = Fleet::shared().await;
    let refuses = async |account: &Cluster, words: &str, why: &str| {
        let said = account.kubectl(words).fails().await;
        assert!(said.contains(why), "{words}: {said}");
    };
    let server = fleet.hub.as_service_account("airfield-system", "airfield-server").await;
    let own = "--clusterrole airfield-server-project --serviceaccount airfield-system:airfield-server";
    refuses(&server, "get secrets -n kube-system", "cannot list").await;
    refuses(&server, &format!("create rolebinding x -n kube-system {own}"), "only for projects").await;
    refuses(&server, &format!("create clusterrolebinding x {own}"), "only for projects").await;
    refuses(&server, "label namespace kube-system fleet.airfield.dev/claim=true", "only the namespaces of projects")
        .await;

    let hub = fleet.member(1).as_service_account("airfield-system", "airfield-hub").await;
    let subjects = json!([{"kind": "ServiceAccount", "name": "airfield-hub", "namespace": "airfield-system"}]);
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "airfield-hub-project"});
    let binding = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "airfield-hub"}, "roleRef": role, "subjects": subjects});
    let said = hub.kubectl("apply --server-side -n kube-system -f -").stdin(binding).fails().await;
    assert!(said.contains("in a project's namespace"), "{said}");
    refuses(&hub, "get secrets -n airfield-system", "cannot list").await;
}
