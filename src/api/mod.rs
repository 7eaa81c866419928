//! The API's types, names and CRDs. Nothing here does I/O.

// Clippy takes two printer columns of one type for a repeated attribute.
#![allow(clippy::duplicated_attributes)]

pub mod backup;
pub mod bootstrap;
pub mod bootstrap_record;
pub mod claim;
pub mod cluster_api;
pub mod conditions;
pub mod control_plane;
mod control_plane_status;
pub mod credential;
pub mod error;
pub mod flags;
pub mod fleet_bootstrap;
pub mod fleet_terms;
#[cfg(test)]
mod go_types;
pub mod hosting;
pub mod identity;
pub mod impersonation;
mod interval;
pub mod kinds;
pub mod kubeconfig_request;
pub mod label_query;
pub mod level;
pub mod member;
pub mod names;
pub mod namespace_request;
pub mod own_control_plane;
pub mod partial_spec;
pub mod project;
pub mod project_move;
pub mod reason;
#[cfg(test)]
mod reference;
pub mod release;
pub mod rotation;
pub mod schema;
pub mod selector;
pub mod sleep;
pub mod sources;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

/// Every CRD that a member needs.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![project::crd(), control_plane::crd(), bootstrap::crd(), backup::LocalBackup::crd(), release::Release::crd()]
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::JSONSchemaProps;

    use super::*;

    /// Each field at any depth, with its path.
    fn fields<'a>(path: &str, parent: &'a JSONSchemaProps) -> Vec<(String, &'a JSONSchemaProps)> {
        let named = parent.properties.iter().flatten().map(|(name, field)| (format!("{path}.{name}"), field));
        let children = named.chain(schema::item(parent).map(|item| (format!("{path}[]"), item)));
        children.flat_map(|(path, field)| [fields(&path, field), vec![(path, field)]].concat()).collect()
    }

    #[test]
    fn no_spec_has_a_default_inside_a_list_or_a_pattern_without_words() {
        for schema in crds().into_iter().chain(cluster_api::crds()).map(schema::of) {
            for (path, field) in fields("spec", &schema.properties.unwrap()["spec"]) {
                assert!(field.default.is_none() || !path.contains("[]"), "kubectl apply would never settle: {path}");
                assert_eq!(field.pattern, None, "{path}: use schema::matching");
            }
        }
    }
}
