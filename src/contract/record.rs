//! What the operator must remember for as long as the data exists. Unlike a status, no tenant can write it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::config_map::StoredInConfigMap;
use super::layout::Layout;
use super::problem::Problem;
use super::v1;
use crate::api::reason::Reason;
use crate::api::release::{UpgradeRefusal, Version, check_upgrade};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    /// The fingerprint of the CAs and keys.
    pub keys: Option<String>,
    #[serde(flatten, with = "v1::layout")]
    pub layout: Option<Layout>,
    /// The version of the first start, or of the last upgrade that finished.
    pub version: Option<Version>,
    /// The highest version that has served.
    pub newest: Option<Version>,
    /// The etcd image or path that last served the data, and the version that brought it.
    pub etcd: Option<(Version, String)>,
    /// The UID of the hosted `kube-system` namespace, which tells this data from any other.
    pub cluster_uid: Option<String>,
    pub service: Option<ServiceAddress>,
    /// Missing if an earlier release made the control plane, which then goes on as it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub defaults: Option<Defaults>,
    /// Its name on the gateway. Workers know it, so it stays when the member's domain changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// Whether no controller-manager is left that would sign a kubelet's serving certificate with the cluster's CA.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_kubelet_signer: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_rollout: Option<PendingRollout>,
    /// The start of the maintenance for which everything but etcd has stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub maintenance: Option<Timestamp>,
    /// The fields of newer builds, so that writing the record keeps them.
    #[serde(flatten)]
    pub unknown: Map<String, Value>,
}

impl StoredInConfigMap for Record {
    const NAME: &str = "record";
    const FORMAT: u32 = 1;
}

impl Record {
    /// The record of data that `version` wrote.
    pub fn served_by(version: Option<Version>) -> Self {
        Self { version, newest: version, ..Self::default() }
    }

    /// Why the data cannot be served by `wanted`.
    pub fn refuses(&self, wanted: Version) -> Option<Problem> {
        let refusal = check_upgrade(self.version, self.newest, wanted).err()?;
        let reason = match refusal {
            UpgradeRefusal::Downgrade { .. } => Reason::DowngradeRefused,
            UpgradeRefusal::Skip { .. } => Reason::VersionSkipRefused,
        };
        Some(Problem::new(reason, refusal.to_string()))
    }
}

/// What holds where the spec is silent. It is chosen once, at the first start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Defaults {
    pub shared: bool,
    pub tunnel: bool,
    pub verify_kubelets: bool,
}

/// Where the Service of the `pods` runtime is reached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServiceAddress {
    pub cluster_ip: String,
    pub node_port: Option<i32>,
    pub node: Option<String>,
}

/// The components that still run as an earlier operator rendered them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PendingRollout {
    /// The start of the handover that this answers.
    pub handover: Timestamp,
    /// The revision that keeps running, by component name. It is empty once the rollout has begun.
    pub kept: BTreeMap<String, String>,
    /// A fingerprint of what the new operator rendered. When that changes, a rollout is due anyway.
    pub rendered: String,
    /// The value of the annotation that asks for a rollout.
    pub request: Option<String>,
    /// When the certificates that the kept instances use must be renewed.
    pub renew_at: Option<Timestamp>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_version_is_judged_by_what_has_served() {
        let judge = |finished: &str, newest: &str, wanted: &str| {
            let record = Record { version: finished.parse().ok(), newest: newest.parse().ok(), ..Record::default() };
            record.refuses(wanted.parse().unwrap()).map(|problem| problem.reason)
        };
        assert_eq!(judge("", "", "1.20.0"), None, "nothing has served yet");
        assert_eq!(judge("1.33.4", "1.33.4", "1.34.3"), None);
        assert_eq!(judge("1.33.4", "1.33.4", "1.33.4"), None, "an upgrade that never served can be taken back");
        assert_eq!(judge("1.33.4", "1.34.3", "1.33.4"), Some(Reason::DowngradeRefused));
        assert_eq!(judge("1.34.3", "1.34.3", "1.34.1"), Some(Reason::DowngradeRefused));
        assert_eq!(judge("1.33.4", "1.34.3", "1.35.0"), Some(Reason::VersionSkipRefused), "1.33 still runs");
        assert_eq!(judge("1.33.4", "1.33.4", "2.0.0"), Some(Reason::VersionSkipRefused));
    }

    #[test]
    fn a_layout_of_the_first_release_is_read_and_written_back_unchanged() {
        let external = |prefix| json!({"external": {"endpoints": [], "secretName": "a", "prefix": prefix}});
        for (datastore, words) in [
            (json!({"replicas": 3}), "datastore.replicas 3"),
            (external(None), "an external etcd with prefix unset"),
            (external(Some("/unset")), "an external etcd with prefix /unset"),
        ] {
            let spec = serde_json::from_value(json!({"version": "v1.34.3", "datastore": datastore})).unwrap();
            let sentence = format!("{words}, serviceCIDR 10.96.0.0/16 and dnsDomain cluster.local");
            let record: Record = serde_json::from_value(json!({"layout": sentence})).unwrap();
            assert_eq!((&record.layout, record.unknown.len()), (&Some(Layout::of(&spec)), 0));
            assert_eq!(json!(record)["layout"], sentence);
            assert_eq!(serde_json::from_value::<Record>(json!(record)).unwrap(), record);
        }
        assert!(serde_json::from_value::<Record>(json!({"layout": "damaged"})).is_err());
    }

    #[test]
    fn a_field_of_a_newer_build_survives_a_write() {
        let record: Record = serde_json::from_value(json!({"keys": "k", "inventedLater": [1]})).unwrap();
        assert_eq!(json!(record)["inventedLater"], json!([1]));
    }
}
