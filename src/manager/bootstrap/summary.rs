//! A config's own status: counts over the control planes that it selects.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::Api;

use super::configs::{self, Configs, FIELD_MANAGER, selected};
use super::controller::Bootstrap;
use super::outcome::Cause;
use super::plan::{is_checked, unready};
use crate::api::bootstrap::{
    BootstrapConfigStatus, ConfigFailure, ConfigState, LocalBootstrapConfig, MAX_FAILURES, Phase, RunPolicy,
};
use crate::api::conditions::{Condition, READY, STALLED};
use crate::api::control_plane::LocalControlPlane;
use crate::api::reason::Reason;
use crate::reconcile::{Key, Next, apply_status, is_deleting};

/// Counting costs as much as the config selects, and each of those control planes asks for it as it changes.
/// A pause in proportion merges the requests.
const PAUSE_PER_CONTROL_PLANE: Duration = Duration::from_micros(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A failure needs a person once it has outlasted the arrival of a folder's other objects.
const STALLS_AFTER_FAILURES: i32 = 3;
const STALLS_AFTER: Duration = Duration::from_secs(10);
const MAX_FAILURE_MESSAGE: usize = 512;

pub async fn reconcile(this: &Bootstrap, key: Key) -> kube::Result<Next> {
    let Some(config) = this.configs.get(&key) else { return Ok(Next::OnChange) };
    let Some(digest) = this.digests.of(&config) else { return Ok(Next::OnChange) };
    let mut planes = selected(&this.cx.control_planes, &config);
    planes.retain(|plane| !is_deleting(&**plane));
    let now = Timestamp::now();
    let is_new = is_new(&config, now);
    let status = summarize(&config, &digest, &configs::visible(&this.configs, &key.namespace), &planes, now);
    apply_status(&Api::namespaced(this.cx.client.clone(), &key.namespace), &*config, FIELD_MANAGER, &status).await?;
    tokio::time::sleep(LONGEST_PAUSE.min(PAUSE_PER_CONTROL_PLANE.mul_f64(planes.len() as f64))).await;
    Ok(if is_new && status.conditions.iter().any(lacks_dependency) {
        Next::After(STALLS_AFTER)
    } else {
        Next::OnChange
    })
}

fn is_new(config: &LocalBootstrapConfig, now: Timestamp) -> bool {
    config.metadata.creation_timestamp.as_ref().is_some_and(|created| now < created.0 + STALLS_AFTER)
}

fn lacks_dependency(ready: &Condition) -> bool {
    matches!(ready.reason, Reason::MissingDependency | Reason::DependencyCycle)
}

fn summarize(
    config: &LocalBootstrapConfig,
    digest: &str,
    others: &Configs,
    planes: &[Arc<LocalControlPlane>],
    now: Timestamp,
) -> BootstrapConfigStatus {
    let id = configs::id(config);
    let states: Vec<(&LocalControlPlane, &ConfigState)> = (planes.iter())
        .filter_map(|plane| Some((&**plane, plane.config_state(&id)?)))
        // A state that is about to be replaced says nothing of the config as it stands.
        .filter(|(_, state)| {
            let is_final = state.phase == Phase::Succeeded && config.spec.run_policy == RunPolicy::Once;
            is_final || state.digest.as_ref().is_none_or(|ran| ran == digest)
        })
        .collect();
    let count = |phase| states.iter().filter(|(_, state)| state.phase == phase).count();
    let first = |phase| states.iter().find(|(_, state)| state.phase == phase && !state.message.is_empty());
    let (succeeded, matched) = (count(Phase::Succeeded), planes.len());
    let progress = format!("succeeded on {succeeded} of {matched} control planes");
    // One that has never started has no states.
    let stateless = |plane: &&Arc<LocalControlPlane>| plane.config_states().is_empty();
    let waiting = planes.iter().filter(stateless).find_map(|plane| {
        let Cause { reason, message } = unready(plane, &id)?;
        Some(Condition::new(READY, false, reason, format!("{}: {message}", Key::of(&**plane))))
    });
    let ready = if matched > 0 && succeeded == matched {
        Condition::new(READY, true, Reason::Succeeded, progress)
    } else if let Some((plane, state)) = first(Phase::Failed).or(first(Phase::Running)).or(first(Phase::Pending)) {
        Condition::new(READY, false, state.reason.clone(), format!("{}: {}", Key::of(*plane), state.message))
    } else if let Some(broken) = states.is_empty().then(|| broken_dependency(&id, config, others)).flatten() {
        broken
    } else if matched > 0 {
        waiting.unwrap_or_else(|| Condition::new(READY, false, Reason::Started, progress))
    } else if configs::selects_nothing(config) {
        Condition::new(READY, false, Reason::NoMatch, "an empty selector selects nothing")
    } else {
        Condition::new(READY, false, Reason::NoMatch, "the selector matches no control plane")
    };
    // A run that is being tried again has still failed.
    let failing = states.iter().filter(|(_, state)| state.phase == Phase::Failed || state.failures.is_some());
    let failures = failing.clone().take(MAX_FAILURES).map(|(plane, state)| ConfigFailure {
        member: None,
        control_plane: Some(Key::of(*plane).to_string()),
        reason: state.reason.clone(),
        message: state.message[..state.message.floor_char_boundary(MAX_FAILURE_MESSAGE)].to_owned(),
    });
    let has_stalled =
        failing.clone().any(|(_, state)| state.failures >= Some(STALLS_AFTER_FAILURES) || is_checked(state))
            || (lacks_dependency(&ready) && !is_new(config, now));
    let stalled = has_stalled.then(|| ready.implies(STALLED));
    let previous = config.status.as_ref().map_or(&[][..], |status| &status.conditions);
    BootstrapConfigStatus {
        observed_generation: config.metadata.generation,
        matched: matched.try_into().ok(),
        succeeded: succeeded.try_into().ok(),
        running: count(Phase::Running).try_into().ok(),
        failed: count(Phase::Failed).try_into().ok(),
        failures: failures.collect(),
        conditions: [ready]
            .into_iter()
            .chain(stalled)
            .map(|it| it.following(previous, config.metadata.generation, now))
            .collect(),
    }
}

fn broken_dependency(id: &str, config: &LocalBootstrapConfig, others: &Configs) -> Option<Condition> {
    if let Some(missing) = configs::dependencies(config).find(|other| !others.contains_key(other)) {
        let message = format!("depends on {missing}, which does not exist");
        return Some(Condition::new(READY, false, Reason::MissingDependency, message));
    }
    configs::cycle(id, others, |_| false).map(|cycle| Condition::new(READY, false, Reason::DependencyCycle, cycle))
}
