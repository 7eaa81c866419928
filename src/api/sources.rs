//! The Secrets and ConfigMaps that specs name.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::ApiResource;
use serde::{Deserialize, Serialize};

/// Label (`"true"`) of a Secret or ConfigMap in the hub's system namespace that a FleetBootstrapConfig may use.
pub const FLEET_SOURCE_LABEL: &str = "fleet.airfield.dev/bootstrap-source";
/// Label of a copy: the UID of the namespace on the hub that it came from.
pub const COPIED_FROM: &str = "fleet.airfield.dev/copied-from";
/// Label of a Secret that the server keeps for a control plane: the name of its project.
pub const CONNECTION_LABEL: &str = "fleet.airfield.dev/connection";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Source {
    Secret,
    ConfigMap,
}

/// Objects of one namespace, by kind and name.
pub type Sources = BTreeSet<(Source, String)>;

impl Source {
    pub const ALL: [Self; 2] = [Self::Secret, Self::ConfigMap];

    pub fn resource(self) -> ApiResource {
        match self {
            Self::Secret => ApiResource::erase::<Secret>(&()),
            Self::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
        }
    }
}
