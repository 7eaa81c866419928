//! A control plane's spec inside another object, which owns the fields that it names and no others.

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{JSONSchemaProps, ValidationRule};
use serde_json::Value;

use super::control_plane::{Datastore, Network};

/// Their defaults let a delete destroy the data, so they keep their values when the object stops naming them.
pub const GUARDS: [&str; 2] = ["deletionPolicy", "deletionProtection"];

/// Turns the schema of a whole spec into that of a partial one.
pub fn adapt(spec: &mut JSONSchemaProps) {
    remove_defaults(spec);
    let sections = Vec::from_iter(spec.properties.iter().flat_map(BTreeMap::keys).map(String::as_str));
    let rules = immutable_fields(&sections);
    spec.x_kubernetes_validations.get_or_insert_default().extend(rules);
}

/// A default would be stored in the object, which would then own a field that nobody named.
fn remove_defaults(schema: &mut JSONSchemaProps) {
    schema.default = None;
    schema.properties.iter_mut().flat_map(BTreeMap::values_mut).for_each(remove_defaults);
}

/// A field's own rule runs only if it is there before and after, so these also judge adding and removing it.
fn immutable_fields(sections: &[&str]) -> Vec<ValidationRule> {
    let (network, datastore) = (Network::default(), Datastore::default());
    let fields = [
        ("network", "serviceCIDR", Some(Value::from(network.service_cidr))),
        ("network", "dnsDomain", Some(network.dns_domain.into())),
        ("datastore", "replicas", Some(datastore.replicas.into())),
        ("datastore", "external", None),
    ];
    let rule = |(section, field, default): (&str, &str, Option<Value>)| {
        // Kubernetes cannot estimate the cost of `orValue`, and refuses the CRD.
        let [new, old] = ["self", "oldSelf"].map(|spec| {
            let present = format!("has({spec}.{section}) && has({spec}.{section}.{field})");
            default
                .as_ref()
                .map_or(present.clone(), |default| format!("{present} ? {spec}.{section}.{field} : {default}"))
        });
        ValidationRule {
            rule: format!("({new}) == ({old})"),
            message: Some("field is immutable".to_owned()),
            field_path: Some(format!(".{section}.{field}")),
            ..ValidationRule::default()
        }
    };
    fields.into_iter().filter(|(section, ..)| sections.contains(section)).map(rule).collect()
}
