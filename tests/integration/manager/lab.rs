//! What only a real kubelet can show.

use serde_json::{Value, json};

use super::bootstrap::Stage;
use super::{awaited, gone};
use crate::harness::{Lab, tool};

fn kubectl_job(args: &[&str]) -> Value {
    let from_secret = json!([{"secretRef": {"name": "facts"}}]);
    let container = json!({"name": "kubectl", "image": "lab.test/kubectl:1", "args": args, "envFrom": from_secret});
    json!({"jobTemplate": {"template": {"spec": {"containers": [container]}}}})
}

#[tokio::test]
async fn a_job_changes_the_control_plane_and_a_failing_one_is_never_recorded() {
    let lab = Lab::take().await;
    lab.offer("v1.34.3").await;
    lab.image("lab.test/kubectl:1", &[tool("kubectl")]).await;
    let stage = Stage::new((*lab).clone()).await;
    lab.kubectl("create secret generic facts --from-literal OWNER=retail -n").arg(&stage.project).ok().await;
    let literals = ["--from-literal=name={{ controlPlane.metadata.name }}", "--from-literal=owner=$(OWNER)"];
    stage.config("works", kubectl_job(&[&["create", "configmap", "from-job"], &literals[..]].concat())).await;
    stage.config("fails", kubectl_job(&["get", "configmap", "absent"])).await;

    assert!(stage.message("fails", "JobFailed").await.contains("container kubectl exited with code 1"));
    stage.recorded(&["works"]).await;
    let made = stage.hosted().await.get("configmap from-job -n default").await.unwrap();
    assert_eq!(made["data"], json!({"name": "staging", "owner": "retail"}));
    awaited(&lab, &stage.plane(), |it| it["status"]["bootstrap"]["configs"][0]["failures"].as_i64() > Some(1)).await;
    stage.recorded(&["works"]).await;

    stage.kubectl("delete localbootstrapconfig fails").await;
    gone(&lab, &format!("secrets -n {}", stage.jobs)).await;
    lab.kubectl("delete localproject").arg(&stage.project).ok().await;
}
