//! A project's own control plane, and the project's condition ControlPlaneReady.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::Value;

use super::controller::{CONCURRENCY, RESYNC};
use crate::api::conditions::{self, Condition, ConditionStatus, READY};
use crate::api::control_plane::{AVAILABLE, LocalControlPlane};
use crate::api::fleet_terms::in_fleet_terms;
use crate::api::own_control_plane::{self, FIELD_MANAGER};
use crate::api::partial_spec::GUARDS;
use crate::api::project::{CONTROL_PLANE_READY, LocalProject, OWN_CONTROL_PLANE, ProjectStatus};
use crate::api::project_move::Tenure;
use crate::api::reason::Reason;
use crate::manager::Context;
use crate::manager::project::owns;
use crate::reconcile::{Key, MetadataPatch, Next, Queue, apply_status, is_deleting};

pub const NAME: &str = "project-control-plane";

pub async fn run(cx: Arc<Context>) {
    let queue = Queue::new(NAME);
    queue.on(&cx.projects, |project| [Key::of(project)]).on(&cx.namespaces, |namespace| [Key::of(namespace)]).on(
        &cx.control_planes,
        |plane| {
            plane.namespace().filter(|_| plane.name_any() == OWN_CONTROL_PLANE).map(|project| Key::cluster(&project))
        },
    );
    queue.run(CONCURRENCY, |key| reconcile(&cx, key)).await;
}

async fn reconcile(cx: &Context, key: Key) -> kube::Result<Next> {
    let Some(project) = cx.projects.get(&key).filter(|it| !is_deleting(&**it) && Tenure::of(it.annotations()).serves())
    else {
        return Ok(Next::OnChange);
    };
    let before = project.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let (conditions, next) = match &project.spec.control_plane {
        // The control plane stays: only deleting it destroys its data.
        None => {
            release_fields(cx, &project, |_| true).await?;
            (Vec::new(), Next::OnChange)
        }
        Some(named) => {
            let (condition, next) = match provide(cx, &project, named).await {
                Ok(condition) => (condition, Next::OnChange),
                Err(kube::Error::Api(refusal)) if refusal.is_invalid() || refusal.is_forbidden() => {
                    let plane = cx.control_planes.get(&Key::new(&key.name, OWN_CONTROL_PLANE));
                    let (serves, why) =
                        (plane.is_some_and(|it| it.is_true(AVAILABLE)), in_fleet_terms(&refusal.message));
                    (Condition::new(CONTROL_PLANE_READY, serves, Reason::Refused, why), Next::After(RESYNC))
                }
                Err(error) => return Err(error),
            };
            (vec![condition.following(before, project.metadata.generation, Timestamp::now())], next)
        }
    };
    if project.spec.control_plane.is_some() || conditions::find(before, CONTROL_PLANE_READY).is_some() {
        let status = ProjectStatus { conditions, ..ProjectStatus::default() };
        apply_status(&Api::all(cx.client.clone()), &*project, FIELD_MANAGER, &status).await?;
    }
    Ok(next)
}

async fn provide(cx: &Context, project: &LocalProject, named: &Value) -> kube::Result<Condition> {
    let namespace = project.name_any();
    if !cx.namespaces.get(&Key::cluster(&namespace)).is_some_and(|home| owns(project, &home) && !is_deleting(&*home)) {
        return Ok(not_ready(Reason::WaitingForNamespace, "The project has no namespace yet"));
    }
    let found = cx.control_planes.get(&Key::new(&namespace, OWN_CONTROL_PLANE));
    let wanted = match found {
        Some(_) => own_control_plane::manifest(named),
        None => own_control_plane::first_manifest(named, &project.metadata),
    };
    let plane = match found {
        Some(plane) if is_deleting(&*plane) => {
            return Ok(not_ready(Reason::Deleting, "A new one follows when this one is gone"));
        }
        Some(plane) if is_applied(&plane, &wanted.data["spec"]) => plane,
        _ => {
            release_fields(cx, project, |field| GUARDS.contains(&field) && named[field].is_null()).await?;
            let api = Api::<LocalControlPlane>::namespaced(cx.client.clone(), &namespace);
            Arc::new(
                api.patch(OWN_CONTROL_PLANE, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(wanted)).await?,
            )
        }
    };
    let was_ready = project.status.as_ref().is_some_and(|it| conditions::is_true(&it.conditions, CONTROL_PLANE_READY));
    Ok(readiness(&plane, was_ready))
}

/// Whether the project owns exactly the fields in `named`, and they have its values.
fn is_applied(plane: &LocalControlPlane, named: &Value) -> bool {
    let entry = plane.managed_fields().iter().find(|entry| is_ours(entry));
    entry.and_then(|entry| entry.fields_v1.as_ref()).is_some_and(|owned| owned.0["f:spec"] == field_set(named))
        && own_control_plane::agrees(named, &plane.spec)
}

fn is_ours(entry: &ManagedFieldsEntry) -> bool {
    entry.manager.as_deref() == Some(FIELD_MANAGER)
}

/// The fields of `value` as `managedFields` lists them. A spec's lists are atomic.
fn field_set(value: &Value) -> Value {
    let fields = value.as_object().into_iter().flatten();
    Value::Object(fields.map(|(name, value)| (format!("f:{name}"), field_set(value))).collect())
}

/// Gives up the `chosen` fields of the spec and keeps their values. An apply that leaves them out would reset them.
async fn release_fields(cx: &Context, project: &LocalProject, chosen: impl Fn(&str) -> bool) -> kube::Result<()> {
    let Some(plane) = cx.control_planes.get(&Key::new(&project.name_any(), OWN_CONTROL_PLANE)) else { return Ok(()) };
    let mut rest = plane.managed_fields().to_vec();
    rest.retain_mut(|entry| {
        // The project gives its control plane labels and annotations only at first.
        let all = is_ours(entry).then(|| entry.fields_v1.as_mut()?.0.as_object_mut());
        all.flatten().map(|fields| fields.remove("f:metadata"));
        let owned = is_ours(entry).then(|| entry.fields_v1.as_mut()?.0.get_mut("f:spec")?.as_object_mut());
        owned.flatten().is_none_or(|fields| {
            fields.retain(|field, _| !chosen(field.trim_start_matches("f:")));
            !fields.is_empty()
        })
    });
    if rest == plane.managed_fields() {
        return Ok(());
    }
    if rest.is_empty() {
        // Kubernetes ignores an empty list, and takes one empty entry for "none".
        rest.push(ManagedFieldsEntry::default());
    }
    let api = Api::<LocalControlPlane>::namespaced(cx.client.clone(), &project.name_any());
    MetadataPatch::at_version(plane.resource_version())
        .managed_fields(rest)
        .send(&api, OWN_CONTROL_PLANE)
        .await
        .map(drop)
}

/// True while the control plane serves, so that clients stay connected through an upgrade. The reason is Ready's.
fn readiness(plane: &LocalControlPlane, was_ready: bool) -> Condition {
    let all = plane.conditions();
    let is_current = |ready: &&Condition| plane.spec.paused || ready.observed_generation == plane.metadata.generation;
    let mut condition = match conditions::find(all, READY).filter(is_current) {
        Some(ready) => Condition::new(CONTROL_PLANE_READY, ready.status, ready.reason.clone(), &ready.message),
        None => not_ready(Reason::Progressing, "Waiting for the control plane's status"),
    };
    // At the first start it waits for the other components too.
    if plane.is_true(AVAILABLE) && (was_ready || condition.reason != Reason::Progressing) {
        condition.status = ConditionStatus::True;
    }
    condition
}

fn not_ready(reason: Reason, message: &str) -> Condition {
    Condition::new(CONTROL_PLANE_READY, false, reason, message)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_project_whose_control_plane_serves_says_so_while_an_upgrade_waits() {
        let judge = |reason: &str, available: &str, was_ready| {
            let conditions = json!([
                {"type": READY, "status": "False", "reason": reason},
                {"type": AVAILABLE, "status": available},
            ]);
            let plane = json!({"metadata": {}, "spec": {"version": "v1.34.3"}, "status": {"conditions": conditions}});
            readiness(&serde_json::from_value(plane).unwrap(), was_ready).status == ConditionStatus::True
        };
        assert!(judge("UpgradeWaiting", "True", false) && judge("Progressing", "True", true));
        assert!(!judge("Progressing", "True", false) && !judge("UpgradeWaiting", "False", true));
    }
}
