//! Whether a control plane should sleep or wake. Nothing here does I/O.

use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;

use crate::api::backup::BACKUP_REQUEST;
use crate::api::bootstrap::Phase;
use crate::api::conditions::READY;
use crate::api::control_plane::{LocalControlPlane, ROLLING_OUT, ROLLOUT_REQUEST};
use crate::api::reason::Reason;
use crate::contract::route::{Gateway, SleepState};
use crate::reconcile::manifest::fingerprint;

/// All that an operator would have to act on. Other settings of the member wait until it is awake anyway.
pub fn inputs(plane: &LocalControlPlane, gateway: Option<&Gateway>) -> String {
    let requests = [BACKUP_REQUEST, ROLLOUT_REQUEST].map(|name| plane.annotations().get(name));
    fingerprint(&(plane.uid(), plane.metadata.generation, requests, gateway))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Client,
    Change,
    Renewal,
    Bootstrap,
}

impl Cause {
    pub fn message(self) -> &'static str {
        match self {
            Self::Client => "Waking for a client",
            Self::Change => "Waking for a change",
            Self::Renewal => "Waking for the renewal of its certificates",
            Self::Bootstrap => "Waking for a bootstrap config",
        }
    }
}

/// Why a control plane that is asleep must wake. `now_seen` is its inputs and its last client.
pub fn wake_cause(
    plane: &LocalControlPlane,
    state: &SleepState,
    now_seen: (&str, Option<&String>),
    now: Timestamp,
) -> Option<Cause> {
    let SleepState::Asleep { inputs, last_client, until, .. } = state else { return None };
    match () {
        // A paused operator would start nothing.
        () if plane.spec.paused => None,
        () if last_client.as_ref() != now_seen.1 => Some(Cause::Client),
        () if inputs != now_seen.0 => Some(Cause::Change),
        () if until.is_some_and(|due| due <= now) => Some(Cause::Renewal),
        () if has_bootstrap_work(plane) => Some(Cause::Bootstrap),
        () => None,
    }
}

/// Why one that is awake must stay so, whatever its nodes and backups. `idle` is the time since its last client.
pub fn obstacle(plane: &LocalControlPlane, idle: Duration, after: Duration) -> Option<&'static str> {
    let is_current = |generation| generation == plane.metadata.generation;
    let is_ready =
        plane.condition(READY).is_some_and(|it| it.reason == Reason::Ready && is_current(it.observed_generation));
    match () {
        () if !is_ready || plane.spec.paused || plane.is_true(ROLLING_OUT) => {
            Some("It sleeps only from Ready, with no pause or rollout")
        }
        () if has_bootstrap_work(plane) => Some("A bootstrap config is running"),
        () if idle < after => Some("It has not been without a client for spec.sleep.after"),
        () => None,
    }
}

/// A config that has failed, or waits for another, is no reason to run.
fn has_bootstrap_work(plane: &LocalControlPlane) -> bool {
    let mut states = plane.config_states().iter();
    states.any(|it| {
        it.phase == Phase::Running || (it.phase == Phase::Pending && it.reason == Reason::WaitingForControlPlane)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn plane(change: Value) -> LocalControlPlane {
        let ready = json!({"type": READY, "status": "True", "reason": "Ready", "observedGeneration": 1});
        let mut plane =
            json!({"metadata": {"generation": 1}, "spec": {"version": "v1.34.3"}, "status": {"conditions": [ready]}});
        json_patch::merge(&mut plane, &change);
        serde_json::from_value(plane).unwrap()
    }

    fn config(phase: &str, reason: &str) -> Value {
        json!({"status": {"bootstrap": {"configs": [{"name": "a/b", "phase": phase, "reason": reason}]}}})
    }

    #[test]
    fn it_wakes_for_a_client_a_change_a_renewal_or_a_new_config_and_for_nothing_else() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let state = SleepState::Asleep {
            since: at(0),
            inputs: inputs(&plane(json!({})), None),
            last_client: None,
            until: Some(at(9)),
        };
        let cause = |change, client: Option<&String>, second| {
            let plane = plane(change);
            wake_cause(&plane, &state, (&inputs(&plane, None), client), at(second))
        };
        assert_eq!(cause(json!({"metadata": {"labels": {"a": "b"}}}), None, 8), None);
        assert_eq!(cause(config("Failed", "ApplyFailed"), None, 8), None);
        assert_eq!(cause(config("Pending", "WaitingForDependency"), None, 8), None);
        assert_eq!(cause(json!({"spec": {"paused": true}}), Some(&String::new()), 9), None);
        assert_eq!(cause(json!({}), Some(&String::new()), 8), Some(Cause::Client));
        assert_eq!(cause(json!({"metadata": {"generation": 2}}), None, 8), Some(Cause::Change));
        assert_eq!(cause(json!({"metadata": {"annotations": {BACKUP_REQUEST: "1"}}}), None, 8), Some(Cause::Change));
        assert_eq!(cause(json!({}), None, 9), Some(Cause::Renewal));
        assert_eq!(cause(config("Pending", "WaitingForControlPlane"), None, 8), Some(Cause::Bootstrap));
    }

    #[test]
    fn it_sleeps_only_when_it_is_idle_and_has_done_its_work() {
        let sleeps =
            |change, idle| obstacle(&plane(change), Duration::from_secs(idle), Duration::from_secs(10)).is_none();
        assert!(sleeps(json!({}), 10) && sleeps(config("Failed", "ApplyFailed"), 10) && !sleeps(json!({}), 9));
        for busy in [json!({"metadata": {"generation": 2}}), json!({"spec": {"paused": true}}), config("Running", "")] {
            assert!(!sleeps(busy, 10));
        }
    }
}
