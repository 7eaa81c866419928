//! The status of an operator that cannot do its work. It needs only the object's metadata and conditions.

use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client};
use serde::Deserialize;

use crate::api::conditions::{Condition, ConditionStatus, READY};
use crate::api::control_plane::{AVAILABLE, ControlPlaneStatus, LocalControlPlane};
use crate::contract::Problem;
use crate::reconcile::{Key, StatusPatch, is_deleting};

/// Not the operator's usual one, under which this would remove the rest of the status.
const FIELD_MANAGER: &str = "airfield-operator-failure";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Before {
    namespace: Option<String>,
    conditions: Vec<Condition>,
}

/// Sets `Ready` to False and `Available` to Unknown. The operator's next full status replaces both.
pub async fn report(client: Client, key: &Key, namespace: &str, problem: &Problem) -> kube::Result<()> {
    let resource = ApiResource::erase::<LocalControlPlane>(&());
    let api = Api::<DynamicObject>::namespaced_with(client, &key.namespace, &resource);
    let Some(plane) = api.get_opt(&key.name).await?.filter(|plane| !is_deleting(plane)) else { return Ok(()) };
    let before = Before::deserialize(&plane.data["status"]).unwrap_or_default();
    // A later control plane of this name has an operator of its own.
    if before.namespace.is_some_and(|other| other != namespace) {
        return Ok(());
    }
    let before = before.conditions;
    let conditions = [
        Condition::new(READY, false, problem.reason.clone(), &problem.message),
        Condition::new(AVAILABLE, ConditionStatus::Unknown, problem.reason.clone(), "The operator cannot tell"),
    ]
    .map(|condition| condition.following(&before, plane.metadata.generation, Timestamp::now()));
    if !conditions.iter().all(|condition| before.contains(condition)) {
        let status = ControlPlaneStatus { conditions: conditions.into(), ..ControlPlaneStatus::default() };
        let patch = StatusPatch::new::<LocalControlPlane>(&plane.metadata, &status);
        api.patch_status(&key.name, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(patch)).await?;
    }
    Ok(())
}
