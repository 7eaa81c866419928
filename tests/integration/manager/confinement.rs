//! What the manager's credential cannot do. Every other test of this folder shows what it can.

mod own_hub;

use anyhow::ensure;
use serde_json::{Value, json};

use super::{awaited, condition, control_plane, create_project};
use crate::harness::{Fleet, eventually, unique};

fn namespace(name: &str, labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

fn binding(namespace: &str, role: &str) -> Value {
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "RoleBinding",
        "metadata": {"name": role, "namespace": namespace},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "namespace": "airfield-system", "name": "airfield-manager"}],
    })
}

#[tokio::test]
async fn the_manager_has_no_power_outside_its_own_namespaces() {
    let (fleet, project, foreign) = (Fleet::shared().await, unique("confined"), unique("theirs"));
    let member = fleet.member(1);
    create_project(&member, &project).await;
    member.apply(namespace(&foreign, json!({}))).await;
    let manager = member.as_service_account("airfield-system", "airfield-manager").await;
    for question in [
        "list secrets -A",
        "get secrets -n kube-system",
        "create serviceaccounts --subresource token -n kube-system",
        "get pods --subresource log -n kube-system",
        "create deployments -n kube-system",
        "create deployments -n airfield-system",
        "patch configmaps/airfield-manager -n airfield-system",
        "create clusterrolebindings",
    ] {
        assert_eq!(manager.kubectl("auth can-i").words(question).output().await.stdout, b"no\n", "{question}");
    }

    let own = json!({"airfield.dev/project-uid": "u"});
    let dated = json!({"pod-security.kubernetes.io/enforce": "restricted", "pod-security.kubernetes.io/enforce-version": "v1.0"});
    let mut for_another = binding(&project, "airfield-manager-project");
    for_another["subjects"][0]["namespace"] = project.as_str().into();
    let role = |group: &str, resource: &str| {
        let rule = json!({"apiGroups": [group], "resources": [resource], "verbs": ["patch"]});
        let metadata = json!({"name": "more", "namespace": project});
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": metadata, "rules": [rule]})
    };
    let own_binding = binding(&project, "airfield-manager-project");
    eventually("its own binding", async || manager.kubectl("apply -f -").stdin(&own_binding).run().await).await;
    for (manifest, refusal) in [
        (for_another, "only to itself"),
        (binding(&project, "airfield-manager"), "only its two ClusterRoles"),
        (role("", "namespaces"), "no rights to namespaces or RBAC"),
        (role("rbac.authorization.k8s.io", "rolebindings"), "no rights to namespaces or RBAC"),
        (binding(&foreign, "airfield-manager-project"), "only in namespaces that Airfield made"),
        (binding("kube-system", "airfield-manager-hosting"), "only in namespaces that Airfield made"),
        (binding("airfield-system", "airfield-manager-hosting"), "only in namespaces that Airfield made"),
        (binding(&project, "airfield-manager-hosting"), "run nothing in a project's"),
        (namespace(&foreign, own.clone()), "may change only namespaces that Airfield made"),
        (namespace("unlabelled", json!({})), "only for projects, control planes and Jobs"),
        (namespace("airfield-cp-lax", own), "restricted Pod Security level"),
        (namespace("airfield-cp-dated", dated), "older Pod Security version"),
    ] {
        eventually(refusal, async || {
            let error = manager.kubectl("apply --server-side --dry-run=server -f -").stdin(&manifest).fails().await;
            ensure!(error.contains(refusal), error);
            Ok(())
        })
        .await;
    }
    let deleting = manager.kubectl("delete --dry-run=server namespace").arg(&foreign);
    assert!(deleting.fails().await.contains("may change only namespaces that Airfield made"));

    member.apply(control_plane(&foreign, "stray", json!({}))).await;
    let stray = format!("localcontrolplane stray -n {foreign}");
    awaited(&member, &stray, |plane| condition(plane, "Ready")["reason"] == "NotInAProject").await;
    member.kubectl("delete").words(&stray).ok().await;
}
