//! Deleting a project: its contents, then its namespaces. Every decision here reads the member, not a cache.

use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{DeleteParams, ListParams, Preconditions};
use kube::core::DeserializeGuard;
use kube::{Api, CustomResourceExt, ResourceExt};

use super::namespace::owns;
use super::report::report;
use super::status::{State, is_protected};
use crate::api::bootstrap::LocalBootstrapConfig;
use crate::api::claim::CLAIM_LABEL;
use crate::api::conditions::READY;
use crate::api::control_plane::LocalControlPlane;
use crate::api::fleet_terms::in_fleet_terms;
use crate::api::names::{self, PROJECT_DELETING_LABEL, PROJECT_FINALIZER as FINALIZER};
use crate::api::project::LocalProject;
use crate::api::project_move::is_clearing;
use crate::api::reason::Reason;
use crate::manager::Context;
use crate::reconcile::{Decoded, MetadataPatch, Next, delete_exactly, has_finalizer, is_deleting, remove_finalizer};

/// Bootstrap configs are not watched here, and someone's finalizer may hold one.
const RECHECK: Duration = Duration::from_secs(5);

pub async fn proceed(cx: &Context, project: &LocalProject) -> kube::Result<Next> {
    let outcome = take_next_step(cx, project).await;
    if let Some(why) = outcome.as_ref().err().and_then(refusal) {
        report(cx, project, &State::DeletionRefused(why)).await?;
        return Ok(Next::After(RECHECK));
    }
    outcome
}

/// The message with which the member's admission refused a request. A policy or a webhook chooses its own code.
pub fn refusal_of(error: &kube::Error) -> Option<String> {
    let kube::Error::Api(status) = error else { return None };
    let is_refusal = matches!(status.code, 400 | 401 | 403 | 413 | 422) || status.message.contains("webhook");
    is_refusal.then(|| in_fleet_terms(&status.message).to_string())
}

pub fn refusal(error: &kube::Error) -> Option<String> {
    refusal_of(error).map(|why| format!("the member refuses the deletion: {why}"))
}

async fn take_next_step(cx: &Context, project: &LocalProject) -> kube::Result<Next> {
    if !has_finalizer(project, FINALIZER) {
        return Ok(Next::OnChange);
    }
    if is_uninstall(cx, LocalProject::crd_name(), project).await? {
        tracing::info!(project = project.name_any(), "the CRD is being deleted; the project's namespaces stay");
    } else {
        let namespaces = Api::<Namespace>::all(cx.client.clone());
        let home = namespaces.get_opt(&project.name_any()).await?.filter(|namespace| owns(project, namespace));
        // On the hub it is also the claim of the project, which lives on.
        let stays = |home: &Namespace| home.labels().contains_key(CLAIM_LABEL) && is_clearing(project.annotations());
        if let Some(home) = &home
            && let Some(state) = empty(cx, home, stays(home)).await?
        {
            report(cx, project, &state).await?;
            return Ok(Next::After(RECHECK));
        }
        // A control plane's own namespace is its finalizer's to delete or retain.
        let jobs = namespaces.get_opt(&names::job_namespace(&project.uid().unwrap_or_default())).await?;
        for namespace in
            jobs.iter().filter(|namespace| owns(project, namespace)).chain(home.iter().filter(|it| !stays(it)))
        {
            delete_exactly(&namespaces, namespace).await?;
        }
    }
    remove_finalizer(&Api::all(cx.client.clone()), project, FINALIZER).await?;
    Ok(Next::OnChange)
}

/// Whether `object` is going because the CRD `crd` is, or was before it was installed again.
pub async fn is_uninstall(cx: &Context, crd: &str, object: &impl kube::Resource) -> kube::Result<bool> {
    let definitions = Api::<CustomResourceDefinition>::all(cx.client.clone());
    let definition = definitions.get_metadata_opt(crd).await?;
    Ok(definition.is_none_or(|crd| is_deleting(&crd) || crd.creation_timestamp() > object.meta().deletion_timestamp))
}

/// Deletes what the namespace holds. `None` once nothing is left.
async fn empty(cx: &Context, home: &Namespace, stays: bool) -> kube::Result<Option<State>> {
    let name = home.name_any();
    if !stays && !home.labels().contains_key(PROJECT_DELETING_LABEL) {
        // The admission policy refuses creates from here on.
        let patch = MetadataPatch::for_uid(home.uid()).label(PROJECT_DELETING_LABEL, "true");
        patch.send(&Api::<Namespace>::all(cx.client.clone()), &name).await?;
    }
    let plane_api = Api::<DeserializeGuard<LocalControlPlane>>::namespaced(cx.client.clone(), &name);
    let planes = plane_api.list(&ListParams::default()).await?.items;
    // One that does not decode may be protected.
    let guarded = |plane: &&DeserializeGuard<_>| plane.0.as_ref().map_or(!is_deleting(*plane), is_protected);
    if let Some(plane) = planes.iter().find(guarded) {
        return Ok(Some(State::Blocked(plane.name_any())));
    }
    for plane in planes.iter().filter(|plane| !is_deleting(*plane)) {
        // Kubernetes answers 409 for ever to a delete that names a version and drops one of these finalizers.
        for policy in ["orphan", "foregroundDeletion"] {
            remove_finalizer(&plane_api, plane, policy).await?;
        }
        // Protection that was turned on since the list makes this a conflict.
        let seen = Preconditions { uid: plane.uid(), resource_version: plane.resource_version() };
        plane_api.delete(&plane.name_any(), &DeleteParams::background().preconditions(seen)).await?;
    }
    let config_api = Api::<Decoded<LocalBootstrapConfig>>::namespaced(cx.client.clone(), &name);
    let mut configs = config_api.list(&ListParams::default()).await?.items;
    if configs.iter().any(|config| !is_deleting(config)) {
        config_api.delete_collection(&DeleteParams::background(), &ListParams::default()).await?;
        configs = config_api.list(&ListParams::default()).await?.items;
    }
    if let Some(why) = planes.iter().find_map(|plane| why_blocked(plane.0.as_ref().ok()?)) {
        return Ok(Some(State::DeletionRefused(why)));
    }
    let left = planes.len() + configs.len();
    Ok((left > 0).then_some(State::Emptying(left)))
}

fn why_blocked(plane: &LocalControlPlane) -> Option<String> {
    let ready = plane.condition(READY)?;
    (ready.reason == Reason::DeletionBlocked).then(|| format!("control plane {}: {}", plane.name_any(), ready.message))
}
