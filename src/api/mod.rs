//! The API's types, names and CRDs. Nothing here does I/O.

// Clippy takes two printer columns of one type for a repeated attribute.
#![allow(clippy::duplicated_attributes)]

pub mod backup;
pub mod bootstrap;
pub mod bootstrap_record;
pub mod claim;
pub mod conditions;
pub mod control_plane;
mod control_plane_status;
pub mod error;
pub mod fleet_terms;
#[cfg(test)]
mod go_types;
pub mod hosting;
pub mod kinds;
pub mod kubeconfig_request;
pub mod member;
pub mod names;
pub mod own_control_plane;
pub mod project;
pub mod reason;
#[cfg(test)]
mod reference;
pub mod release;
pub mod schema;
pub mod selector;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

/// Every CRD that a member needs.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        project::crd(),
        control_plane::LocalControlPlane::crd(),
        bootstrap::LocalBootstrapConfig::crd(),
        release::Release::crd(),
    ]
}
