//! Bootstrap configs.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::selector::LabelSelector;

/// What to run, and on which control planes.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "core.airfield.dev",
    version = "v1alpha1",
    kind = "LocalBootstrapConfig",
    namespaced,
    status = "BootstrapConfigStatus",
    derive = "PartialEq",
    doc = "A bootstrap config prepares control planes as they become ready.",
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct BootstrapConfigSpec {
    /// The control planes to prepare. An empty selector selects none.
    #[serde(default)]
    pub selector: LabelSelector,
}

/// How far the config has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BootstrapConfigStatus {
    /// The metadata.generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}
