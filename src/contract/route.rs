//! How the gateway finds a Shared control plane, and how that sleeps and wakes.
//!
//! All three are on one ConfigMap, so the manager's write that puts it to sleep fails if a client has just come.
//!
//! | Part | Written by |
//! |---|---|
//! | The data: [`Route`] | the operator |
//! | The annotation [`LAST_CLIENT`] | the gateway |
//! | The annotation [`SLEEP`]: [`SleepState`] | the manager |

use std::net::{IpAddr, SocketAddr};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, ResourceExt};
use serde::{Deserialize, Serialize};

use super::config_map::StoredInConfigMap;
use crate::api::control_plane::ApiEndpoint;
use crate::reconcile::MetadataPatch;

/// Each new value says that the control plane has had a client. Only its changes count, so clocks may differ.
pub const LAST_CLIENT: &str = "airfield.dev/last-client";
pub const SLEEP: &str = "airfield.dev/sleep";

/// The TLS application protocol that a tunnel's agent offers, so that it can share the API servers' name and port.
pub const TUNNEL_PROTOCOL: &str = "konnectivity";
/// The one that Airfield's checks of an endpoint offer, so that they count as no client.
pub const PROBE_PROTOCOL: &str = "airfield-probe";

/// Where clients find a member's gateway.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Gateway {
    pub domain: String,
    pub port: u16,
    /// What kubeconfigs dial instead of the host name, where there is no DNS.
    pub address: Option<IpAddr>,
    /// What external-dns should point each host name at.
    pub dns_target: Option<String>,
}

impl Gateway {
    /// What a client of `host` dials.
    pub fn dialed(&self, host: &str) -> ApiEndpoint {
        ApiEndpoint { host: self.address.map_or_else(|| host.to_owned(), |it| it.to_string()), port: self.port.into() }
    }

    /// Where another gateway sends the clients of a control plane that has moved here. `label` is `name.project`.
    pub fn forwarding_address(&self, label: &str) -> ApiEndpoint {
        self.dialed(&self.dns_target.clone().unwrap_or_else(|| format!("{label}.{}", self.domain)))
    }

    /// Whether the clients of `old` can reach this one with what they have: first through `old`, then by DNS.
    pub fn can_succeed(&self, old: &Self) -> bool {
        let has_own_address = self.address.is_some() || self.dns_target.is_some() || self.domain != old.domain;
        has_own_address && (old.address.is_some() || self.port == old.port)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Route {
    pub host: String,
    pub api_server: SocketAddr,
    pub tunnel: Option<SocketAddr>,
    /// `spec.sleep.after`.
    pub idle_seconds: Option<u64>,
    /// The gateway of the member that it has moved to, which is dialed instead. The manager writes such a route.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forward: Option<ApiEndpoint>,
}

impl StoredInConfigMap for Route {
    // The gateway may read ConfigMaps of this name in every namespace, so it is one that nothing else has.
    const NAME: &str = "airfield-route";
    const FORMAT: u32 = 1;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all_fields = "camelCase")]
pub enum SleepState {
    /// It still serves, and sleeps once it has a backup from after `since`.
    BackingUp { since: Timestamp },
    /// It wakes when `inputs` or the last client change, or at `until`.
    Asleep { since: Timestamp, inputs: String, last_client: Option<String>, until: Option<Timestamp> },
}

impl SleepState {
    /// One that cannot be read counts as awake.
    pub fn of(route: &ConfigMap) -> Option<Self> {
        serde_json::from_str(route.annotations().get(SLEEP)?).ok()
    }
}

/// Keeps the control plane in `namespace` awake, or wakes it.
pub async fn note_client(client: Client, namespace: &str) -> kube::Result<()> {
    let patch = MetadataPatch::default().annotation(LAST_CLIENT, Some(&Timestamp::now().to_string()));
    patch.send(&Api::<ConfigMap>::namespaced(client, namespace), Route::NAME).await.map(drop)
}
