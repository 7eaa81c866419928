//! An object as a backup holds it.

use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde_json::Value;

use crate::api::backup::RESTORE_REQUEST;
use crate::api::project_move::PROTECTED;
use crate::reconcile::manifest::to_json;

/// What it takes to make the object again.
pub fn definition(object: &(impl Resource + Serialize)) -> Value {
    let mut annotations = object.annotations().clone();
    annotations.retain(|key, _| !PROTECTED.contains(&key.as_str()) && key != RESTORE_REQUEST);
    let (labels, annotations) = (Some(object.labels().clone()), Some(annotations));
    let metadata = ObjectMeta { name: Some(object.name_any()), labels, annotations, ..ObjectMeta::default() };
    let mut whole = to_json(object);
    whole["metadata"] = to_json(&metadata);
    whole.as_object_mut().map(|fields| fields.remove("status"));
    whole
}
