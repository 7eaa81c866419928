//! When a running control plane gets another operator. Nothing here does I/O.

use std::time::Duration;

use jiff::Timestamp;

use crate::api::conditions::{ConditionStatus, READY};
use crate::api::control_plane::{LocalControlPlane, ROLLING_OUT};
use crate::api::reason::Reason;
use crate::contract::{Assignment, Handover, Policy, Problem, Programs, rendered_fields};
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

/// Whether the status is of an earlier generation.
pub fn is_behind(plane: &LocalControlPlane) -> bool {
    plane.condition(READY).is_some_and(|it| it.observed_generation < plane.metadata.generation)
}

/// An operator that `ignores_fields` has not rolled out the whole spec, whatever its status says.
pub fn handover(plane: &LocalControlPlane, ignores_fields: bool, now: Timestamp) -> Handover {
    use Reason::*;
    let is_idle = plane.condition(ROLLING_OUT).is_some_and(|it| {
        it.status == ConditionStatus::False
            && it.reason != RolloutBlocked
            && it.observed_generation == plane.metadata.generation
    });
    // With these the operator could not render the spec, so it compared the instances with an earlier one.
    let is_unrendered = plane.condition(READY).is_some_and(|it| {
        matches!(it.reason, WaitingForAddress | SecretMissing | InvalidPKI | PKILost | EndpointFailed | Refused)
    });
    let is_settled = is_idle && !is_unrendered && !ignores_fields;
    Handover { started: now, settled_spec: is_settled.then(|| rendered_fields(&plane.spec)) }
}

/// Passes on the member's settings. A new operator first gets the old ones, so that it can tell its own changes from
/// the administrator's.
pub fn update_policy(assignment: &mut Assignment, policy: &Policy, has_reported: bool, now: Timestamp) {
    let is_starting = assignment.handover.as_ref().is_some_and(|it| !has_reported && now < it.started + REPORT_TIMEOUT);
    if assignment.policy.runs_components_as(policy) {
        assignment.policy.clone_from(policy);
    } else if !is_starting {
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

    /// Of generation 3, with a status of `observed`.
    fn plane(rolling_out: (&str, &str), ready: &str, observed: i64) -> LocalControlPlane {
        let conditions = json!([
            {"type": ROLLING_OUT, "status": rolling_out.0, "reason": rolling_out.1, "observedGeneration": observed},
            {"type": READY, "status": "False", "reason": ready, "observedGeneration": observed},
        ]);
        let plane = json!({"metadata": {"generation": 3}, "spec": {"version": "v1.34.3"}, "status": {"conditions": conditions}});
        serde_json::from_value(plane).unwrap()
    }

    #[test]
    fn changes_wait_only_after_an_operator_that_had_rolled_out_the_whole_spec() {
        let is_settled = |rolling_out, ready, observed| {
            handover(&plane(rolling_out, ready, observed), false, NOW).settled_spec.is_some()
        };
        let idle = ("False", "NotRollingOut");
        assert!(is_settled(idle, "Ready", 3) && is_settled(("False", "RolloutPending"), "ComponentFailed", 3));
        assert!(
            !is_settled(("True", "RollingOut"), "Ready", 3) && !is_settled(("False", "RolloutBlocked"), "Ready", 3)
        );
        assert!(!is_settled(idle, "WaitingForAddress", 3) && !is_settled(idle, "Ready", 2));
        assert_eq!(handover(&plane(idle, "Ready", 3), true, NOW).settled_spec, None);
        assert_eq!([2, 3].map(|observed| is_behind(&plane(idle, "Paused", observed))), [true, false]);
    }

    #[test]
    fn scaling_pausing_and_the_managers_fields_leave_a_spec_settled() {
        let of = |mut spec: serde_json::Value| {
            spec["version"] = "v1.34.3".into();
            rendered_fields(&serde_json::from_value(spec).unwrap())
        };
        assert_eq!(of(json!({})), of(json!({"replicas": 2, "paused": true, "backup": {"keep": 1}})));
        assert_ne!(of(json!({})), of(json!({"apiServer": {"extraSANs": ["a"]}})));
    }

    #[test]
    fn new_settings_wait_for_a_new_operator_but_not_for_ever() {
        // Whether the settings were passed on, and whether the handover is still there.
        let updated = |policy: &Policy, has_reported, now| {
            let version = "v1.34.3".parse().unwrap();
            let mut assignment = Assignment::new(String::new(), version, Programs::default(), Policy::default());
            assignment.handover = Some(Handover { started: NOW, settled_spec: None });
            update_policy(&mut assignment, policy, has_reported, now);
            (assignment.policy == *policy, assignment.handover.is_some())
        };
        let (rolling, late) = (Policy { audit_policy: Some(json!({})), ..Policy::default() }, NOW + REPORT_TIMEOUT);
        assert_eq!(updated(&rolling, false, NOW), (false, true));
        assert_eq!([updated(&rolling, true, NOW), updated(&rolling, false, late)], [(true, false); 2]);
        let harmless = Policy { operator_image: Some("next".into()), ..Policy::default() };
        assert_eq!(updated(&harmless, false, late), (true, true));
    }
}
