//! docs/guides/admin/install.md, on a real kubelet.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::ensure;
use serde_json::{Value, json};

use crate::harness::lab::{IMAGE, MEMBER};
use crate::harness::{Cluster, Lab, eventually, repository, tool, unique};

const FLEET: &str = "/apis/fleet.airfield.dev/v1alpha1";

/// The UID and restart counts of the pod of each component.
async fn pods(lab: &Lab, namespace: &str) -> BTreeMap<String, Vec<Value>> {
    let pods = lab.get(&format!("pods -n {namespace}")).await.unwrap();
    let pods = pods["items"].as_array().unwrap().iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    let pods = pods.filter(|pod| !pod["metadata"]["name"].as_str().unwrap().starts_with("operator-"));
    pods.map(|pod| {
        let restarts =
            pod["status"]["containerStatuses"].as_array().unwrap().iter().map(|it| it["restartCount"].clone());
        (pod["metadata"]["uid"].to_string(), restarts.collect())
    })
    .collect()
}

/// Waits until an operator from `image` has reported, which it does after a whole pass over the components.
async fn operator_follows(lab: &Lab, namespace: &str, image: &str) {
    eventually("the operator to follow the manager", async || {
        let deployment = lab.get(&format!("deployment operator -n {namespace}")).await?;
        let operator = &deployment["spec"]["template"]["spec"]["containers"][0];
        let reported = lab.get(&format!("configmap capabilities -n {namespace}")).await?;
        let reported: Value = serde_json::from_str(reported["data"]["json"].as_str().unwrap())?;
        let has_reported = operator["env"].as_array().unwrap().iter().any(|it| it["value"] == reported["revision"]);
        ensure!(operator["image"] == image && has_reported, "{operator}");
        Ok(())
    })
    .await;
}

/// Stops the operator, and leaves the scheduler as if an earlier build had rendered it differently.
async fn render_as_an_earlier_build(lab: &Lab, namespace: &str) {
    let kubectl = |words: &str| lab.kubectl(words).args(["-n", namespace]);
    kubectl("scale deployment operator --replicas 0").ok().await;
    kubectl("wait pods -l app.kubernetes.io/name=operator --for delete --timeout 2m").ok().await;
    let patch = json!({"spec": {"template": {"metadata": {"annotations": {"airfield.dev/revision": "earlier"}}}}});
    kubectl("patch deployment kube-scheduler").args(["-p", &patch.to_string()]).ok().await;
    kubectl("rollout status deployment kube-scheduler --timeout 2m").ok().await;
}

async fn rolling_out_has_reason(lab: &Lab, project: &str, reason: &str) {
    let wait = lab.kubectl(&format!("wait controlplane/kept -n {project} --timeout 3m --for"));
    wait.arg(format!(r#"jsonpath={{.status.conditions[?(@.type=="RollingOut")].reason}}={reason}"#)).ok().await;
}

/// What an installation runs, as the cluster has stored it.
async fn workloads(lab: &Lab) -> Vec<Value> {
    let deployments = lab.get("deployments -n airfield-system").await.unwrap();
    deployments["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["spec"], it["status"]["readyReplicas"]]))
        .collect()
}

async fn uninstall(lab: &Lab, step: &str) {
    lab.guide(step).await;
    lab.kubectl("wait pods --all -n airfield-system --for delete --timeout 3m").ok().await;
}

async fn restart(lab: &Lab, deployment: &str) {
    lab.kubectl("-n airfield-system rollout restart deployment").arg(deployment).ok().await;
    lab.kubectl("-n airfield-system rollout status --timeout 3m deployment").arg(deployment).ok().await;
}

/// Makes a project with one control plane. Returns the namespace of its pods, and its administrator.
async fn control_plane(lab: &Lab, project: &str) -> (String, Cluster) {
    lab.offer("v1.34.3").await;
    let object =
        |kind, metadata, spec| json!({"apiVersion": &FLEET[6..], "kind": kind, "metadata": metadata, "spec": spec});
    lab.apply(object("Project", json!({"name": project}), json!({}))).await;
    let spec = json!({"version": "v1.34.3"});
    lab.apply(object("ControlPlane", json!({"name": "kept", "namespace": project}), spec)).await;
    lab.kubectl(&format!("wait controlplane/kept -n {project} --for condition=Ready --timeout 5m")).ok().await;
    let status = &lab.get(&format!("controlplane kept -n {project}")).await.unwrap()["status"];
    (status["namespace"].as_str().unwrap().to_owned(), lab.hosted(project, "kept").await)
}

/// Replaces the servers' pods under a steady client, which must never fail.
async fn roll_the_servers(lab: &Lab) {
    let (http, rolled) = (lab.http().await, Cell::new(false));
    let client = async {
        while !rolled.get() {
            http.fetch(FLEET).await.unwrap();
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::join!(client, async {
        restart(lab, "airfield-server").await;
        rolled.set(true);
    });
}

/// Changes the Helm release so that the server reaches the lab as itself, and gets into a control plane that way.
async fn the_hub_provider_gets_in(lab: &Lab, project: &str) {
    lab.guide("hub-provider").await;
    let settings = json!({"providers": [{"type": "Hub", "name": MEMBER}]});
    let upgrade = lab.command(tool("helm")).words("upgrade airfield -n airfield-system --reuse-values --set-json");
    upgrade.arg(format!("hub.config={settings}")).arg(repository("deploy")).ok().await;
    eventually("the Hub provider to take over", async || {
        let member = lab.get(&format!("member {MEMBER}")).await?;
        ensure!(member["spec"]["source"] == "Hub" && member["status"]["conditions"][0]["status"] == "True", member);
        Ok(())
    })
    .await;
    lab.kubectl("-n airfield-system rollout status --timeout 3m deployment/airfield-server").ok().await;
    let proxied = lab.enter(&format!("{project}/kept --proxy")).await;
    proxied.get("configmap proof").await.unwrap();
    assert_eq!(lab.airfield(&format!("logs {project}/kept --tail 2")).ok().await.lines().count(), 2);
}

#[tokio::test]
async fn a_control_plane_outlasts_upgrading_uninstalling_and_reinstalling() {
    let lab = Lab::for_installing().await;
    uninstall(&lab, "uninstall").await;
    for step in ["namespace", "hub", "member", "manager-ready"] {
        lab.guide(step).await;
    }
    let from_kustomize = workloads(&lab).await;
    let project = unique("lasting");
    let (namespace, hosted) = control_plane(&lab, &project).await;
    hosted.kubectl("create configmap proof").ok().await;
    let before = pods(&lab, &namespace).await;
    assert!(before.len() == 4, "{before:?}");

    tokio::join!(restart(&lab, "airfield-manager"), roll_the_servers(&lab));
    lab.airfield_image("airfield:next");
    lab.airfield(&format!("member add {MEMBER} --image airfield:next --kubeconfig")).arg(&lab.kubeconfig).ok().await;
    lab.guide("manager-ready").await;
    operator_follows(&lab, &namespace, "airfield:next").await;
    assert_eq!(pods(&lab, &namespace).await, before);

    uninstall(&lab, "uninstall").await;
    hosted.kubectl("label configmap proof written=uninstalled").ok().await;
    assert_eq!(pods(&lab, &namespace).await, before);
    render_as_an_earlier_build(&lab, &namespace).await;
    let before = pods(&lab, &namespace).await;

    lab.guide("helm").await;
    lab.guide("manager-ready").await;
    assert_eq!(workloads(&lab).await, from_kustomize);
    operator_follows(&lab, &namespace, IMAGE).await;
    lab.kubectl(&format!("wait controlplane/kept -n {project} --for condition=Ready --timeout 3m")).ok().await;
    assert_eq!(hosted.get("configmap proof").await.unwrap()["metadata"]["labels"]["written"], "uninstalled");
    rolling_out_has_reason(&lab, &project, "RolloutPending").await;
    assert_eq!(pods(&lab, &namespace).await, before);
    lab.kubectl(&format!("annotate controlplane/kept -n {project} airfield.dev/rollout-request=1")).ok().await;
    rolling_out_has_reason(&lab, &project, "NotRollingOut").await;
    let after = pods(&lab, &namespace).await;
    assert_eq!(before.keys().filter(|pod| after.contains_key(*pod)).count(), 3, "only the scheduler is replaced");

    the_hub_provider_gets_in(&lab, &project).await;

    // Only a manager that has picked the control plane up again can remove it.
    lab.kubectl(&format!("delete project {project} --timeout 5m")).ok().await;
    eventually("the control plane's namespace to go", async || {
        ensure!(lab.kubectl("get namespace --ignore-not-found").arg(&namespace).run().await?.is_empty());
        Ok(())
    })
    .await;
    uninstall(&lab, "helm-uninstall").await;
    assert_eq!(lab.get("namespace airfield-fleet").await.unwrap()["status"]["phase"], "Active", "baselines stay");
    lab.kubectl("-n airfield-system delete clusterrolebinding,rolebinding airfield-own-member").ok().await;
}
