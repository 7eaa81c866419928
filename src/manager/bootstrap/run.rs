//! One run: the manifests, then the Job. It can be entered again at any point.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};

use super::board::Run;
use super::configs::{actions_digest, selects};
use super::job::Jobs;
use super::plan::{Cause, Outcome, unready};
use super::template::Variables;
use super::{Bootstrap, apply, job_spec, manifests, status_of};
use crate::api::bootstrap::Phase;
use crate::api::control_plane::LocalControlPlane;
use crate::manager::Context;
use crate::manager::control_plane::home;
use crate::operator::assignment::KUBECONFIG_SECRET;
use crate::reconcile::{Key, Next, is_deleting};
use crate::telemetry::chain;

/// Pods are not watched: what holds up a Job is looked up this often.
const POLL: Duration = Duration::from_secs(3);
const NEXT_TURN: Duration = Duration::from_secs(1);
/// How many runs may be applying manifests at once, so that one slow control plane or project cannot take every runner.
const APPLYING_PER_CONTROL_PLANE: usize = 8;
const APPLYING_PER_PROJECT: usize = 32;

/// Why a run stopped short.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    /// The run is over, and a later one starts afresh.
    #[error("{}", .0.message)]
    Failed(Cause),
    /// The run goes on, because a Job may exist that a new run would double.
    #[error("the member did not answer as expected")]
    Member(#[from] kube::Error),
}

impl Stop {
    pub fn failed(reason: &'static str, message: impl Into<String>) -> Self {
        Self::Failed(Cause::new(reason, message))
    }
}

pub async fn reconcile(this: &Bootstrap, key: Key) -> Result<Next, Stop> {
    let Some(run) = this.board.open(&key) else { return Ok(Next::OnChange) };
    let (outcome, next) = match advance(this, &run).await {
        Ok(None) => return Ok(Next::After(NEXT_TURN)),
        Ok(Some(outcome)) => (outcome, Ok(Next::After(POLL))),
        Err(Stop::Failed(cause)) => (Outcome::Failed(cause), Ok(Next::OnChange)),
        Err(Stop::Member(error)) => {
            let message = match &error {
                kube::Error::Api(status) => status.message.clone(),
                other => chain(other),
            };
            (Outcome::Working(Cause::new("MemberError", message)), Err(Stop::Member(error)))
        }
    };
    if this.board.report(&run, outcome) {
        this.progress.push(run.plane.clone());
    }
    next
}

/// `None` if the run has been overtaken, or must wait its turn.
async fn advance(this: &Bootstrap, run: &Run) -> Result<Option<Outcome>, Stop> {
    let (client, namespace) = (&this.cx.client, &run.plane.namespace);
    let plane = Api::<LocalControlPlane>::namespaced(client.clone(), namespace).get_opt(&run.plane.name).await?;
    let config = run.config.split_once('/').and_then(|(namespace, name)| this.configs.get(&Key::new(namespace, name)));
    let (Some(plane), Some(project)) = (plane, this.project(namespace)) else { return Ok(None) };
    let mut states = status_of(&plane).into_iter().flat_map(|status| &status.configs);
    let state = states.find(|state| state.phase == Phase::Running && Run::of(&plane, state).as_ref() == Some(run));
    let Some(state) = state.filter(|_| !is_deleting(&plane) && !is_deleting(&*project)) else { return Ok(None) };

    let jobs = Jobs::new(client, &project, run);
    let existing = jobs.find().await?;
    if let Some(job) = &existing
        && let Some(outcome) = jobs.conclude(job).await?
    {
        return Ok(Some(outcome));
    }
    let Some(config) = config.filter(|config| !is_deleting(&**config) && selects(config, &plane)) else {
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

    let variables = Variables::new(&plane, &project);
    let job_spec = config.spec.job_template.as_ref().map(|spec| job_spec::build(spec, &run.job_name(), &variables));
    let job_spec = job_spec.transpose().map_err(|invalid| Stop::failed("InvalidJob", invalid.to_string()))?;
    let Some(kubeconfig) = admin_kubeconfig(&this.cx, &plane).await? else {
        return Ok(Some(Outcome::Working(Cause::new("WaitingForControlPlane", "it has no kubeconfig yet"))));
    };
    if existing.is_none() && !config.spec.manifests.is_empty() {
        let group = run.plane.to_string();
        let Some(_on_plane) = this.board.take_turn(&group, APPLYING_PER_CONTROL_PLANE) else { return Ok(None) };
        let Some(_in_project) = this.board.take_turn(namespace, APPLYING_PER_PROJECT) else { return Ok(None) };
        let objects = manifests::load(client, &config, &variables).await?;
        apply::all(&kubeconfig, &run.config, objects).await.map_err(Stop::Failed)?;
    }
    let Some(job_spec) = job_spec else { return Ok(Some(Outcome::Succeeded)) };
    let job = jobs.start(existing, &job_spec, &config.namespace().unwrap_or_default(), kubeconfig).await?;
    jobs.progress(&job).await.map(Some)
}

/// From the control plane's own namespace. The copy beside it, like its status, may be a tenant's work.
async fn admin_kubeconfig(cx: &Context, plane: &LocalControlPlane) -> kube::Result<Option<Vec<u8>>> {
    let Some(home) = home::cached(cx, plane) else { return Ok(None) };
    let secret = Api::<Secret>::namespaced(cx.client.clone(), &home.name_any()).get_opt(KUBECONFIG_SECRET).await?;
    Ok(secret.and_then(|secret| Some(secret.data?.remove("value")?.0)))
}
