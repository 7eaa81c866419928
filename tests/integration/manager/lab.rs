//! What only a real kubelet can show.

use serde_json::{Value, json};

use super::backups::{SECRET_KEY, back_up};
use super::bootstrap::Stage;
use super::s3::S3;
use super::{awaited, condition, control_plane, gone, hosted};
use crate::harness::{Lab, eventually, tool};

fn kubectl_job(args: &[&str]) -> Value {
    let from_secret = json!([{"secretRef": {"name": "facts"}}]);
    let container = json!({"name": "kubectl", "image": "lab.test/kubectl:1", "args": args, "envFrom": from_secret});
    json!({"jobTemplate": {"template": {"spec": {"containers": [container]}}}})
}

/// One control plane serves both, because pods are slow to start.
#[tokio::test]
async fn jobs_and_restores_work_as_pods() {
    let lab = Lab::take().await;
    lab.offer("v1.34.3").await;
    lab.image("lab.test/kubectl:1", &[tool("kubectl")]).await;
    let stage = Stage::new((*lab).clone()).await;
    a_job_changes_the_control_plane_and_a_failing_one_is_never_recorded(&lab, &stage).await;
    a_backup_restores_into_three_etcd_pods(&lab, &stage).await;
    an_etcd_member_that_loses_its_volume_rejoins(&lab, &stage).await;
    lab.kubectl("delete localproject").arg(&stage.project).ok().await;
}

async fn a_job_changes_the_control_plane_and_a_failing_one_is_never_recorded(lab: &Lab, stage: &Stage) {
    lab.kubectl("create secret generic facts --from-literal OWNER=retail -n").arg(&stage.project).ok().await;
    let literals = ["--from-literal=name={{ controlPlane.metadata.name }}", "--from-literal=owner=$(OWNER)"];
    stage.config("works", kubectl_job(&[&["create", "configmap", "from-job"], &literals[..]].concat())).await;
    stage.config("fails", kubectl_job(&["get", "configmap", "absent"])).await;

    assert!(stage.message("fails", "JobFailed").await.contains("container kubectl exited with code 1"));
    stage.recorded(&["works"]).await;
    let made = stage.hosted().await.get("configmap from-job -n default").await.unwrap();
    assert_eq!(made["data"], json!({"name": "staging", "owner": "retail"}));
    awaited(lab, &stage.plane(), |it| it["status"]["bootstrap"]["configs"][0]["failures"].as_i64() > Some(1)).await;
    stage.recorded(&["works"]).await;

    stage.kubectl("delete localbootstrapconfig fails").await;
    gone(lab, &format!("secrets -n {}", stage.jobs)).await;
}

async fn a_backup_restores_into_three_etcd_pods(lab: &Lab, stage: &Stage) {
    let node = lab.get("node node-lab").await.unwrap()["status"]["addresses"][0]["address"].take();
    let s3 = S3::start(node.as_str().unwrap()).await;
    s3.serve(lab, SECRET_KEY).await;
    let backup = back_up(lab, &format!("staging -n {}", stage.project)).await;
    stage.kubectl("delete localcontrolplane staging").await;

    let off = json!({"enabled": false});
    let spec = json!({"restoreFrom": backup, "datastore": {"replicas": 3}, "controllerManager": off, "scheduler": off});
    lab.apply(control_plane(&stage.project, "staging", spec)).await;
    awaited(lab, &stage.plane(), |it| condition(it, "Restored")["status"] == "True").await;
    awaited(lab, &stage.plane(), |it| condition(it, "Ready")["status"] == "True").await;
    lab.kubectl("delete secret airfield-backup -n airfield-system").ok().await;
    let restored = hosted(lab, &stage.project, "staging").await.get("configmap from-job -n default").await.unwrap();
    assert_eq!(restored["data"]["owner"], "retail");
    assert!(restored["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap() > 1_000_000_000);
    assert_eq!(stage.recorded(&["works"]).await, 0);
}

async fn an_etcd_member_that_loses_its_volume_rejoins(lab: &Lab, stage: &Stage) {
    let namespace = lab.get(&stage.plane()).await.unwrap()["status"]["namespace"].take();
    let of = |words: &str| format!("{words} -n {}", namespace.as_str().unwrap());
    awaited(lab, &of("statefulset etcd"), |it| it.to_string().contains("rejoin-etcd")).await;
    let volume = async || lab.get(&of("pvc data-etcd-1")).await.unwrap()["spec"]["volumeName"].take();
    let lost = volume().await;
    lab.kubectl(&of("delete pvc/data-etcd-1 pod/etcd-1")).ok().await;
    awaited(lab, &of("pod etcd-1"), |it| condition(it, "Ready")["status"] == "True").await;
    assert_ne!(volume().await, lost);

    // The quorum now needs the new member.
    lab.kubectl("cordon node-lab").ok().await;
    lab.kubectl(&of("delete pod etcd-0")).ok().await;
    let inside = hosted(lab, &stage.project, "staging").await;
    let write =
        async || inside.kubectl("label --overwrite configmap from-job -n default after=loss -o json").run().await;
    let written = eventually("a write", write).await;
    lab.kubectl("uncordon node-lab").ok().await;
    assert!(written.contains("retail"), "{written}");
}
