//! What an operator reports that it can do.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::JSONSchemaProps;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::config_map::StoredInConfigMap;
use super::v1;
use crate::api::control_plane::{ControlPlaneSpec, ServiceType};
use crate::api::kinds::Kind;
use crate::reconcile::manifest::to_json;

/// Only the manager or the hub acts on these, so no operator needs to know them.
pub(super) const MANAGER_FIELDS: [&str; 4] = ["backup", "connectionSecret", "deletionPolicy", "deletionProtection"];

static SPEC_SCHEMA: LazyLock<JSONSchemaProps> =
    LazyLock::new(|| Kind::ControlPlane.schema().properties.and_then(|mut it| it.remove("spec")).unwrap_or_default());

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Capabilities {
    /// The revision of the operator that wrote this. A later operator may be an older build that writes none.
    pub revision: String,
    /// The spec's fields that it knows, such as `network.podCIDR`.
    pub spec_fields: BTreeSet<String>,
    /// Whether it can read a value of `extraArgs` that is not a string.
    #[serde(default)]
    pub flag_lists: bool,
    /// Whether it can read `serviceType: Shared`.
    #[serde(default)]
    pub shared: bool,
}

impl StoredInConfigMap for Capabilities {
    const NAME: &str = "capabilities";
    const FORMAT: u32 = 1;
}

impl Capabilities {
    /// The fields come from the schema, so a new one needs no entry here.
    pub fn of_this_build(revision: String) -> Self {
        Self { revision, spec_fields: leaves(&SPEC_SCHEMA), flag_lists: true, shared: true }
    }

    /// What to assume of an operator that has reported nothing.
    pub fn unreported() -> Self {
        Self {
            revision: String::new(),
            spec_fields: v1::SPEC_FIELDS.map(str::to_owned).into(),
            flag_lists: false,
            shared: false,
        }
    }

    /// The fields that the operator would ignore, of those that differ from their defaults.
    pub fn ignored_fields(&self, spec: &ControlPlaneSpec) -> Vec<String> {
        let mut ignored = Vec::new();
        self.find_ignored("", &to_json(spec), &SPEC_SCHEMA, &mut ignored);
        ignored.extend(self.unreadable(spec).map(str::to_owned));
        ignored
    }

    /// What keeps the operator from reading the spec at all.
    pub fn unreadable(&self, spec: &ControlPlaneSpec) -> Option<&'static str> {
        match () {
            () if spec.has_flag_lists() && !self.flag_lists => Some("a spec whose extraArgs are not all strings"),
            () if spec.service_type == Some(ServiceType::Shared) && !self.shared => {
                Some("a spec with serviceType Shared")
            }
            () => None,
        }
    }

    fn find_ignored(&self, parent: &str, section: &Value, schema: &JSONSchemaProps, ignored: &mut Vec<String>) {
        for (name, field) in schema.properties.iter().flatten() {
            let (path, below, value) = (format!("{parent}{name}"), format!("{parent}{name}."), &section[name]);
            let is_default = value.is_null() || field.default.as_ref().is_some_and(|default| default.0 == *value);
            if is_default || self.spec_fields.contains(&path) || MANAGER_FIELDS.contains(&&*path) {
                continue;
            }
            match self.spec_fields.iter().any(|known| known.starts_with(&below)) {
                true => self.find_ignored(&below, value, field, ignored),
                false => ignored.push(format!("spec.{path}")),
            }
        }
    }
}

fn leaves(schema: &JSONSchemaProps) -> BTreeSet<String> {
    let paths = |(name, field): (&String, &JSONSchemaProps)| match field.properties {
        Some(_) => leaves(field).iter().map(|path| format!("{name}.{path}")).collect(),
        None => vec![name.clone()],
    };
    schema.properties.iter().flatten().flat_map(paths).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_field_that_is_set_and_unknown_is_ignored() {
        let ignored = |unknown: &str, mut spec: Value| {
            let mut older = Capabilities::of_this_build(String::new());
            older.spec_fields.retain(|field| !field.starts_with(unknown));
            spec["version"] = "v1.34.3".into();
            older.ignored_fields(&serde_json::from_value(spec).unwrap()).join(",")
        };
        assert_eq!(ignored("network.podCIDR", json!({"network": {"podCIDR": "10.0.0.0/8"}})), "spec.network.podCIDR");
        assert_eq!(ignored("addons", json!({"addons": {"coreDNS": true}})), "spec.addons");
        assert_eq!(ignored("addons.coreDNS", json!({"addons": {"kubeProxy": true}})), "", "it has its default");
        assert_eq!(ignored("scheduler.enabled", json!({"scheduler": {"extraArgs": {"a.b": "c"}}})), "");
        assert_eq!(ignored("backup", json!({"backup": {"keep": 1}})), "", "the manager takes the backups");
    }

    #[test]
    fn the_first_release_reads_only_strings_as_flags() {
        let is_ignored = |value: Value| {
            let spec = serde_json::from_value(json!({"version": "v1.34.3", "scheduler": {"extraArgs": {"a": value}}}))
                .unwrap();
            assert!(Capabilities::of_this_build(String::new()).ignored_fields(&spec).is_empty());
            !Capabilities::unreported().ignored_fields(&spec).is_empty()
        };
        assert_eq!([json!("false"), json!(false), json!(["a"])].map(is_ignored), [false, true, true]);
    }

    #[test]
    fn this_build_knows_every_field_of_the_first_release() {
        assert!(
            Capabilities::unreported().spec_fields.is_subset(&Capabilities::of_this_build(String::new()).spec_fields)
        );
    }
}
