//! Where the hub is its own member, the server's objects are beside the manager's. These tests put some on a member.

use anyhow::ensure;
use serde_json::{Value, json};

use super::{binding, namespace};
use crate::harness::{Cluster, Fleet, eventually, unique};
use crate::manager::{API_VERSION, awaited, control_plane, create_project};

const PROJECT_UID: &str = "airfield.dev/project-uid";

async fn assert_cannot_reach_the_server(account: &Cluster) {
    for question in [
        "get secrets/airfield-server-ca",
        "get secrets/airfield-server-replicas",
        "get secrets/member-2",
        "list secrets",
        "create secrets",
        "create configmaps",
        "patch configmaps/airfield-members",
        "update configmaps/airfield-server",
        "delete leases/airfield-server",
        "patch leases/airfield-server",
        "create pods",
        "create jobs",
        "patch deployments/airfield-server",
        "create pods --subresource exec",
        "patch serviceaccounts",
        "create serviceaccounts --subresource token",
        "create roles",
    ] {
        let answer = account.kubectl("auth can-i -n airfield-system").words(question).output().await;
        assert_eq!(String::from_utf8_lossy(&answer.stdout), "no\n", "{question}");
    }
}

#[tokio::test]
async fn neither_the_manager_nor_an_operator_can_reach_the_servers_objects() {
    let (fleet, project) = (Fleet::shared().await, unique("beside"));
    let member = fleet.member(1);
    let manager = member.as_service_account("airfield-system", "airfield-manager").await;
    assert_cannot_reach_the_server(&manager).await;
    manager.kubectl("auth can-i get secrets/airfield-backup -n airfield-system").ok().await;

    create_project(&member, &project).await;
    member.apply(control_plane(&project, "idle", json!({"replicas": 0}))).await;
    let plane =
        awaited(&member, &format!("localcontrolplane idle -n {project}"), |it| it["status"]["namespace"].is_string())
            .await;
    let operator = member.as_service_account(plane["status"]["namespace"].as_str().unwrap(), "operator").await;
    assert_cannot_reach_the_server(&operator).await;
    for question in ["update leases -n airfield-system", "create rolebindings -n airfield-system", "patch namespaces"] {
        assert_eq!(operator.kubectl("auth can-i").words(question).output().await.stdout, b"no\n", "{question}");
    }
    member.kubectl("delete localproject --wait=false").arg(&project).ok().await;
}

#[tokio::test]
async fn the_manager_cannot_change_a_claim_or_the_servers_lease() {
    let fleet = Fleet::shared().await;
    let member = fleet.member(1);
    let manager = member.as_service_account("airfield-system", "airfield-manager").await;
    let here = member.get("namespace kube-system").await.unwrap()["metadata"]["uid"].take();
    let claim = |name: &str, member_uid: &Value| {
        let mut claim = namespace(name, json!({"fleet.airfield.dev/claim": "true"}));
        claim["metadata"]["annotations"] = json!({
            "fleet.airfield.dev/member-uid": member_uid,
            "fleet.airfield.dev/project-uid": "holder",
            "fleet.airfield.dev/suspended": "true",
        });
        claim
    };
    let [own, others, new] = ["own-claim", "others-claim", "new-claim"].map(unique);
    member.apply(claim(&own, &here)).await;
    member.apply(claim(&others, &json!("elsewhere"))).await;

    let refused = async |words: String, manifest: Value, refusal: &str| {
        let error = manager.kubectl(&words).arg("--dry-run=server").stdin(manifest).fails().await;
        assert!(error.contains(refusal), "{words}: {error}");
    };
    for (words, refusal) in [
        (format!("label namespace {others} {PROJECT_UID}=holder"), "only the claims of its own member"),
        (format!("delete namespace {others}"), "only the claims of its own member"),
        (format!("label namespace {own} {PROJECT_UID}=another"), "only for the project that holds it"),
        (format!("delete namespace {own}"), "only for the project that holds it"),
    ] {
        refused(words, Value::Null, refusal).await;
    }

    // This is how a claim becomes its project's namespace.
    manager.kubectl(&format!("label namespace {own} {PROJECT_UID}=holder")).ok().await;
    for change in [
        "annotate fleet.airfield.dev/suspended-",
        "annotate fleet.airfield.dev/released=true",
        "annotate --overwrite fleet.airfield.dev/member-uid=elsewhere",
        "label fleet.airfield.dev/claim-",
    ] {
        let (verb, change) = change.split_once(' ').unwrap();
        refused(format!("{verb} namespace {own} {change}"), Value::Null, "of fleet.airfield.dev").await;
    }

    let mut forged = claim(&new, &here);
    forged["metadata"]["labels"][PROJECT_UID] = "holder".into();
    let in_system = |api_version: &str, kind: &str, name: &str| {
        let metadata = json!({"name": name, "namespace": "airfield-system"});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": {}})
    };
    for (manifest, refusal) in [
        (forged, "the manager may"),
        (binding(&others, "airfield-manager-project"), "only in namespaces that Airfield made"),
        (binding("airfield-system", "airfield-manager-project"), "only in namespaces that Airfield made"),
        (in_system("coordination.k8s.io/v1", "Lease", "airfield-server"), "may not write the server's Lease"),
        (in_system(API_VERSION, "LocalBootstrapConfig", "names-a-secret"), "may not write member-wide"),
    ] {
        refused("create -f -".to_owned(), manifest, refusal).await;
    }
    let relabel = format!("label namespace airfield-system {PROJECT_UID}=holder");
    refused(relabel, Value::Null, "only namespaces that Airfield made").await;

    manager.kubectl("delete --wait=false namespace").arg(&own).ok().await;
    member.kubectl("delete --wait=false namespace").arg(&others).ok().await;
}

#[tokio::test]
async fn an_upgrade_leaves_the_manager_only_the_secrets_that_it_uses() {
    let cluster = Cluster::bare().await;
    let fleet = Fleet::exclusive().await;
    let add = || fleet.hub.airfield("member add upgraded --image a:1 --kubeconfig").arg(&cluster.kubeconfig).ok();
    add().await;
    let system = |words: &str| cluster.kubectl("-n airfield-system").words(words);
    let manager = cluster.as_service_account("airfield-system", "airfield-manager").await;
    let readable = async |expected: &[&str]| {
        eventually("the manager's rights", async || {
            let mut found = Vec::new();
            for name in ["addons", "git", "mirror", "west", "airfield-hub-token", "unused"] {
                match manager.kubectl("get secret -n airfield-system").arg(name).run().await {
                    Ok(_) => found.push(name),
                    Err(error) => ensure!(error.to_string().contains("Forbidden"), error),
                }
            }
            ensure!(found == expected, "{found:?}");
            Ok(())
        })
        .await;
    };

    for name in ["addons", "git", "mirror", "west", "unused"] {
        system("create secret generic").arg(name).ok().await;
    }
    system("label secret west fleet.airfield.dev/kubeconfig=true").ok().await;
    readable(&[]).await;

    // The first release granted every Secret.
    let every_secret = json!({"rules": [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]});
    system("patch role airfield-manager --type merge -p").arg(every_secret.to_string()).ok().await;
    system(r#"patch serviceaccount airfield-manager -p {"imagePullSecrets":[{"name":"mirror"}]}"#).ok().await;
    let manifests = ["addons", "west", "airfield-hub-token"].map(|name| json!({"secretRef": {"name": name}}));
    let pod = json!({"containers": [{"name": "a", "image": "tool", "envFrom": [{"secretRef": {"name": "git"}}]}]});
    let spec = json!({"manifests": manifests, "jobTemplate": {"template": {"spec": pod}}});
    let metadata = json!({"name": "base", "namespace": "airfield-system"});
    cluster
        .apply(json!({"apiVersion": API_VERSION, "kind": "LocalBootstrapConfig", "metadata": metadata, "spec": spec}))
        .await;

    add().await;
    readable(&["addons", "git", "mirror"]).await;
}
