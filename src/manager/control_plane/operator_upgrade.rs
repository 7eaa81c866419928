//! When a running control plane gets another operator. Nothing here does I/O.

use std::time::Duration;

use jiff::Timestamp;

use crate::api::conditions::ConditionStatus;
use crate::api::control_plane::{LocalControlPlane, ROLLING_OUT};
use crate::api::reason::Reason;
use crate::contract::{Assignment, Handover, Policy, Problem, Programs};
use crate::manager::runtime::OperatorProgram;

/// How long new settings wait for a new operator to report. One that cannot start may need them.
const REPORT_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Debug, PartialEq)]
pub enum Step {
    Keep,
    /// When fewer operators are being replaced than the member allows at once.
    ReplaceInTurn,
    ReplaceNow,
}

/// `is_inadequate` means that the current operator would ignore a field of the spec, or that its program is gone.
pub fn step(current: &Programs, wanted: &OperatorProgram, is_inadequate: bool) -> Step {
    match () {
        () if wanted.is_in(current) => Step::Keep,
        () if is_inadequate => Step::ReplaceNow,
        // A Release is read when a control plane is created or upgraded.
        () if wanted.is_pinned => Step::Keep,
        () => Step::ReplaceInTurn,
    }
}

/// An operator that `ignores_fields` has not rolled out the whole spec, whatever its status says.
pub fn handover(plane: &LocalControlPlane, ignores_fields: bool, now: Timestamp) -> Handover {
    let idle = plane
        .condition(ROLLING_OUT)
        .filter(|it| it.status == ConditionStatus::False && it.reason != Reason::RolloutBlocked);
    Handover {
        started: now,
        settled_generation: idle.filter(|_| !ignores_fields).and_then(|it| it.observed_generation),
    }
}

/// Passes on the member's settings. A new operator first gets the old ones, so that it can tell its own changes from
/// the administrator's.
pub fn update_policy(assignment: &mut Assignment, policy: &Policy, has_reported: bool, now: Timestamp) {
    let is_starting = assignment.handover.as_ref().is_some_and(|it| !has_reported && now < it.started + REPORT_TIMEOUT);
    if assignment.policy != *policy && !is_starting {
        (assignment.policy, assignment.handover) = (policy.clone(), None);
    }
}

pub fn too_old(operator: &str, ignored: &[String]) -> Problem {
    let message = format!("The operator {operator}, which a Release pins, would ignore {}", ignored.join(", "));
    Problem::new(Reason::OperatorTooOld, message)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    #[test]
    fn only_an_operator_that_no_release_pins_follows_the_manager() {
        let current = Programs { operator: "/a".into(), operator_build: Some("1".into()), ..Programs::default() };
        let own = |build: &str| OperatorProgram { program: "/a".into(), build: Some(build.into()), is_pinned: false };
        let pinned = OperatorProgram::pinned("/b".into());
        assert_eq!(step(&current, &own("1"), true), Step::Keep);
        assert_eq!([false, true].map(|it| step(&current, &own("2"), it)), [Step::ReplaceInTurn, Step::ReplaceNow]);
        assert_eq!([false, true].map(|it| step(&current, &pinned, it)), [Step::Keep, Step::ReplaceNow]);
    }

    #[test]
    fn changes_wait_only_after_an_operator_that_had_rolled_out_the_whole_spec() {
        let settled = |status: &str, reason: &str, ignores_fields| {
            let condition = json!({"type": ROLLING_OUT, "status": status, "reason": reason, "observedGeneration": 3});
            let plane = json!({"metadata": {}, "spec": {"version": "v1.34.3"}, "status": {"conditions": [condition]}});
            handover(&serde_json::from_value(plane).unwrap(), ignores_fields, NOW).settled_generation
        };
        assert_eq!([settled("False", "NotRollingOut", false), settled("False", "RolloutPending", false)], [Some(3); 2]);
        assert_eq!([settled("True", "RollingOut", false), settled("False", "RolloutBlocked", false)], [None; 2]);
        assert_eq!(settled("False", "NotRollingOut", true), None);
    }

    #[test]
    fn new_settings_wait_for_a_new_operator_but_not_for_ever() {
        let has_new_policy = |has_reported, now| {
            let version = "v1.34.3".parse().unwrap();
            let mut assignment = Assignment::new(String::new(), version, Programs::default(), Policy::default());
            assignment.handover = Some(Handover { started: NOW, settled_generation: Some(1) });
            update_policy(&mut assignment, &Policy { max_per_project: 1, ..Policy::default() }, has_reported, now);
            assert_eq!(assignment.handover.is_none(), assignment.policy.max_per_project == 1);
            assignment.handover.is_none()
        };
        assert!(!has_new_policy(false, NOW));
        assert!(has_new_policy(true, NOW) && has_new_policy(false, NOW + REPORT_TIMEOUT));
    }
}
