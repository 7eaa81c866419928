//! Bootstrap configs, and what a control plane's status says of them.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{CustomResource, CustomResourceExt};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::conditions::Condition;
use super::reason::Reason;
use super::schema::{matching, object_name, unobserved_at_first};
use super::selector::LabelSelector;

/// Condition of a control plane that some config selects: whether all of them have succeeded.
pub const BOOTSTRAPPED: &str = "Bootstrapped";
/// Annotation of a control plane: the configs that have succeeded, as sorted `namespace/name`, comma-separated.
pub const RECORD: &str = "airfield.dev/bootstrap-configs";
/// The annotations of Weave's cluster-bootstrap-controller, which count as a record too.
pub const WEAVE_RECORD: &str = "capi.weave.works/bootstrap-configs";
pub const WEAVE_BOOTSTRAPPED: &str = "capi.weave.works/bootstrapped";

/// What to run, and on which control planes.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "core.airfield.dev",
    version = "v1alpha1",
    kind = "LocalBootstrapConfig",
    namespaced,
    status = "BootstrapConfigStatus",
    derive = "PartialEq",
    doc = "A bootstrap config prepares control planes as they become ready.",
    printcolumn = r#"{"name": "Matched", "type": "integer", "jsonPath": ".status.matched"}"#,
    printcolumn = r#"{"name": "Succeeded", "type": "integer", "jsonPath": ".status.succeeded"}"#,
    printcolumn = r#"{"name": "Running", "type": "integer", "jsonPath": ".status.running"}"#,
    printcolumn = r#"{"name": "Failed", "type": "integer", "jsonPath": ".status.failed"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name": "Message", "type": "string", "priority": 1,
        "jsonPath": ".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct BootstrapConfigSpec {
    /// The control planes to prepare. An empty selector selects none.
    #[serde(default)]
    pub selector: LabelSelector,
    /// Limits a member-wide config to the control planes of these projects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub projects: Option<Vec<String>>,
    /// Configs that must succeed first: a name beside this one, airfield-system/NAME for one of the member's, or
    /// airfield-fleet/NAME for a FleetBootstrapConfig.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    #[schemars(inner(length(max = 269)), transform = matching(
        r"^(airfield-(system|fleet)/)?[a-z0-9]([-.a-z0-9]*[a-z0-9])?$",
        "a config's name, airfield-system/NAME or airfield-fleet/NAME",
    ))]
    pub depends_on: Vec<String>,
    /// Once; OnChange to run again whenever manifests or jobTemplate is edited; or Continuous to follow the sources too,
    /// put back what is changed inside, and delete what leaves the manifests.
    #[serde(default)]
    pub run_policy: RunPolicy,
    /// What deleting the config does with the objects that it made: Retain (the default) or Delete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_policy: Option<ConfigDeletionPolicy>,
    /// Objects to apply to the control plane by server-side apply, each after those that it may depend on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub manifests: Vec<Manifest>,
    /// A Job spec, run on the member after the manifests with KUBECONFIG set. Its strings are templates. The Secrets
    /// and ConfigMaps that it names are those beside this config.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "job_spec")]
    pub job_template: Option<serde_json::Value>,
}

/// The CRD.
pub fn crd() -> CustomResourceDefinition {
    unobserved_at_first(LocalBootstrapConfig::crd())
}

impl BootstrapConfigSpec {
    pub fn is_continuous(&self) -> bool {
        self.run_policy == RunPolicy::Continuous
    }

    pub fn deletes_its_objects(&self) -> bool {
        self.deletion_policy == Some(ConfigDeletionPolicy::Delete)
    }
}

/// The member checks the rest when it creates the Job, by the schema of its own version.
fn job_spec(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": true,
        "required": ["template"],
        "properties": {"template": {
            "description": "The pod to run.",
            "type": "object",
            "x-kubernetes-preserve-unknown-fields": true,
        }},
    })
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum RunPolicy {
    #[default]
    Once,
    OnChange,
    Continuous,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ConfigDeletionPolicy {
    Retain,
    Delete,
}

/// YAML or JSON documents, from exactly one source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.inline), has(self.configMapRef), has(self.secretRef)].exists_one(given, given)",
    "message": "give exactly one of inline, configMapRef and secretRef",
}]))]
pub struct Manifest {
    /// The documents themselves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inline: Option<String>,
    /// A ConfigMap beside this config.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map_ref: Option<SourceRef>,
    /// A Secret beside this config.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SourceRef>,
    /// gzip if the source is compressed. An inline text is then base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compression: Option<Compression>,
    /// Whether the text is a template over controlPlane and project, as it is by default. Turn it off for text that
    /// holds {{ or {% itself.
    // The list is atomic, so with a default in the schema no stored list would equal the one that was applied.
    #[serde(default = "yes")]
    #[schemars(transform = |schema: &mut Schema| drop(schema.remove("default")))]
    pub template: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    Gzip,
}

fn yes() -> bool {
    true
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SourceRef {
    /// The object's name.
    #[schemars(transform = object_name)]
    pub name: String,
    /// The key to read. Without it, every key is read, in alphabetical order.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub key: Option<String>,
}

/// How far the config has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BootstrapConfigStatus {
    /// The metadata.generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// How many control planes the config selects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matched: Option<i32>,
    /// On how many it has succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub succeeded: Option<i32>,
    /// On how many it is running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running: Option<i32>,
    /// On how many it has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed: Option<i32>,
    /// Up to 20 of the control planes and members on which it has failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<ConfigFailure>,
    /// Ready: whether it has succeeded on every control plane that it selects. Stalled while a failure lasts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// How many failures a status names.
pub const MAX_FAILURES: usize = 20;

/// Where and why a config has failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConfigFailure {
    /// The member, in the status of a FleetBootstrapConfig.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
    /// The control plane, as project/name. It is left out if the config has not reached the member.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub control_plane: Option<String>,
    /// Why, as one CamelCase word.
    #[serde(default, skip_serializing_if = "Reason::is_empty")]
    #[schemars(with = "String")]
    pub reason: Reason,
    /// Why, for people.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

/// The bootstrap configs of one control plane.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct BootstrapStatus {
    /// The configs that have succeeded. The annotation airfield.dev/bootstrap-configs is put back from it if a write
    /// drops that. A member-wide config counts as done only if it is here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub record: Vec<String>,
    /// How many runs have been started.
    #[serde(default)]
    pub runs: i64,
    /// The state of each config that selects the control plane.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub configs: Vec<ConfigState>,
}

/// The state of one config on one control plane.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConfigState {
    /// The config, as namespace/name.
    pub name: String,
    /// Pending, Running, Succeeded or Failed.
    pub phase: Phase,
    /// Why, as one CamelCase word.
    #[serde(default, skip_serializing_if = "Reason::is_empty")]
    #[schemars(with = "String")]
    pub reason: Reason,
    /// Why, for people.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The number of the latest run, which names its Job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<i64>,
    /// A digest of the manifests and jobTemplate of that run, and of a Continuous config's sources.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// How many runs in a row have failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failures: Option<i32>,
    /// When a failed run is tried again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_time: Option<Time>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
}
