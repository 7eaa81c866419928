//! The next record and states of one control plane: a pure function of what was seen.
//!
//! A run gets its number here, and that is stored before the run starts. So a restarted manager
//! finds the run, and with it the name of the Job, instead of starting another.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::configs::{Configs, cycle, dependencies, selects};
use super::drift_records::PERIOD;
use super::outcome::{Cause, Outcome};
use crate::api::backup::RESTORED;
use crate::api::bootstrap::{BOOTSTRAPPED, BootstrapStatus, ConfigState, LocalBootstrapConfig, Phase, RunPolicy};
use crate::api::bootstrap_record::{BootstrapRecord, is_member_wide};
use crate::api::conditions::{Condition, ConditionStatus, whole_seconds};
use crate::api::control_plane::{AVAILABLE, LocalControlPlane};
use crate::api::reason::Reason;
use crate::backoff::Backoff;

const BACKOFF: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_mins(5));

pub struct Plan {
    /// The annotation to write, before the status.
    pub annotation: Option<String>,
    pub status: BootstrapStatus,
}

/// What the manager knows beside the objects.
pub struct Known<'a> {
    /// By run number.
    pub outcomes: BTreeMap<i64, Outcome>,
    /// A config without one is left as it is.
    pub digest: &'a dyn Fn(&LocalBootstrapConfig) -> Option<String>,
    /// The member-wide configs that had succeeded in the backup that the control plane came from.
    pub restored: &'a [String],
}

pub fn plan(plane: &LocalControlPlane, configs: &Configs, known: &Known, now: Timestamp) -> Plan {
    let Known { outcomes, digest, restored } = known;
    let before = plane.bootstrap().cloned().unwrap_or_default();
    let earlier: BTreeMap<_, _> = before.configs.iter().map(|state| (&state.name, state)).collect();
    let mut planner = Planner {
        plane,
        configs,
        digest: *digest,
        record: BootstrapRecord::trusting(plane, restored),
        runs: before.runs,
        now,
    };
    // A run outlasts its config's selection until it has been looked at, because its Job may have succeeded.
    let mut leaving: Vec<ConfigState> = Vec::new();
    for state in before.configs.iter().filter(|state| state.phase == Phase::Running) {
        if configs.get(&state.name).is_some_and(|config| selects(config, plane)) {
            continue;
        }
        match state.run.map(|run| outcomes.get(&run)) {
            Some(Some(Outcome::Succeeded)) => {
                planner.record.entries.insert(state.name.clone());
            }
            Some(None | Some(Outcome::Working(_))) => leaving.push(state.clone()),
            _ => {}
        }
    }
    // Every result is in the record before any config asks whether its dependencies are.
    let settled: Vec<_> = (configs.iter().filter(|(_, config)| selects(config, plane)))
        .map(|(id, config)| {
            let state = earlier.get(id).map_or_else(|| fresh(id), |state| (*state).clone());
            let outcome = state.run.and_then(|run| outcomes.get(&run));
            (config, planner.settle(config, state, outcome))
        })
        .collect();
    let configs = settled.into_iter().map(|(config, state)| planner.advance(config, state)).chain(leaving).collect();
    let Planner { record, runs, .. } = planner;
    Plan {
        // A restore writes the annotation before it vouches for the entries.
        annotation: record.annotation().filter(|_| !is_restoring(plane)),
        status: BootstrapStatus { record: record.entries.into_iter().collect(), runs, configs },
    }
}

struct Planner<'a> {
    plane: &'a LocalControlPlane,
    configs: &'a Configs,
    digest: &'a dyn Fn(&LocalBootstrapConfig) -> Option<String>,
    record: BootstrapRecord,
    runs: i64,
    now: Timestamp,
}

impl Planner<'_> {
    /// Takes in the outcome of a run, and edits to the record and the config.
    fn settle(&mut self, config: &LocalBootstrapConfig, state: ConfigState, outcome: Option<&Outcome>) -> ConfigState {
        let (id, Some(digest)) = (state.name.clone(), (self.digest)(config)) else { return state };
        if config.spec.is_continuous() {
            return self.settle_continuous(state, &digest, outcome);
        }
        let outcome = outcome.filter(|_| state.phase == Phase::Running);
        if outcome == Some(&Outcome::Succeeded) {
            self.record.entries.insert(id.clone());
        }
        let edited = state.digest.as_ref().is_some_and(|ran| *ran != digest);
        if self.record.done_by_weave(&id) && !self.record.entries.contains(&id) {
            return with(fresh(&id), Phase::Succeeded, &Cause::new(Reason::RecordedByWeave, ""));
        }
        if self.record.entries.contains(&id) {
            // After a failure, an entry that someone added means that the config as it stands needs no run.
            let edited = edited && state.phase != Phase::Failed;
            if edited && config.spec.run_policy == RunPolicy::OnChange && !self.record.done_by_weave(&id) {
                self.record.entries.remove(&id);
                return fresh(&id);
            }
            let digest = if edited { state.digest } else { Some(digest) };
            // A run that someone's entry has cut short loses its Job, and with it the Job's credentials.
            let cut_short = state.phase == Phase::Failed || outcome.is_some_and(|it| *it != Outcome::Succeeded);
            let run = state.run.filter(|_| !cut_short);
            return ConfigState { phase: Phase::Succeeded, run, digest, ..fresh(&id) };
        }
        self.unfinished(state, outcome, edited)
    }

    /// Only its own success puts a Continuous config in the record, and a change takes it out.
    fn settle_continuous(&mut self, state: ConfigState, digest: &str, outcome: Option<&Outcome>) -> ConfigState {
        let (id, is_current) = (state.name.clone(), state.digest.as_deref() == Some(digest));
        let was_recorded = self.record.entries.remove(&id);
        let mut next = match outcome {
            _ if !is_current => return self.unfinished(state, outcome, true),
            // A failed check starts no new run, which would repeat the Job. The next check may pass.
            Some(Outcome::Failed(cause)) if was_recorded && is_checked(&state) => {
                with(fresh(&id), Phase::Failed, cause)
            }
            None if was_recorded && is_checked(&state) => state.clone(),
            Some(Outcome::Succeeded) if state.phase == Phase::Running || (was_recorded && is_checked(&state)) => {
                ConfigState { phase: Phase::Succeeded, ..fresh(&id) }
            }
            _ => return self.unfinished(state, outcome, false),
        };
        (next.run, next.digest) = (state.run, state.digest);
        self.record.entries.insert(id);
        next
    }

    fn unfinished(&self, state: ConfigState, outcome: Option<&Outcome>, edited: bool) -> ConfigState {
        match (state.phase, outcome) {
            (Phase::Running, Some(Outcome::Working(cause))) => with(state, Phase::Running, cause),
            (Phase::Running, Some(Outcome::Failed(cause))) if !edited => self.failed(state, cause),
            (Phase::Running, None) => state,
            (Phase::Failed, _) if state.retry_time.is_some() && !edited => state,
            _ => fresh(&state.name),
        }
    }

    fn failed(&self, state: ConfigState, cause: &Cause) -> ConfigState {
        let failures = state.failures.unwrap_or(0).clamp(0, i32::MAX - 1);
        // A Continuous config's other objects are put back only by its retries meanwhile.
        let is_continuous = self.configs.get(&state.name).is_some_and(|config| config.spec.is_continuous());
        let longest = if is_continuous && cause.reason == Reason::ApplyFailed { PERIOD } else { Duration::MAX };
        let pause = BACKOFF.delay(failures.unsigned_abs()).min(longest);
        let retry_time = Some(whole_seconds(self.now + pause));
        ConfigState { failures: Some(failures + 1), retry_time, ..with(state, Phase::Failed, cause) }
    }

    /// Starts a run if one is due and nothing stands in its way.
    fn advance(&mut self, config: &LocalBootstrapConfig, state: ConfigState) -> ConfigState {
        // A config that keeps failing must not keep waking it.
        let retry_due = !self.plane.is_asleep() && state.retry_time.as_ref().is_some_and(|time| time.0 <= self.now);
        let Some(digest) = (self.digest)(config).filter(|_| state.phase == Phase::Pending || retry_due) else {
            return state;
        };
        if let Some((phase, cause)) = self.obstacle(&state.name, config) {
            return with(fresh(&state.name), phase, &cause);
        }
        self.runs = self.runs.wrapping_add(1);
        let cause = if retry_due {
            Cause::new(Reason::Retrying, state.message.clone())
        } else {
            Cause::new(Reason::Started, "")
        };
        let state = with(state, Phase::Running, &cause);
        ConfigState { run: Some(self.runs), digest: Some(digest), retry_time: None, ..state }
    }

    fn obstacle(&self, id: &str, config: &LocalBootstrapConfig) -> Option<(Phase, Cause)> {
        let awaited: Vec<_> = dependencies(config).filter(|other| !self.record.is_done(other)).collect();
        for other in &awaited {
            let fault = match self.configs.get(other) {
                None => "does not exist",
                Some(other) if !selects(other, self.plane) => "does not select this control plane",
                Some(_) => continue,
            };
            return Some((
                Phase::Failed,
                Cause::new(Reason::MissingDependency, format!("depends on {other}, which {fault}")),
            ));
        }
        if let Some(cycle) = cycle(id, self.configs, |other| self.record.is_done(other)) {
            return Some((Phase::Failed, Cause::new(Reason::DependencyCycle, cycle)));
        }
        let waiting = || Cause::new(Reason::WaitingForDependency, format!("waiting for {}", awaited.join(", ")));
        // Only a config that could run now wakes it.
        let unready = unready(self.plane, id).filter(|_| awaited.is_empty() || !self.plane.is_asleep());
        unready.or_else(|| (!awaited.is_empty()).then(waiting)).map(|cause| (Phase::Pending, cause))
    }
}

/// Whether the run of a Continuous config has succeeded, so that the phase is that of its latest check.
pub fn is_checked(state: &ConfigState) -> bool {
    state.run.is_some()
        && (state.phase == Phase::Succeeded || (state.phase == Phase::Failed && state.retry_time.is_none()))
}

fn is_restoring(plane: &LocalControlPlane) -> bool {
    match plane.condition(RESTORED) {
        Some(restored) => restored.status != ConditionStatus::True && restored.reason != Reason::DataAdopted,
        None => plane.spec.restore_from.is_some(),
    }
}

/// A paused control plane goes on serving, so its tenant could otherwise do without a member-wide config.
pub fn is_paused_for(plane: &LocalControlPlane, config: &str) -> bool {
    plane.spec.paused && !(is_member_wide(config) && plane.is_true(AVAILABLE))
}

/// Why `config` may do nothing to the control plane now.
pub fn unready(plane: &LocalControlPlane, config: &str) -> Option<Cause> {
    if is_paused_for(plane, config) {
        Some(Cause::new(Reason::Paused, "the control plane is paused"))
    } else if is_restoring(plane) {
        Some(Cause::new(Reason::WaitingForControlPlane, "the control plane's restore has not finished"))
    } else if plane.is_asleep() {
        Some(Cause::new(Reason::WaitingForControlPlane, "the control plane is asleep"))
    } else if plane.spec.replicas == 0 || !plane.is_true(AVAILABLE) {
        Some(Cause::new(Reason::WaitingForControlPlane, "the control plane is not Available"))
    } else {
        None
    }
}

fn fresh(id: &str) -> ConfigState {
    ConfigState { name: id.to_owned(), ..ConfigState::default() }
}

fn with(state: ConfigState, phase: Phase, cause: &Cause) -> ConfigState {
    ConfigState { phase, reason: cause.reason.clone(), message: cause.message.clone(), ..state }
}

/// `None` while no config selects the control plane, so that `kubectl wait` does not pass before the first arrives.
pub fn bootstrapped(states: &[ConfigState]) -> Option<Condition> {
    let first = |phase| states.iter().find(|state| state.phase == phase);
    let done = states.iter().filter(|state| state.phase == Phase::Succeeded).count();
    let progress = format!("{done} of {} configs succeeded", states.len());
    match first(Phase::Failed).or(first(Phase::Running)).or(first(Phase::Pending)) {
        None => (done > 0).then(|| Condition::new(BOOTSTRAPPED, true, Reason::Succeeded, progress)),
        Some(state) => {
            let detail = if state.message.is_empty() { "running" } else { &state.message };
            Some(Condition::new(
                BOOTSTRAPPED,
                false,
                state.reason.clone(),
                format!("{progress}; {}: {detail}", state.name),
            ))
        }
    }
}

#[cfg(test)]
mod tests;
