//! What a pod says about itself.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::manifests::{ETCD_HAS_NO_PEERS, ETCD_IS_EMPTY, VERSION_LABEL};
use crate::api::hosting::{COMPONENT_LABEL, Component};
use crate::api::reason::Reason;
use crate::contract::Problem;
use crate::operator::rejoin::NO_DATA;
use crate::operator::workload::Instance;
use crate::pods::health;
use crate::pods::manifests::REVISION;
use crate::reconcile::is_deleting;

/// `None` for a pod that has finished, or is no component's.
pub fn of(pod: &Pod) -> Option<Instance> {
    if health::has_finished(pod) {
        return None;
    }
    Some(Instance {
        component: Component::from_name(pod.labels().get(COMPONENT_LABEL)?)?,
        name: pod.name_any(),
        revision: pod.annotations().get(REVISION).cloned().unwrap_or_default(),
        version: pod.labels().get(VERSION_LABEL).and_then(|version| version.parse().ok()),
        ready: health::is_ready(pod),
        terminating: is_deleting(pod),
        failure: health::problem(pod, empty_etcd),
    })
}

fn empty_etcd(log: &str) -> Option<Problem> {
    let is_empty = [ETCD_IS_EMPTY, ETCD_HAS_NO_PEERS, NO_DATA].iter().any(|words| log.contains(words));
    is_empty.then(|| Problem::new(Reason::DataLost, NO_DATA))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use jiff::Timestamp;
    use serde_json::{Value, json};

    use super::*;

    fn instance(status: Value) -> Option<Instance> {
        of(&serde_json::from_value(json!({"metadata": {"labels": {COMPONENT_LABEL: "etcd"}}, "status": status}))
            .unwrap())
    }

    #[test]
    fn a_pod_that_will_not_run_is_explained() {
        let explain = |status| instance(status).unwrap().failure.map(|problem| problem.message);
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
        instance(json!({"conditions": [condition], "containerStatuses": [container]})).unwrap().failure
    }

    #[test]
    fn a_ready_pod_that_keeps_crashing_has_failed_and_a_signal_is_named() {
        let killed = || json!({"exitCode": 137, "message": "all is well"});
        assert_eq!(restarted(false, 1, 0, killed()).unwrap().message, "was killed by SIGKILL");
        assert_eq!(restarted(true, 2, 0, killed()).unwrap().message, "was killed by SIGKILL; it keeps crashing");
        assert_eq!([restarted(true, 1, 0, killed()), restarted(true, 2, 600, killed())], [None, None]);
    }

    #[test]
    fn an_etcd_that_got_its_data_back_is_not_taken_for_empty() {
        let refused = || json!({"exitCode": 1, "message": ETCD_IS_EMPTY});
        assert_eq!(restarted(false, 1, 0, refused()).unwrap().reason, Reason::DataLost);
        assert_eq!(restarted(false, 1, 600, refused()).unwrap().reason, Reason::ComponentFailed);
        let alone = json!({"exitCode": 1, "message": "cannot fetch cluster info from peer urls: could not retrieve"});
        assert_eq!(restarted(false, 1, 0, alone).unwrap().reason, Reason::DataLost);
    }
}
