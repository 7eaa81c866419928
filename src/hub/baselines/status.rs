//! A FleetBootstrapConfig's status, as a function of what each member says.

use jiff::Timestamp;

use crate::api::bootstrap::{BootstrapConfigStatus, ConfigFailure, LocalBootstrapConfig, MAX_FAILURES};
use crate::api::conditions::{self, Condition, READY, STALLED};
use crate::api::fleet_bootstrap::FleetBootstrapConfig;
use crate::api::reason::Reason;

pub struct MemberReport {
    pub name: String,
    /// Why the member is not ready.
    pub failure: Option<Reason>,
    /// The member's words, if it refuses the copy.
    pub refusal: Option<String>,
    pub copy: Option<LocalBootstrapConfig>,
    /// Whether the copy is of the config as it stands.
    pub is_delivered: bool,
}

impl MemberReport {
    fn last_status(&self) -> Option<&BootstrapConfigStatus> {
        self.copy.as_ref()?.status.as_ref()
    }

    /// What its manager says of the config as it stands.
    fn status(&self) -> Option<&BootstrapConfigStatus> {
        let generation = self.copy.as_ref()?.metadata.generation;
        self.last_status().filter(|status| self.is_delivered && status.observed_generation == generation)
    }

    fn failures(&self) -> Vec<ConfigFailure> {
        let away = self.failure.clone().map(|reason| (reason, "the member is not ready".to_owned()));
        let refused =
            self.refusal.as_ref().map(|why| (Reason::Refused, format!("the member refuses the config: {why}")));
        let own =
            away.or(refused).map(|(reason, message)| ConfigFailure { reason, message, ..ConfigFailure::default() });
        let of_planes = self.status().into_iter().flat_map(|status| status.failures.iter().cloned());
        own.into_iter().chain(of_planes).map(|it| ConfigFailure { member: Some(self.name.clone()), ..it }).collect()
    }
}

pub fn of(config: &FleetBootstrapConfig, members: &[MemberReport], now: Timestamp) -> BootstrapConfigStatus {
    let sum = |status: fn(&MemberReport) -> Option<&BootstrapConfigStatus>,
               count: fn(&BootstrapConfigStatus) -> Option<i32>| {
        members.iter().filter_map(status).filter_map(count).fold(0, i32::saturating_add)
    };
    let (matched, succeeded) =
        (sum(MemberReport::last_status, |it| it.matched), sum(MemberReport::status, |it| it.succeeded));
    let failures: Vec<_> = members.iter().flat_map(MemberReport::failures).take(MAX_FAILURES).collect();
    let progress = format!("succeeded on {succeeded} of {matched} control planes");
    let not_ready = |reason: &Reason, place: &str, why: &str| {
        Condition::new(READY, false, reason.clone(), format!("{progress}; {place}: {why}"))
    };
    let unfinished = members.iter().find_map(|member| {
        let Some(status) = member.status() else {
            return Some(not_ready(&Reason::NotDelivered, &member.name, "its manager has not reported yet"));
        };
        let ready = conditions::find(&status.conditions, READY).filter(|_| status.succeeded != status.matched)?;
        Some(not_ready(&ready.reason, &member.name, &ready.message))
    });
    let failed = failures.first().map(|ConfigFailure { member, control_plane, reason, message }| {
        not_ready(reason, control_plane.as_ref().or(member.as_ref()).map_or("", String::as_str), message)
    });
    let ready = failed.or(unfinished).unwrap_or_else(|| Condition::new(READY, true, Reason::Succeeded, &progress));
    let is_stalled = members.iter().any(|member| {
        let has_stalled = |status: &BootstrapConfigStatus| conditions::is_true(&status.conditions, STALLED);
        member.refusal.is_some() || member.status().is_some_and(has_stalled)
    });
    let stalled = (is_stalled && ready.reason != Reason::Succeeded).then(|| ready.implies(STALLED));
    let (previous, generation) =
        (config.status.as_ref().map_or(&[][..], |it| &it.conditions), config.metadata.generation);
    BootstrapConfigStatus {
        observed_generation: generation,
        matched: Some(matched),
        succeeded: Some(succeeded),
        running: Some(sum(MemberReport::status, |it| it.running)),
        failed: Some(sum(MemberReport::status, |it| it.failed)),
        failures,
        conditions: [ready].into_iter().chain(stalled).map(|it| it.following(previous, generation, now)).collect(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn member(name: &str, observed: i64, succeeded: i32) -> MemberReport {
        let ready = json!({"type": READY, "status": "False", "reason": "Started", "message": "running"});
        let status =
            json!({"observedGeneration": observed, "matched": 2, "succeeded": succeeded, "conditions": [ready]});
        let copy = serde_json::from_value(json!({"metadata": {"generation": 2}, "spec": {}, "status": status})).ok();
        MemberReport { name: name.to_owned(), failure: None, refusal: None, copy, is_delivered: true }
    }

    #[test]
    fn it_is_ready_only_when_every_member_has_finished_the_config_as_it_stands() {
        let said = |second: MemberReport| {
            let config = serde_json::from_value(json!({"metadata": {}, "spec": {}})).unwrap();
            let status = of(&config, &[member("a", 2, 2), second], Timestamp::UNIX_EPOCH);
            let reasons: Vec<_> = status.conditions.iter().map(|it| format!("{} {}", it.type_, it.reason)).collect();
            format!("{} of {}: {}", status.succeeded.unwrap(), status.matched.unwrap(), reasons.join(", "))
        };
        assert_eq!(said(member("b", 2, 2)), "4 of 4: Ready Succeeded");
        assert_eq!(said(member("b", 2, 1)), "3 of 4: Ready Started");
        assert_eq!(said(member("b", 1, 2)), "2 of 4: Ready NotDelivered");
        assert_eq!(said(MemberReport { is_delivered: false, ..member("b", 2, 2) }), "2 of 4: Ready NotDelivered");
        assert_eq!(
            said(MemberReport { failure: Some(Reason::Unreachable), ..member("b", 2, 2) }),
            "4 of 4: Ready Unreachable"
        );
        let refusing = MemberReport { refusal: Some("no".into()), copy: None, ..member("b", 2, 2) };
        assert_eq!(said(refusing), "2 of 2: Ready Refused, Stalled Refused");
    }
}
