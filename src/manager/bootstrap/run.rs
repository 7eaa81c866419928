//! One run: the manifests, then the Job. It can be entered again at any point.

use std::time::Duration;

use jiff::Timestamp;
use kube::{Api, ResourceExt};

use super::active_runs::Run;
use super::configs::selects;
use super::controller::Bootstrap;
use super::job::Jobs;
use super::outcome::{Cause, Outcome, Stop};
use super::plan::{is_paused_for, unready};
use super::prepare::{Input, Prepared};
use super::{apply, template};
use crate::api::bootstrap::{LocalBootstrapConfig, Phase};
use crate::api::control_plane::LocalControlPlane;
use crate::api::names::{BOOTSTRAP_FINALIZER, job_namespace};
use crate::api::reason::Reason;
use crate::reconcile::{Key, Next, has_finalizer, is_deleting};
use crate::telemetry::chain;

/// Pods are not watched: what holds up a Job is looked up this often.
const POLL: Duration = Duration::from_secs(3);
const NEXT_TURN: Duration = Duration::from_secs(1);
const COPIES_MAY_LAG: Duration = Duration::from_secs(3);
/// How many runs may be applying manifests at once, so that one slow control plane or project cannot take every runner.
const APPLYING_PER_CONTROL_PLANE: usize = 8;
const APPLYING_PER_PROJECT: usize = 32;

pub async fn reconcile(this: &Bootstrap, key: Key) -> Result<Next, Stop> {
    let Some(run) = this.active.open(&key) else { return Ok(Next::OnChange) };
    let (outcome, next) = match advance(this, &run).await {
        Ok(None) => return Ok(Next::After(NEXT_TURN)),
        Ok(Some(outcome)) => (outcome, Ok(Next::After(POLL))),
        Err(Stop::Failed(cause)) => (Outcome::Failed(cause), Ok(Next::OnChange)),
        Err(Stop::Member(error)) => {
            let message = match &error {
                kube::Error::Api(status) => status.message.clone(),
                other => chain(other),
            };
            (Outcome::Working(Cause::new(Reason::MemberError, message)), Err(Stop::Member(error)))
        }
    };
    if this.active.report(&run, outcome) {
        this.progress.push(run.plane.clone());
    }
    next
}

/// `None` if the run has been overtaken, or must wait its turn.
async fn advance(this: &Bootstrap, run: &Run) -> Result<Option<Outcome>, Stop> {
    let (client, namespace) = (&this.cx.client, &run.plane.namespace);
    let Some(project) = this.project(namespace) else { return Ok(None) };
    // The turn comes first, so that a run that must wait sends no request.
    let has_job = this.jobs.contains(&Key::new(&job_namespace(&project.uid().unwrap_or_default()), &run.job_name()));
    let (group, pair, mut turns) = (run.plane.to_string(), run.key().to_string(), Vec::new());
    // A check for drift may still be applying the manifests as they were.
    let Some(_alone) = this.active.take_turn(&pair, 1) else { return Ok(None) };
    if !has_job && this.config(&run.config).is_some_and(|config| !config.spec.manifests.is_empty()) {
        for (group, limit) in [(&group, APPLYING_PER_CONTROL_PLANE), (namespace, APPLYING_PER_PROJECT)] {
            let Some(turn) = this.active.take_turn(group, limit) else { return Ok(None) };
            turns.push(turn);
        }
    }
    let planes = Api::<LocalControlPlane>::namespaced(client.clone(), namespace);
    let Some(plane) = planes.get_opt(&run.plane.name).await? else { return Ok(None) };
    let mut states = plane.config_states().iter();
    let state = states.find(|state| state.phase == Phase::Running && Run::of(&plane, state).as_ref() == Some(run));
    let Some(state) = state.filter(|_| !is_deleting(&plane) && !is_deleting(&*project)) else { return Ok(None) };

    let jobs = Jobs::new(client, &project, run);
    let existing = jobs.find().await?;
    if let Some(job) = &existing
        && let Some(outcome) = jobs.conclude(job).await?
    {
        return Ok(Some(outcome));
    }
    let Some(config) = this.config(&run.config).filter(|config| selects(config, &plane)) else {
        return Ok(Some(Outcome::Superseded));
    };
    let Some(digest) = this.digests.of(&config) else { return Ok(None) };
    if state.digest != Some(digest) {
        return Ok(Some(Outcome::Superseded));
    } else if config.spec.deletes_its_objects() && !has_finalizer(&*config, BOOTSTRAP_FINALIZER) {
        return Ok(None);
    }
    if let Some(job) = existing.as_ref().filter(|job| !super::job::is_suspended(job)) {
        return jobs.progress(job).await.map(Some);
    }
    if let Some(cause) = unready(&plane, &run.config) {
        return Ok(Some(Outcome::Working(cause)));
    }

    let Some(kubeconfig) = this.admin_kubeconfig(&plane).await? else {
        return Ok(Some(Outcome::Working(Cause::new(Reason::WaitingForControlPlane, "it has no kubeconfig yet"))));
    };
    let variables = template::variables(&plane, &project);
    let input = Input { run, config: &config, variables, with_manifests: existing.is_none() };
    let wanted = || {
        this.active.open(&run.key()).as_ref() == Some(run)
            && this.config(&run.config).is_some_and(|current| current.spec == config.spec)
            && this.cx.control_planes.get(&run.plane).is_some_and(|current| !is_paused_for(&current, &run.config))
    };
    let Some(Prepared { items, job, room: _room }) = this.preparer.prepare(&input, wanted).await? else {
        return Ok(None);
    };
    if job.as_ref().is_some_and(|job| job.references.iter().any(|(_, optional)| *optional)) && was_just_written(&config)
    {
        return Ok(None);
    }
    if config.spec.is_continuous() && input.with_manifests {
        let settled = apply::all(&kubeconfig.own, &config, items, &this.drift.settled(&run.key())).await;
        this.drift.succeed(run, settled.map_err(Stop::Failed)?);
        this.checks.push(run.key());
    } else if !items.is_empty() {
        apply::all(&kubeconfig.own, &config, items, &Default::default()).await.map_err(Stop::Failed)?;
    }
    drop(turns);
    let Some(job) = job else { return Ok(Some(Outcome::Succeeded)) };
    let job = jobs.start(existing, &job, &config.namespace().unwrap_or_default(), kubeconfig.for_jobs).await?;
    jobs.progress(&job).await.map(Some)
}

/// The hub copies a config's sources after the config, and a Job would start without those that are optional.
fn was_just_written(config: &LocalBootstrapConfig) -> bool {
    let writes = config.managed_fields().iter().filter(|entry| entry.subresource.is_none());
    let age = writes.filter_map(|entry| entry.time.as_ref()).max().map(|time| Timestamp::now().duration_since(time.0));
    age.is_some_and(|age| age.unsigned_abs() < COPIES_MAY_LAG)
}
