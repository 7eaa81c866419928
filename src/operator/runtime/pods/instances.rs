//! What a pod says about itself.

use k8s_openapi::api::core::v1::{Pod, PodStatus};
use kube::ResourceExt;

use super::manifests::{REVISION, VERSION_LABEL};
use crate::api::hosting::{COMPONENT_LABEL, Component};
use crate::operator::Problem;
use crate::operator::runtime::{Instance, last_words};
use crate::reconcile::is_deleting;

/// `None` for a pod that has finished, or is no component's.
pub fn of(pod: &Pod) -> Option<Instance> {
    let status = pod.status.clone().unwrap_or_default();
    if matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")) {
        return None;
    }
    let ready =
        status.conditions.iter().flatten().any(|condition| condition.type_ == "Ready" && condition.status == "True");
    Some(Instance {
        component: Component::from_name(pod.labels().get(COMPONENT_LABEL)?)?,
        name: pod.name_any(),
        revision: pod.annotations().get(REVISION).cloned().unwrap_or_default(),
        version: pod.labels().get(VERSION_LABEL).and_then(|version| version.parse().ok()),
        ready,
        terminating: is_deleting(pod),
        trouble: if ready { None } else { trouble(&status) },
    })
}

fn trouble(status: &PodStatus) -> Option<Problem> {
    let mut conditions = status.conditions.iter().flatten();
    if let Some(refused) = conditions.find(|condition| condition.reason.as_deref() == Some("Unschedulable")) {
        let why = refused.message.as_deref().unwrap_or_default();
        return Some(Problem::new("Unschedulable", format!("cannot be scheduled: {why}")));
    }
    let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    let container = containers.find(|container| !container.ready)?;
    let waiting = container.state.as_ref().and_then(|state| state.waiting.as_ref());
    match waiting.and_then(|waiting| waiting.reason.as_deref()) {
        // The kubelet alternates between these, and the status should not.
        Some("ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName") => {
            Some(Problem::new("ImagePullFailed", format!("cannot pull the image {}", container.image)))
        }
        Some("CreateContainerConfigError" | "CreateContainerError") => {
            Some(Problem::new("ComponentFailed", format!("does not start: {}", waiting?.message.as_deref()?)))
        }
        _ => {
            let ended = [&container.state, &container.last_state]
                .into_iter()
                .flatten()
                .find_map(|state| state.terminated.as_ref())?;
            let why = match ended.reason.as_deref() {
                Some("OOMKilled") => "out of memory".to_owned(),
                _ => last_words(ended.message.as_deref().unwrap_or_default()),
            };
            Some(Problem::new("ComponentFailed", format!("exited with code {}: {why}", ended.exit_code)))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn instance(status: Value) -> Option<Instance> {
        of(&serde_json::from_value(json!({"metadata": {"labels": {COMPONENT_LABEL: "etcd"}}, "status": status}))
            .unwrap())
    }

    #[test]
    fn a_pod_that_will_not_run_is_explained() {
        let explain = |status| instance(status).unwrap().trouble.map(|problem| problem.message);
        let container =
            |state, last| json!({"containerStatuses": [{"image": "a:1", "state": state, "lastState": last}]});
        let waiting = |reason| json!({"waiting": {"reason": reason}});
        let unschedulable =
            json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no node"});
        let crash = json!({"terminated": {"exitCode": 2, "message": "starting\nError: bad flag\n"}});
        assert_eq!(explain(json!({"conditions": [unschedulable]})).unwrap(), "cannot be scheduled: no node");
        assert_eq!(explain(container(waiting("ErrImagePull"), json!({}))).unwrap(), "cannot pull the image a:1");
        assert_eq!(
            explain(container(waiting("CrashLoopBackOff"), crash)).unwrap(),
            "exited with code 2: Error: bad flag"
        );
        assert_eq!(explain(container(waiting("ContainerCreating"), json!({}))), None);
        assert_eq!(instance(json!({"phase": "Failed"})), None);
    }
}
