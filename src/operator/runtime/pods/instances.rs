//! What a pod says about itself.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod, PodStatus};
use kube::ResourceExt;

use super::manifests::{ETCD_HAS_NO_PEERS, ETCD_IS_EMPTY, REVISION, VERSION_LABEL};
use crate::api::hosting::{COMPONENT_LABEL, Component};
use crate::operator::rejoin::NO_DATA;
use crate::operator::runtime::{Instance, crashes, last_words};
use crate::operator::{Problem, Reason};
use crate::reconcile::is_deleting;

/// A container's exit code is this plus the number of the signal that killed it.
const KILLED: i32 = 128;
/// An etcd that has run for this long did not refuse to start, whatever its last run did.
const REFUSES_WITHIN: Duration = Duration::from_secs(30);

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
        trouble: if ready { crash_loop(&status) } else { trouble(&status) },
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
            let log = ended.message.as_deref().unwrap_or_default();
            let is_empty = [ETCD_IS_EMPTY, ETCD_HAS_NO_PEERS, NO_DATA].iter().any(|words| log.contains(words));
            Some(match is_empty && uptime(container) < REFUSES_WITHIN {
                true => Reason::DataLost.because(NO_DATA),
                false => Reason::ComponentFailed.because(ending(ended)),
            })
        }
    }
}

fn crash_loop(status: &PodStatus) -> Option<Problem> {
    status.container_statuses.iter().flatten().find_map(|container| {
        let ended = container.last_state.as_ref()?.terminated.as_ref()?;
        let last_run = between(ended.started_at.as_ref()?.0, ended.finished_at.as_ref()?.0);
        crashes::is_looping(container.restart_count.unsigned_abs(), last_run, uptime(container))
            .then(|| Reason::ComponentFailed.because(crashes::looping(&ending(ended))))
    })
}

fn ending(ended: &ContainerStateTerminated) -> String {
    match (ended.reason.as_deref(), ended.exit_code) {
        (Some("OOMKilled"), _) => "was killed by SIGKILL: out of memory".to_owned(),
        (_, code) if code > KILLED && code <= KILLED + 64 => crashes::killed(code - KILLED),
        (_, code) => format!("exited with code {code}: {}", last_words(ended.message.as_deref().unwrap_or_default())),
    }
}

/// Zero unless the container runs.
fn uptime(container: &ContainerStatus) -> Duration {
    let started = container.state.as_ref().and_then(|state| state.running.as_ref()?.started_at.as_ref());
    started.map_or(Duration::ZERO, |started| between(started.0, Timestamp::now()))
}

fn between(start: Timestamp, end: Timestamp) -> Duration {
    end.duration_since(start).try_into().unwrap_or_default()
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

    /// A pod whose container has run for `uptime` seconds, after a run of 17 seconds that `ended` so.
    fn restarted(ready: bool, restarts: i32, uptime: u64, mut ended: Value) -> Option<Problem> {
        let ago = |seconds| json!(Timestamp::now() - Duration::from_secs(seconds));
        (ended["startedAt"], ended["finishedAt"]) = (ago(uptime + 17), ago(uptime));
        let (state, last) = (json!({"running": {"startedAt": ago(uptime)}}), json!({"terminated": ended}));
        let container = json!({"ready": ready, "restartCount": restarts, "state": state, "lastState": last});
        let condition = json!({"type": "Ready", "status": if ready { "True" } else { "False" }});
        instance(json!({"conditions": [condition], "containerStatuses": [container]})).unwrap().trouble
    }

    #[test]
    fn a_ready_pod_that_keeps_crashing_is_in_trouble_and_a_signal_is_named() {
        let killed = || json!({"exitCode": 137, "message": "all is well"});
        assert_eq!(restarted(false, 1, 0, killed()).unwrap().message, "was killed by SIGKILL");
        assert_eq!(restarted(true, 2, 0, killed()).unwrap().message, "was killed by SIGKILL; it keeps crashing");
        assert_eq!([restarted(true, 1, 0, killed()), restarted(true, 2, 600, killed())], [None, None]);
    }

    #[test]
    fn an_etcd_that_got_its_data_back_is_not_taken_for_empty() {
        let refused = || json!({"exitCode": 1, "message": ETCD_IS_EMPTY});
        assert!(restarted(false, 1, 0, refused()).unwrap().is(Reason::DataLost));
        assert!(restarted(false, 1, 600, refused()).unwrap().is(Reason::ComponentFailed));
        let alone = json!({"exitCode": 1, "message": "cannot fetch cluster info from peer urls: could not retrieve"});
        assert!(restarted(false, 1, 0, alone).unwrap().is(Reason::DataLost));
    }
}
