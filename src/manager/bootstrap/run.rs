//! One run: the manifests, then the Job. It can be entered again at any point.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};

use super::active_runs::Run;
use super::configs::{actions_digest, selects};
use super::controller::Bootstrap;
use super::job::Jobs;
use super::outcome::{Cause, Outcome, Stop};
use super::plan::unready;
use super::prepare::{Input, Prepared};
use super::{apply, template};
use crate::api::bootstrap::{LocalBootstrapConfig, Phase};
use crate::api::control_plane::LocalControlPlane;
use crate::api::names::job_namespace;
use crate::api::reason::Reason;
use crate::contract::secrets::{KUBECONFIG_KEY, KUBECONFIG_SECRET};
use crate::manager::{Context, own_namespace};
use crate::reconcile::{Key, Next, is_deleting};
use crate::telemetry::chain;

/// Pods are not watched: what holds up a Job is looked up this often.
const POLL: Duration = Duration::from_secs(3);
const NEXT_TURN: Duration = Duration::from_secs(1);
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
    let (group, mut turns) = (run.plane.to_string(), Vec::new());
    if !has_job && config_of(this, run).is_some_and(|config| !config.spec.manifests.is_empty()) {
        for (group, limit) in [(&group, APPLYING_PER_CONTROL_PLANE), (namespace, APPLYING_PER_PROJECT)] {
            let Some(turn) = this.active.take_turn(group, limit) else { return Ok(None) };
            turns.push(turn);
        }
    }
    let planes = Api::<LocalControlPlane>::namespaced(client.clone(), namespace);
    let Some(plane) = planes.get_opt(&run.plane.name).await? else { return Ok(None) };
    let mut states = plane.bootstrap().into_iter().flat_map(|status| &status.configs);
    let state = states.find(|state| state.phase == Phase::Running && Run::of(&plane, state).as_ref() == Some(run));
    let Some(state) = state.filter(|_| !is_deleting(&plane) && !is_deleting(&*project)) else { return Ok(None) };

    let jobs = Jobs::new(client, &project, run);
    let existing = jobs.find().await?;
    if let Some(job) = &existing
        && let Some(outcome) = jobs.conclude(job).await?
    {
        return Ok(Some(outcome));
    }
    let Some(config) = config_of(this, run).filter(|config| selects(config, &plane)) else {
        return Ok(Some(Outcome::Superseded));
    };
    if state.digest != Some(actions_digest(&config)) {
        return Ok(Some(Outcome::Superseded));
    }
    if let Some(job) = existing.as_ref().filter(|job| !super::job::is_suspended(job)) {
        return jobs.progress(job).await.map(Some);
    }
    if let Some(cause) = unready(&plane) {
        return Ok(Some(Outcome::Working(cause)));
    }

    let Some(kubeconfig) = admin_kubeconfig(&this.cx, &plane).await? else {
        return Ok(Some(Outcome::Working(Cause::new(Reason::WaitingForControlPlane, "it has no kubeconfig yet"))));
    };
    let variables = template::variables(&plane, &project);
    let input = Input { run, config: &config, variables, with_manifests: existing.is_none() };
    let wanted = || {
        this.active.open(&run.key()).as_ref() == Some(run)
            && config_of(this, run).is_some_and(|current| current.spec == config.spec)
            && this.cx.control_planes.get(&run.plane).is_some_and(|current| !current.spec.paused)
    };
    let Some(Prepared { items, job, room: _room }) = this.preparer.prepare(&input, wanted).await? else {
        return Ok(None);
    };
    if !items.is_empty() {
        apply::all(&kubeconfig, &run.config, items).await.map_err(Stop::Failed)?;
    }
    drop(turns);
    let Some(job) = job else { return Ok(Some(Outcome::Succeeded)) };
    let job = jobs.start(existing, &job, &config.namespace().unwrap_or_default(), kubeconfig).await?;
    jobs.progress(&job).await.map(Some)
}

fn config_of(this: &Bootstrap, run: &Run) -> Option<Arc<LocalBootstrapConfig>> {
    let (namespace, name) = run.config.split_once('/')?;
    this.configs.get(&Key::new(namespace, name)).filter(|config| !is_deleting(&**config))
}

/// From the control plane's own namespace. The copy beside it, like its status, may have been written by a tenant.
async fn admin_kubeconfig(cx: &Context, plane: &LocalControlPlane) -> kube::Result<Option<Vec<u8>>> {
    let Some(home) = own_namespace::cached(&cx.namespaces, plane) else { return Ok(None) };
    let secret = Api::<Secret>::namespaced(cx.client.clone(), &home.name_any()).get_opt(KUBECONFIG_SECRET).await?;
    Ok(secret.and_then(|secret| Some(secret.data?.remove(KUBECONFIG_KEY)?.0)))
}
