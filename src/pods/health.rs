//! What a pod's status says about it.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod, PodStatus};

use crate::api::reason::Reason;
use crate::contract::Problem;
use crate::process::{crashes, fatal_message};

/// A container's exit code is this plus the number of the signal that killed it.
const KILLED: i32 = 128;
/// A program that has run for this long did not refuse to start, whatever its last run did.
const REFUSES_WITHIN: Duration = Duration::from_secs(30);

pub fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// Ready, and not terminating.
pub fn is_serving(pod: &Pod) -> bool {
    is_ready(pod) && pod.metadata.deletion_timestamp.is_none()
}

pub fn has_finished(pod: &Pod) -> bool {
    matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
}

/// Why the pod is not ready, unless it only needs time, or why it will not stay ready. The message follows the
/// program's name. `known_refusal` gets the log of a program that refused to start.
pub fn problem(pod: &Pod, known_refusal: fn(&str) -> Option<Problem>) -> Option<Problem> {
    let status = pod.status.as_ref()?;
    if is_ready(pod) { crash_loop(status) } else { why_unready(status, known_refusal) }
}

fn why_unready(status: &PodStatus, known_refusal: fn(&str) -> Option<Problem>) -> Option<Problem> {
    let mut conditions = status.conditions.iter().flatten();
    if let Some(refused) = conditions.find(|condition| condition.reason.as_deref() == Some("Unschedulable")) {
        let why = refused.message.as_deref().unwrap_or_default();
        return Some(Problem::new(Reason::Unschedulable, format!("cannot be scheduled: {why}")));
    }
    let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    let container = containers.find(|container| !container.ready)?;
    let waiting = container.state.as_ref().and_then(|state| state.waiting.as_ref());
    match waiting.and_then(|waiting| waiting.reason.as_deref()) {
        // The kubelet alternates between these, and the status should not.
        Some("ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName") => {
            Some(Problem::new(Reason::ImagePullFailed, format!("cannot pull the image {}", container.image)))
        }
        Some("CreateContainerConfigError" | "CreateContainerError") => {
            Some(Problem::new(Reason::ComponentFailed, format!("does not start: {}", waiting?.message.as_deref()?)))
        }
        _ => {
            let ended = [&container.state, &container.last_state]
                .into_iter()
                .flatten()
                .find_map(|state| state.terminated.as_ref())?;
            let log = ended.message.as_deref().unwrap_or_default();
            let known = known_refusal(log).filter(|_| uptime(container) < REFUSES_WITHIN);
            known.or_else(|| Some(Problem::new(Reason::ComponentFailed, ending(ended))))
        }
    }
}

fn crash_loop(status: &PodStatus) -> Option<Problem> {
    // Of the init containers, only sidecars still run.
    let sidecars = status.init_container_statuses.iter().flatten().filter(|it| it.started == Some(true));
    status.container_statuses.iter().flatten().chain(sidecars).find_map(|container| {
        let ended = container.last_state.as_ref()?.terminated.as_ref()?;
        let last_run = between(ended.started_at.as_ref()?.0, ended.finished_at.as_ref()?.0);
        crashes::is_looping(container.restart_count.unsigned_abs(), last_run, uptime(container))
            .then(|| Problem::new(Reason::ComponentFailed, crashes::looping(&ending(ended))))
    })
}

fn ending(ended: &ContainerStateTerminated) -> String {
    match (ended.reason.as_deref(), ended.exit_code) {
        (Some("OOMKilled"), _) => "was killed by SIGKILL: out of memory".to_owned(),
        (_, code) if code > KILLED && code <= KILLED + 64 => crashes::killed(code - KILLED),
        (_, code) => {
            format!("exited with code {code}: {}", fatal_message(ended.message.as_deref().unwrap_or_default()))
        }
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
