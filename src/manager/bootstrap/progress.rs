//! Stores one control plane's plan, then hands out its runs and clears away its old Jobs.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};

use super::active_runs::Run;
use super::configs::FIELD_MANAGER;
use super::controller::Bootstrap;
use super::plan::{Known, Plan, bootstrapped, is_checked, plan};
use super::{configs, job};
use crate::api::bootstrap::{BootstrapStatus, ConfigState, Phase, RECORD};
use crate::api::conditions::Condition;
use crate::api::control_plane::{ControlPlaneStatus, LocalControlPlane};
use crate::api::names::job_namespace;
use crate::api::reason::Reason;
use crate::contract::{Restore, StoredInConfigMap};
use crate::manager::own_namespace;
use crate::manager::own_role::{ManagerRole, bind_manager_role};
use crate::reconcile::{Key, MetadataPatch, Next, apply_status, delete_exactly, is_deleting, is_status_applied};

pub async fn reconcile(this: &Bootstrap, key: Key) -> kube::Result<Next> {
    let Some(project) = this.project(&key.namespace) else {
        this.active.assign(&key, &[]);
        return Ok(Next::OnChange);
    };
    let job_namespace = job_namespace(&project.uid().unwrap_or_default());
    let mut jobs = this.jobs.in_namespace(&job_namespace);
    jobs.retain(|job| job::control_plane_of(job).as_ref() == Some(&key) && !is_deleting(&**job));

    let cached = this.cx.control_planes.get(&key).filter(|plane| !is_deleting(&**plane));
    for state in cached.iter().flat_map(|plane| plane.config_states()) {
        if is_checked(state) && this.config(&state.name).is_some_and(|config| config.spec.is_continuous()) {
            this.checks.push(Run::key_of(&key, &state.name));
        }
    }
    let untouched = |plane: &LocalControlPlane| {
        let plan = plan_for(this, plane, &[]);
        let running = plan.status.configs.iter().any(|state| state.phase == Phase::Running);
        let stored = plan.annotation.is_none() && is_status_applied(plane, FIELD_MANAGER, &status(plane, &plan.status));
        (stored && !running && unwanted(&jobs, &runs(plane, &plan.status)).is_empty()).then_some(plan.status)
    };
    if let Some(status) = cached.as_deref().and_then(untouched) {
        this.active.assign(&key, &[]);
        return Ok(if cached.is_some_and(|plane| plane.is_asleep()) { Next::OnChange } else { next_retry(&status) });
    }

    // The cache may not show this controller's last write yet, and acting on that could start a second run.
    let api = Api::<LocalControlPlane>::namespaced(this.cx.client.clone(), &key.namespace);
    let (mut kept, mut going, mut next) = (Vec::new(), Vec::new(), Next::OnChange);
    if let Some(plane) = api.get_opt(&key.name).await?.filter(|plane| !is_deleting(plane)) {
        let plan = plan_for(this, &plane, &restored(this, &plane).await?);
        store(this, &api, &plane, &plan).await?;
        let running = plan.status.configs.iter().filter(|state| state.phase == Phase::Running);
        going = running.filter_map(|state| Run::of(&plane, state)).collect();
        (kept, next) = (runs(&plane, &plan.status), next_retry(&plan.status));
    }
    this.active.assign(&key, &going);
    going.iter().for_each(|run| this.runs.push(run.key()));
    for job in unwanted(&jobs, &kept) {
        bind_manager_role(&this.cx.client, &job_namespace, ManagerRole::Hosting).await?;
        delete_exactly(&Api::<Job>::namespaced(this.cx.client.clone(), &job_namespace), job).await?;
    }
    Ok(next)
}

/// What a restore vouches for. From the first run on, the status has it.
async fn restored(this: &Bootstrap, plane: &LocalControlPlane) -> kube::Result<Vec<String>> {
    let is_new = plane.spec.restore_from.is_some() && plane.bootstrap().is_none_or(|status| status.runs == 0);
    let Some(home) = own_namespace::cached(&this.cx.namespaces, plane).filter(|_| is_new) else {
        return Ok(Vec::new());
    };
    let stored = Api::<ConfigMap>::namespaced(this.cx.client.clone(), &home.name_any()).get_opt(Restore::NAME).await?;
    Ok(stored.and_then(|stored| Restore::parse(&stored).ok()).map(|restore| restore.bootstrapped).unwrap_or_default())
}

fn plan_for(this: &Bootstrap, plane: &LocalControlPlane, restored: &[String]) -> Plan {
    // Only control planes with a namespace are few. A state for each config on each of the others would fill etcd.
    let configs = match own_namespace::cached(&this.cx.namespaces, plane) {
        Some(_) => configs::visible(&this.configs, &plane.namespace().unwrap_or_default()),
        None => configs::Configs::new(),
    };
    let mut outcomes = this.active.outcomes(plane);
    let checked = plane.config_states().iter().filter(|state| is_checked(state));
    outcomes.extend(checked.filter_map(|state| this.drift.outcome(&Run::of(plane, state)?)));
    plan(plane, &configs, &Known { outcomes, digest: &|config| this.digests.of(config), restored }, Timestamp::now())
}

/// The annotation goes first: a status that says Succeeded without its entry means that someone took the entry out.
async fn store(
    this: &Bootstrap,
    api: &Api<LocalControlPlane>,
    plane: &LocalControlPlane,
    plan: &Plan,
) -> kube::Result<()> {
    if let Some(record) = &plan.annotation {
        let patch = MetadataPatch::at_version(plane.resource_version()).by(FIELD_MANAGER);
        patch.annotation(RECORD, Some(record)).send(api, &plane.name_any()).await?;
    }
    if !apply_status(api, plane, FIELD_MANAGER, &status(plane, &plan.status)).await? {
        return Ok(());
    }
    let before = plane.config_states();
    let same_phase = |state: &ConfigState| before.iter().any(|old| old.name == state.name && old.phase == state.phase);
    for ConfigState { name, phase, message, run, .. } in plan.status.configs.iter().filter(|state| !same_phase(state)) {
        match phase {
            Phase::Succeeded if run.is_some() => {
                this.cx.events.normal(plane, Reason::BootstrapSucceeded, &format!("{name} succeeded")).await;
            }
            Phase::Failed => {
                this.cx.events.warning(plane, Reason::BootstrapFailed, &format!("{name}: {message}")).await
            }
            _ => {}
        }
    }
    Ok(())
}

/// This controller's part of the status: nothing, on a control plane that no config has ever run on.
fn status(plane: &LocalControlPlane, bootstrap: &BootstrapStatus) -> ControlPlaneStatus {
    let stamp = |it: Condition| it.following(plane.conditions(), plane.metadata.generation, Timestamp::now());
    ControlPlaneStatus {
        bootstrap: (*bootstrap != BootstrapStatus::default() || plane.bootstrap().is_some()).then(|| bootstrap.clone()),
        conditions: bootstrapped(&bootstrap.configs).map(stamp).into_iter().collect(),
        ..ControlPlaneStatus::default()
    }
}

/// The latest run of each config. Its Job stays, for its log.
fn runs(plane: &LocalControlPlane, status: &BootstrapStatus) -> Vec<Run> {
    status.configs.iter().filter_map(|state| Run::of(plane, state)).collect()
}

fn unwanted<'a>(jobs: &'a [Arc<Job>], kept: &[Run]) -> Vec<&'a Job> {
    let names: Vec<_> = kept.iter().map(Run::job_name).collect();
    jobs.iter().map(|job| &**job).filter(|job| !names.contains(&job.name_any())).collect()
}

fn next_retry(status: &BootstrapStatus) -> Next {
    let first = status.configs.iter().filter_map(|state| Some(state.retry_time.as_ref()?.0)).min();
    first.map_or(Next::OnChange, |time| {
        Next::After(Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default())
    })
}
