//! A project's own control plane, and the project's condition ControlPlaneReady.

use std::sync::Arc;

use jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::{Api, Resource, ResourceExt};
use serde_json::json;

use crate::api::conditions::{self, Condition, READY};
use crate::api::control_plane::{ControlPlaneSpec, LocalControlPlane};
use crate::api::project::{LocalProject, OWN_CONTROL_PLANE};
use crate::manager::Context;
use crate::manager::project::owns;
use crate::operator::without_local_kinds;
use crate::reconcile::{Key, Next, Queue, apply_status, is_deleting};

pub const NAME: &str = "project-control-plane";
const FIELD_MANAGER: &str = "airfield-project-control-plane";
const CONTROL_PLANE_READY: &str = "ControlPlaneReady";

pub async fn run(cx: Arc<Context>) {
    let queue = Queue::new(NAME);
    queue.on(&cx.projects, |project| [Key::of(project)]).on(&cx.namespaces, |namespace| [Key::of(namespace)]).on(
        &cx.control_planes,
        |plane| {
            plane.namespace().filter(|_| plane.name_any() == OWN_CONTROL_PLANE).map(|project| Key::cluster(&project))
        },
    );
    queue.run(super::CONCURRENCY, |key| reconcile(&cx, key)).await;
}

async fn reconcile(cx: &Context, key: Key) -> kube::Result<Next> {
    let Some(project) = cx.projects.get(&key).filter(|project| !is_deleting(&**project)) else {
        return Ok(Next::OnChange);
    };
    let before = project.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let (status, next) = match &project.spec.control_plane {
        // The control plane stays: only deleting it destroys its data.
        None if conditions::find(before, CONTROL_PLANE_READY).is_some() => (json!({}), Next::OnChange),
        None => return Ok(Next::OnChange),
        Some(spec) => {
            let (condition, next) = match provide(cx, &project, spec).await {
                Ok(condition) => (condition, Next::OnChange),
                Err(kube::Error::Api(refusal)) if refusal.is_invalid() || refusal.is_forbidden() => {
                    (not_ready("Refused", &without_local_kinds(&refusal.message)), Next::After(super::RESYNC))
                }
                Err(error) => return Err(error),
            };
            (json!({"conditions": [condition.following(before, project.metadata.generation, Timestamp::now())]}), next)
        }
    };
    apply_status(&Api::all(cx.client.clone()), &*project, FIELD_MANAGER, &status).await?;
    Ok(next)
}

async fn provide(cx: &Context, project: &LocalProject, spec: &ControlPlaneSpec) -> kube::Result<Condition> {
    let namespace = project.name_any();
    if !cx.namespaces.get(&Key::cluster(&namespace)).is_some_and(|home| owns(project, &home) && !is_deleting(&*home)) {
        return Ok(not_ready("WaitingForNamespace", "The project has no namespace yet"));
    }
    let plane = match cx.control_planes.get(&Key::new(&namespace, OWN_CONTROL_PLANE)) {
        Some(plane) if is_deleting(&*plane) => {
            return Ok(not_ready("Deleting", "A new one follows when this one is gone"));
        }
        Some(plane) if plane.spec == *spec => plane,
        _ => {
            // No ownerReference: the garbage collector must never delete a control plane.
            let (api_version, kind) = (LocalControlPlane::api_version(&()), LocalControlPlane::kind(&()));
            let wanted =
                json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": OWN_CONTROL_PLANE}, "spec": spec});
            let api = Api::<LocalControlPlane>::namespaced(cx.client.clone(), &namespace);
            Arc::new(
                api.patch(OWN_CONTROL_PLANE, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(wanted)).await?,
            )
        }
    };
    let ready = plane.status.as_ref().and_then(|status| conditions::find(&status.conditions, READY));
    let is_current = |ready: &&Condition| plane.spec.paused || ready.observed_generation == plane.metadata.generation;
    Ok(match ready.filter(is_current) {
        Some(ready) => Condition::new(CONTROL_PLANE_READY, ready.status, &ready.reason, &ready.message),
        None => not_ready("Progressing", "Waiting for the control plane's status"),
    })
}

fn not_ready(reason: &str, message: &str) -> Condition {
    Condition::new(CONTROL_PLANE_READY, false, reason, message)
}
