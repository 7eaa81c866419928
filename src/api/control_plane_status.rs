//! Hosted control planes: what is running. Names and shapes follow Cluster API's control-plane contract.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::backup::{Backup, RestoreWindow};
use super::bootstrap::BootstrapStatus;
use super::conditions::Condition;
use super::rotation::RotationStatus;

pub const AVAILABLE: &str = "Available";
pub const ROLLING_OUT: &str = "RollingOut";
pub const PAUSED: &str = "Paused";
pub const DELETING: &str = "Deleting";
/// Present while the tunnel is wanted.
pub const TUNNEL_CONNECTED: &str = "TunnelConnected";

/// `status.provider` of the control planes that Airfield runs.
pub const OWN_PROVIDER: &str = "airfield";

/// What is running.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlaneStatus {
    /// The metadata.generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// What runs the control plane: airfield, or the name of another provider.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    /// The namespace on the member that holds the components, their data and their keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The URL in front of all API servers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    /// The same address, as host and port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub control_plane_endpoint: Option<ApiEndpoint>,
    /// The URL that the tunnel's agents on workers dial.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tunnel_endpoint: Option<String>,
    /// The label selector of the API server instances.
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
    /// The older name of upToDateReplicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated_replicas: Option<i32>,
    /// How many of the API servers that exist or are wanted are not available.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unavailable_replicas: Option<i32>,
    /// The lowest Kubernetes version that is running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The highest version that has served. spec.version cannot go below it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub newest_version: Option<String>,
    /// The version of the first start, or of the last upgrade that finished.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completed_version: Option<String>,
    /// The versions of the API servers, lowest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub versions: Vec<VersionCount>,
    /// Milestones of the first start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub initialization: Option<Initialization>,
    /// The last ten upgrades, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub upgrades: Vec<Upgrade>,
    /// When the first of the control plane's certificates, CAs included, expires.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificates_expire_at: Option<Time>,
    /// The latest rotation of CAs and keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rotation: Option<RotationStatus>,
    /// The bootstrap configs that select the control plane, and how far each has come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bootstrap: Option<BootstrapStatus>,
    /// The backups that are kept, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub backups: Vec<Backup>,
    /// The latest span of time in which every moment can be restored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore_window: Option<RestoreWindow>,
    /// The value of the annotation airfield.dev/restore-request that the condition RestoredInPlace is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore_request: Option<String>,
    /// Ready, Available, RollingOut, Paused, Deleting, TunnelConnected, Sleeping, Bootstrapped, BackedUp,
    /// BackupStreaming, Restored, RestoredInPlace, RevokedKeysInUse and Stalled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

impl ControlPlaneStatus {
    pub fn is_initialized(&self) -> bool {
        self.initialization.as_ref().is_some_and(|milestones| milestones.control_plane_initialized)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ApiEndpoint {
    /// A DNS name or an IP address.
    pub host: String,
    /// The TCP port.
    pub port: i32,
}

impl ApiEndpoint {
    pub fn url(&self) -> String {
        let Self { host, port } = self;
        if host.contains(':') { format!("https://[{host}]:{port}") } else { format!("https://{host}:{port}") }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VersionCount {
    /// A Kubernetes version.
    pub version: String,
    /// How many API servers run it.
    #[serde(default)]
    pub replicas: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Initialization {
    /// Whether the control plane has ever accepted requests.
    #[serde(default)]
    pub control_plane_initialized: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Upgrade {
    /// The version that was running.
    pub from: String,
    /// The version that was asked for.
    pub to: String,
    /// Running, Completed, or Abandoned if another version was asked for first.
    pub state: UpgradeState,
    /// When it began.
    pub started_at: Time,
    /// When it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum UpgradeState {
    Running,
    Completed,
    Abandoned,
}
