//! The kinds of the Cluster API control plane provider, and the names that its contract fixes.

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResource, CustomResourceExt, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::conditions::Condition;
use super::control_plane::{ApiEndpoint, ControlPlaneSpec, Initialization, VersionCount};
use super::names::VERSION;
use super::partial_spec;
use super::schema::{self, matching};

pub const CONTRACT: &str = "v1beta2";
pub const CLUSTER_NAME_LABEL: &str = "cluster.x-k8s.io/cluster-name";
/// The type of the Secrets that Cluster API reads.
pub const SECRET_TYPE: &str = "cluster.x-k8s.io/secret";

/// What the control plane should be. It owns the fields of the ControlPlane that are named here, and no others.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "controlplane.cluster.x-k8s.io",
    version = "v1alpha1",
    kind = "AirfieldControlPlane",
    shortname = "afcp",
    category = "cluster-api",
    namespaced,
    status = "AirfieldControlPlaneStatus",
    doc = "An AirfieldControlPlane gives a Cluster of Cluster API a ControlPlane of the same name in an Airfield project.",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn(name = "Cluster", type_ = "string", json_path = r".metadata.labels.cluster\.x-k8s\.io/cluster-name"),
    printcolumn(name = "Project", type_ = "string", json_path = ".spec.project"),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.version"),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(name = "Available", type_ = "integer", json_path = ".status.availableReplicas"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct AirfieldControlPlaneSpec {
    /// The project that holds the control plane. Immutable.
    #[schemars(length(max = 63))]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "field is immutable"}]))]
    #[schemars(transform = matching(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", "a project's name"))]
    pub project: String,
    /// Labels for the ControlPlane, by which bootstrap configs and policies select it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 64))]
    pub labels: BTreeMap<String, String>,
    /// The address of the API servers. The provider writes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub control_plane_endpoint: Option<ApiEndpoint>,
    // JSON, because the typed spec would fill in the fields that are left out.
    #[serde(flatten)]
    #[schemars(with = "ControlPlaneSpec")]
    pub named: Map<String, Value>,
}

/// What is running, in the terms of Cluster API's contract.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AirfieldControlPlaneStatus {
    /// The metadata.generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Whether the control plane has accepted requests, and its endpoint and Secrets have been written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub initialization: Option<Initialization>,
    /// Always true: no Machine runs the control plane.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_managed_control_plane: Option<bool>,
    /// The lowest Kubernetes version that is running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The versions of the API servers, lowest first. It is left out while another component is older than all of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub versions: Vec<VersionCount>,
    /// The label selector of the API server instances, on the member.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// How many API servers exist.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// How many API servers pass their readiness check.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<i32>,
    /// How many API servers are ready and have a datastore to serve from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub available_replicas: Option<i32>,
    /// How many API servers run the wanted version and configuration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub up_to_date_replicas: Option<i32>,
    /// Ready, Available, RollingOut, ScalingUp, ScalingDown, Paused, Deleting and Stalled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// What a ClusterClass makes its control planes from.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "controlplane.cluster.x-k8s.io",
    version = "v1alpha1",
    kind = "AirfieldControlPlaneTemplate",
    category = "cluster-api",
    namespaced,
    doc = "An AirfieldControlPlaneTemplate is the control plane of a ClusterClass.",
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub struct AirfieldControlPlaneTemplateSpec {
    /// The AirfieldControlPlane to make.
    pub template: Template,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Template {
    /// Its labels and annotations.
    pub metadata: Option<TemplateMetadata>,
    /// Its spec. The version comes from the Cluster, and a patch may give the project.
    pub spec: AirfieldControlPlaneSpec,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TemplateMetadata {
    /// Its labels.
    pub labels: Option<BTreeMap<String, String>>,
    /// Its annotations.
    pub annotations: Option<BTreeMap<String, String>>,
}

/// The CRDs of a management cluster.
pub fn crds() -> [CustomResourceDefinition; 2] {
    let object = adapted(AirfieldControlPlane::crd(), &["spec"], &["network"]);
    let path = ["spec", "template", "spec"];
    let mut template =
        adapted(AirfieldControlPlaneTemplate::crd(), &path, &["network", "version", "controlPlaneEndpoint"]);
    schema::field_mut(&mut template, &path).into_iter().for_each(|spec| spec.required = None);
    [schema::unobserved_at_first(object), template]
}

/// `left_out` are the fields of the spec at `path` that come from elsewhere.
fn adapted(mut crd: CustomResourceDefinition, path: &[&str], left_out: &[&str]) -> CustomResourceDefinition {
    if let Some(spec) = schema::field_mut(&mut crd, path) {
        spec.properties.iter_mut().for_each(|fields| fields.retain(|name, _| !left_out.contains(&name.as_str())));
        partial_spec::adapt(spec);
    }
    crd.labels_mut().insert(format!("cluster.x-k8s.io/{CONTRACT}"), VERSION.to_owned());
    // `clusterctl move` takes only kinds with this label, which Helm and kustomize would not add.
    crd.labels_mut().insert("clusterctl.cluster.x-k8s.io".to_owned(), String::new());
    // Without its controller, the finalizers of its objects would hold up a deleted CRD.
    crd.annotations_mut().insert("helm.sh/resource-policy".to_owned(), "keep".to_owned());
    crd
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::JSONSchemaProps;

    use super::*;
    use crate::api::kinds::Kind;

    #[test]
    fn the_spec_has_the_fields_and_rules_of_a_control_plane() {
        let [object, _] = crds();
        let [ours, theirs] = [schema::of(object), Kind::ControlPlane.schema()].map(|it| it.properties.unwrap());
        let [ours, theirs] = [&ours["spec"], &theirs["spec"]];
        let only_in = |one: &JSONSchemaProps, other: &JSONSchemaProps| {
            let names = one.properties.iter().flat_map(BTreeMap::keys).cloned();
            Vec::from_iter(names.filter(|name| !other.properties.as_ref().unwrap().contains_key(name)))
        };
        assert_eq!(only_in(ours, theirs), ["controlPlaneEndpoint", "labels", "project"]);
        assert_eq!(only_in(theirs, ours), ["network"]);
        let [ours, theirs] = [ours, theirs].map(|it| it.x_kubernetes_validations.as_ref().unwrap());
        assert!(ours.starts_with(theirs));
    }
}
