//! Which fields of the control plane `default` belong to its project: those that `spec.controlPlane` names.

use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use serde::Deserialize;
use serde_json::Value;

use super::control_plane::{ControlPlaneSpec, LocalControlPlane};
use super::names::OWN_PLANE_METADATA;
use super::project::OWN_CONTROL_PLANE;
use super::release::canonicalize;

/// Applies the project's fields, and so owns them. deploy/member/policy.yaml names it too.
pub const FIELD_MANAGER: &str = "airfield-project-control-plane";

/// What the project applies to the control plane.
pub fn manifest(named: &Value) -> DynamicObject {
    // No ownerReference: the garbage collector must never delete a control plane.
    let resource = ApiResource::erase::<LocalControlPlane>(&());
    DynamicObject::new(OWN_CONTROL_PLANE, &resource).data(Value::from_iter([("spec", merged(&[named]))]))
}

/// As [`manifest`], for a control plane that does not exist yet. `project` is the project's metadata.
pub fn first_manifest(named: &Value, project: &ObjectMeta) -> DynamicObject {
    let noted = project.annotations.as_ref().and_then(|annotations| annotations.get(OWN_PLANE_METADATA));
    let noted: ObjectMeta = noted.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let mut plane = manifest(named);
    (plane.metadata.labels, plane.metadata.annotations) = (noted.labels, noted.annotations);
    plane
}

/// Whether `named` asks to keep the data, which holds even before it has been applied.
pub fn keeps_data(named: &Value) -> bool {
    named["deletionPolicy"] == "Retain" || named["deletionProtection"] == true
}

/// Whether applying `named` would leave `spec` as it is.
pub fn agrees(named: &Value, spec: &ControlPlaneSpec) -> bool {
    let mut applied = serde_json::to_value(spec).unwrap_or_default();
    json_patch::merge(&mut applied, named);
    with_defaults(&applied).as_ref() == Some(spec)
}

/// The first field, such as `network.podCIDR`, that a write from `before` to `after` moves away from what `named` says.
pub fn contested(named: &Value, before: &Value, after: &Value) -> Option<String> {
    // A spec that does not decode is for the member to refuse.
    let written = as_stored(&[after])?;
    let (before, restored) = (as_stored(&[before]).unwrap_or_default(), as_stored(&[after, named])?);
    let is_contested = |path: &Vec<&str>| {
        let [written, before, restored] =
            [&written, &before, &restored].map(|spec| path.iter().fold(spec, |value, field| &value[field]));
        written != before && written != restored
    };
    leaves(named).into_iter().find(is_contested).map(|path| path.join("."))
}

/// The spec that `layers` merge into, as the member would have it: with defaults, and without nulls or unknown fields.
fn as_stored(layers: &[&Value]) -> Option<Value> {
    serde_json::to_value(with_defaults(&merged(layers))?).ok()
}

fn merged(layers: &[&Value]) -> Value {
    let mut spec = Value::Object(Default::default());
    layers.iter().for_each(|layer| json_patch::merge(&mut spec, layer));
    spec.get_mut("version").map(canonicalize);
    spec
}

fn with_defaults(spec: &Value) -> Option<ControlPlaneSpec> {
    ControlPlaneSpec::deserialize(spec).ok()
}

/// The path of each value that is not an object.
fn leaves(value: &Value) -> Vec<Vec<&str>> {
    let Some(fields) = value.as_object() else { return vec![Vec::new()] };
    let below = |(name, value)| leaves(value).into_iter().map(move |path| [vec![String::as_str(name)], path].concat());
    fields.iter().flat_map(below).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_change_to_a_named_field_is_contested() {
        let named = json!({"version": "1.34.3", "replicas": 1, "scheduler": {"extraArgs": {"v": "2"}}, "addons": {}});
        let before = json!({"version": "1.34.3", "replicas": 1, "scheduler": {"extraArgs": {"v": "2"}}});
        for (change, expected) in [
            (json!({"deletionProtection": true, "deletionPolicy": "Retain"}), None),
            (json!({"addons": {"coreDNS": true}, "scheduler": {"extraArgs": {"other": "x"}}}), None),
            (json!({"replicas": null, "version": "v1.34.3"}), None),
            (json!({"replicas": 2}), Some("replicas")),
            (json!({"scheduler": null}), Some("scheduler.extraArgs.v")),
        ] {
            let mut after = before.clone();
            json_patch::merge(&mut after, &change);
            assert_eq!(contested(&named, &before, &after).as_deref(), expected, "{change}");
        }
    }

    #[test]
    fn a_control_plane_that_is_behind_its_project_can_be_written() {
        let (named, before) = (json!({"version": "v1.34.3"}), json!({"version": "v1.33.4"}));
        assert_eq!(contested(&named, &before, &json!({"version": "v1.33.4", "paused": true})), None);
        assert_eq!(contested(&named, &before, &named), None);
    }

    #[test]
    fn an_empty_key_hides_no_change() {
        let (named, after) = (json!({"replicas": 2}), json!({"version": "v1.34.3", "replicas": 3, "addons": null}));
        let before = json!({"version": "v1.34.3", "replicas": 2});
        assert_eq!(contested(&named, &before, &after).as_deref(), Some("replicas"));
    }
}
