//! Hosted control planes.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::conditions::Condition;

/// What the control plane should be.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "core.airfield.dev",
    version = "v1alpha1",
    kind = "LocalControlPlane",
    namespaced,
    status = "ControlPlaneStatus",
    derive = "PartialEq",
    doc = "A control plane is a hosted Kubernetes API server with its datastore, controller-manager and scheduler.",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn(name = "Version", type_ = "string", json_path = ".spec.version"),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlaneSpec {
    /// The Kubernetes version, such as v1.34.3.
    #[schemars(length(max = 64), regex(pattern = r"^v?\d+\.\d+\.\d+$"))]
    pub version: String,
    /// How many API servers run.
    #[serde(default = "one")]
    #[schemars(range(min = 0, max = 9))]
    pub replicas: i32,
    /// While true, nothing is started or changed. The control plane can still be deleted.
    #[serde(default)]
    pub paused: bool,
    /// While true, neither the control plane nor its project can be deleted.
    #[serde(default)]
    pub deletion_protection: bool,
}

fn one() -> i32 {
    1
}

/// What is running.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlaneStatus {
    /// The metadata.generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The label selector of the API server instances.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// How many API servers exist.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// Ready, Available, RollingOut, Paused and Deleting.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}
