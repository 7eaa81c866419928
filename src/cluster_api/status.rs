//! The status of an AirfieldControlPlane, from its control plane and what stood in the way. No I/O.

use jiff::Timestamp;

use super::hub::ControlPlane;
use super::problem::Problem;
use crate::api::cluster_api::{AirfieldControlPlane, AirfieldControlPlaneStatus as Status};
use crate::api::conditions::{self, Condition, ConditionStatus, READY, STALLED};
use crate::api::control_plane::{AVAILABLE, ControlPlaneStatus, DELETING, Initialization, PAUSED, ROLLING_OUT};
use crate::api::reason::Reason;
use crate::reconcile::is_deleting;

const SCALING_UP: &str = "ScalingUp";
const SCALING_DOWN: &str = "ScalingDown";

/// What one reconcile found.
#[derive(Default)]
pub struct Findings {
    /// Absent if it is not the object's, or could not be read.
    pub plane: Option<ControlPlane>,
    /// Whether the endpoint and both Secrets are in place.
    pub is_published: bool,
    pub is_time_to_delete: bool,
    /// Why what the hub shows may be out of date.
    pub stale: Option<Problem>,
    pub problem: Option<Problem>,
}

impl Findings {
    /// The first problem is the one that is reported.
    pub fn note(&mut self, problem: Problem) {
        self.problem.get_or_insert(problem);
    }
}

/// Everything else stays as it was when the pause began.
pub fn paused(object: &AirfieldControlPlane, now: Timestamp) -> Status {
    let mut status = object.status.clone().unwrap_or_default();
    let paused = Condition::new(PAUSED, true, Reason::Paused, "Cluster API has paused this object or its Cluster");
    let paused = paused.following(&status.conditions, object.metadata.generation, now);
    status.conditions.retain(|condition| condition.type_ != PAUSED);
    status.conditions.push(paused);
    status
}

pub fn of(object: &AirfieldControlPlane, found: &Findings, now: Timestamp) -> Status {
    if found.stale.is_some() {
        return of(object, &Findings { problem: found.stale.clone(), ..Findings::default() }, now);
    }
    let before = object.status.clone().unwrap_or_default();
    let was_initialized = before.initialization.as_ref().is_some_and(|it| it.control_plane_initialized);
    let running = found.plane.as_ref().map(|plane| plane.status.clone().unwrap_or_default());
    let is_hidden = running.is_none() && found.problem.as_ref().is_some_and(Problem::hides_the_control_plane);
    let counted = match &running {
        Some(running) => counts(running),
        None if is_hidden => before.clone(),
        None => Status::default(),
    };

    let ready = ready(found);
    let from_ready = |type_, status| Condition::new(type_, status, ready.reason.clone(), &ready.message);
    let of_the_plane = if is_hidden && was_initialized {
        [AVAILABLE, ROLLING_OUT, SCALING_UP, SCALING_DOWN].map(|type_| from_ready(type_, ConditionStatus::Unknown))
    } else {
        let available = mirrored(found, AVAILABLE).unwrap_or_else(|| from_ready(AVAILABLE, ConditionStatus::False));
        let rolling_out = mirrored(found, ROLLING_OUT).unwrap_or_else(|| no(ROLLING_OUT, Reason::NotRollingOut));
        let [up, down] = scaling(found, rolling_out.status == ConditionStatus::True);
        [available, rolling_out, up, down]
    };
    // A problem stalls after a time of its own, so a new one starts Ready's time anew.
    let mut earlier = before.conditions;
    earlier.retain(|it| it.type_ != READY || found.problem.is_none() || it.reason == ready.reason);
    let follow = |condition: Condition| condition.following(&earlier, object.metadata.generation, now);
    let ready = follow(ready);
    let own = [no(PAUSED, Reason::NotPaused), deleting(object, found)];
    let rest = of_the_plane.into_iter().chain(own).chain(stalled(found, &ready, now));
    Status {
        observed_generation: object.metadata.generation,
        initialization: Some(Initialization { control_plane_initialized: was_initialized || found.is_published }),
        external_managed_control_plane: Some(true),
        conditions: [ready].into_iter().chain(rest.map(follow)).collect(),
        ..counted
    }
}

fn counts(running: &ControlPlaneStatus) -> Status {
    // Without a version, Cluster API would take a control plane at 0 replicas for a new one.
    let version = running.version.clone().or_else(|| running.completed_version.clone());
    // Cluster API prefers this list, and would upgrade the workers before the controller-manager.
    let starts_at_the_lowest = running.versions.first().map(|lowest| &lowest.version) == version.as_ref();
    Status {
        version,
        versions: if starts_at_the_lowest { running.versions.clone() } else { Vec::new() },
        selector: running.selector.clone(),
        replicas: running.replicas,
        ready_replicas: running.ready_replicas,
        available_replicas: running.available_replicas,
        up_to_date_replicas: running.up_to_date_replicas,
        ..Status::default()
    }
}

fn ready(found: &Findings) -> Condition {
    let not_ready = |reason, message: &str| Condition::new(READY, false, reason, message);
    if let Some(problem) = &found.problem {
        return not_ready(problem.reason(), &problem.to_string());
    }
    if found.is_time_to_delete {
        return not_ready(Reason::Deleting, "The control plane is being deleted");
    }
    let is_observed = |plane: &ControlPlane| {
        plane.status.as_ref().is_some_and(|status| status.observed_generation == plane.metadata.generation)
    };
    match mirrored(found, READY) {
        Some(_) if !found.plane.as_ref().is_some_and(is_observed) => {
            not_ready(Reason::Progressing, "The control plane has yet to see the change")
        }
        Some(theirs) if theirs.status != ConditionStatus::True || found.is_published => theirs,
        _ => not_ready(Reason::Provisioning, "The control plane has yet to start"),
    }
}

fn scaling(found: &Findings, is_rolling_out: bool) -> [Condition; 2] {
    let sizes = found
        .plane
        .as_ref()
        .and_then(|plane| Some((i64::from(plane.status.as_ref()?.replicas?), plane.field("replicas").as_i64()?)));
    // A rollout has a spare API server, and a sleep has none.
    let is_steady = !is_rolling_out && mirrored(found, READY).is_none_or(|it| it.reason != Reason::Sleeping);
    let (present, wanted) = sizes.filter(|_| is_steady).unwrap_or_default();
    let message = format!("From {present} to {wanted} API servers");
    [
        (SCALING_UP, present < wanted, Reason::ScalingUp, Reason::NotScalingUp),
        (SCALING_DOWN, present > wanted, Reason::ScalingDown, Reason::NotScalingDown),
    ]
    .map(
        |(type_, holds, why, why_not)| {
            if holds { Condition::new(type_, true, why, &message) } else { no(type_, why_not) }
        },
    )
}

fn deleting(object: &AirfieldControlPlane, found: &Findings) -> Condition {
    let yes = |reason, message: &str| Condition::new(DELETING, true, reason, message);
    match (is_deleting(object), found.is_time_to_delete, &found.problem) {
        (false, ..) => no(DELETING, Reason::NotDeleting),
        (true, false, _) => {
            yes(Reason::DeletionBlocked, "It waits for the deletion of its Cluster, which begins with the workers")
        }
        (true, true, Some(problem)) => yes(Reason::DeletionBlocked, &problem.to_string()),
        (true, true, None) => mirrored(found, DELETING)
            .filter(|theirs| theirs.status == ConditionStatus::True)
            .unwrap_or_else(|| yes(Reason::Deleting, "The control plane is being deleted")),
    }
}

fn stalled(found: &Findings, ready: &Condition, now: Timestamp) -> Option<Condition> {
    match &found.problem {
        Some(problem) => {
            let due = ready.last_transition_time.as_ref()?.0 + problem.reason().stalls_after()?;
            (due <= now).then(|| ready.implies(STALLED))
        }
        None => mirrored(found, STALLED).filter(|theirs| theirs.reason == ready.reason),
    }
}

fn mirrored(found: &Findings, type_: &str) -> Option<Condition> {
    conditions::find(&found.plane.as_ref()?.status.as_ref()?.conditions, type_).cloned()
}

fn no(type_: &str, reason: Reason) -> Condition {
    Condition::new(type_, false, reason, "")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    const UNKNOWN: &str = "Available=Unknown RollingOut=Unknown ScalingUp=Unknown ScalingDown=Unknown";

    fn serving(change: Value) -> Findings {
        let conditions = ["Ready", "Available"].map(|it| json!({"type": it, "status": "True", "reason": it}));
        let status = json!({
            "observedGeneration": 2, "replicas": 1, "version": "v1.33.4", "completedVersion": "v1.33.4",
            "versions": [{"version": "v1.33.4", "replicas": 1}], "conditions": conditions,
        });
        let mut plane = json!({"metadata": {"generation": 2}, "spec": {"replicas": 1}, "status": status});
        json_patch::merge(&mut plane, &change);
        Findings { plane: Some(from_value(plane).unwrap()), is_published: true, ..Findings::default() }
    }

    fn after(before: Option<&Status>, found: &Findings, second: i64) -> Status {
        let object = from_value(json!({"metadata": {}, "spec": {"project": "shop"}, "status": before})).unwrap();
        of(&object, found, Timestamp::from_second(second).unwrap())
    }

    /// The conditions that are not False.
    fn holding(status: &Status) -> String {
        let held = status.conditions.iter().filter(|it| it.status != ConditionStatus::False);
        Vec::from_iter(held.map(|it| format!("{}={:?}", it.type_, it.status))).join(" ")
    }

    #[test]
    fn it_is_ready_only_with_its_secrets_and_once_the_change_has_been_seen() {
        assert_eq!(holding(&after(None, &serving(json!({})), 0)), "Ready=True Available=True");
        let unpublished = after(None, &Findings { is_published: false, ..serving(json!({})) }, 0);
        assert_eq!(holding(&unpublished), "Available=True");
        assert!(!unpublished.initialization.unwrap().control_plane_initialized);
        let scaled = serving(json!({"metadata": {"generation": 3}, "spec": {"replicas": 2}}));
        assert_eq!(holding(&after(None, &scaled, 0)), "Available=True ScalingUp=True");
    }

    #[test]
    fn an_upgrade_lasts_until_the_last_component_and_a_stopped_control_plane_has_a_version() {
        let new = json!([{"version": "v1.34.3", "replicas": 1}]);
        let halfway = after(None, &serving(json!({"status": {"versions": new}})), 0);
        assert_eq!((halfway.version.as_deref(), halfway.versions.len()), (Some("v1.33.4"), 0));
        let done = after(None, &serving(json!({"status": {"versions": new, "version": "v1.34.3"}})), 0);
        assert_eq!(json!(done.versions), new);
        let stopped = after(None, &serving(json!({"status": {"versions": null, "version": null}})), 0);
        assert_eq!(stopped.version.as_deref(), Some("v1.33.4"));
    }

    #[test]
    fn a_hub_that_is_away_is_not_a_control_plane_that_is_gone() {
        let before = after(None, &serving(json!({})), 0);
        let with = |problem| Findings { problem: Some(problem), ..Findings::default() };
        let away = after(Some(&before), &with(Problem::HubUnavailable(String::new())), 10);
        assert_eq!((holding(&away).as_str(), &away.version), (UNKNOWN, &before.version));
        let stale = Findings { stale: Some(Problem::MemberAway(String::new())), ..serving(json!({})) };
        assert_eq!(holding(&after(Some(&before), &stale, 10)), UNKNOWN);
        let refused = after(Some(&away), &with(Problem::Refused(String::new())), 100);
        assert_eq!(holding(&refused), "", "a new problem has its own time");
        let later = after(Some(&away), &with(Problem::HubUnavailable(String::new())), 310);
        assert_eq!(holding(&later), format!("{UNKNOWN} Stalled=True"));
        let lost = after(Some(&before), &with(Problem::Lost(crate::reconcile::Key::new("shop", "web"))), 10);
        assert_eq!((holding(&lost).as_str(), lost.replicas), ("Stalled=True", None));
        assert_eq!(lost.initialization, before.initialization);
    }
}
