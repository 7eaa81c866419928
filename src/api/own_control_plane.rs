//! Which fields of the control plane `default` belong to its project: those that `spec.controlPlane` names.

use serde::Deserialize;
use serde_json::Value;

use super::control_plane::ControlPlaneSpec;
use super::release::Version;

/// Whether applying `named` would leave `spec` as it is.
pub fn agrees(named: &Value, spec: &ControlPlaneSpec) -> bool {
    let mut applied = serde_json::json!(spec);
    json_patch::merge(&mut applied, named);
    with_defaults(&applied).as_ref() == Some(spec)
}

/// The first field, such as `network.podCIDR`, that a write from `before` to `after` moves away from what `named` says.
pub fn contested(named: &Value, before: &Value, after: &Value) -> Option<String> {
    // A spec that does not decode is for the member to refuse.
    let written = with_defaults(after).map(in_one_spelling)?;
    let differs_from = |source: &Value, path: &[&str]| {
        let value = path.iter().fold(source, |value, field| &value[field]);
        let patch = path.iter().rev().fold(value.clone(), |inner, field| Value::from_iter([(*field, inner)]));
        let mut restored = after.clone();
        json_patch::merge(&mut restored, &patch);
        with_defaults(&restored).map(in_one_spelling).as_ref() != Some(&written)
    };
    let is_contested = |path: &Vec<&str>| differs_from(before, path) && differs_from(named, path);
    leaves(named).into_iter().find(is_contested).map(|path| path.join("."))
}

fn with_defaults(spec: &Value) -> Option<ControlPlaneSpec> {
    ControlPlaneSpec::deserialize(spec).ok()
}

fn in_one_spelling(spec: ControlPlaneSpec) -> ControlPlaneSpec {
    ControlPlaneSpec { version: spec.version.parse::<Version>().map_or(spec.version, String::from), ..spec }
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
}
