//! Bootstrap configs for the whole fleet. They are stored on the hub, which copies them to every member.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::bootstrap::{BootstrapConfigSpec, BootstrapConfigStatus};
use super::selector::LabelSelector;

/// What to run, and on which of the fleet's control planes.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "hub.airfield.dev",
    version = "v1alpha1",
    kind = "FleetBootstrapConfig",
    status = "BootstrapConfigStatus",
    doc = "A fleet bootstrap config is a baseline: it prepares control planes on every member.",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Matched", type_ = "integer", json_path = ".status.matched"),
    printcolumn(name = "Succeeded", type_ = "integer", json_path = ".status.succeeded"),
    printcolumn(name = "Running", type_ = "integer", json_path = ".status.running"),
    printcolumn(name = "Failed", type_ = "integer", json_path = ".status.failed"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message",
        priority = 1
    )
)]
#[serde(rename_all = "camelCase")]
pub struct FleetBootstrapConfigSpec {
    /// The projects to cover, by the labels of their Namespaces on the hub. Without it, all are covered.
    #[serde(default, skip_serializing_if = "LabelSelector::is_empty")]
    pub project_selector: LabelSelector,
    #[serde(flatten)]
    pub config: BootstrapConfigSpec,
}

/// The CRD, which `hack/generate` writes to deploy/hub.
#[cfg(test)]
pub fn crd() -> k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition {
    use super::schema;
    let mut crd = schema::unobserved_at_first(<FleetBootstrapConfig as kube::CustomResourceExt>::crd());
    let map = |pairs: &[(&str, &str)]| Some(pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect());
    // Helm keeps the configs when it uninstalls, and takes over a CRD that an install with kustomize has left.
    crd.metadata.labels = map(&[("app.kubernetes.io/managed-by", "Helm")]);
    crd.metadata.annotations = map(&[
        ("helm.sh/resource-policy", "keep"),
        ("meta.helm.sh/release-name", "airfield"),
        ("meta.helm.sh/release-namespace", "airfield-system"),
    ]);
    if let Some(fields) = schema::field_mut(&mut crd, &["spec"]).and_then(|spec| spec.properties.as_mut()) {
        // The hub writes this field of each copy from `projectSelector`.
        fields.remove("projects");
        if let Some(selector) = fields.get_mut("selector") {
            selector.description = Some("The control planes to prepare. Without it, all are prepared.".to_owned());
        }
    }
    crd
}
