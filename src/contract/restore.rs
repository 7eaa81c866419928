//! The manager's instruction to start a control plane from a backup.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::config_map::StoredInConfigMap;
use super::record::Record;
use crate::api::release::Version;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Restore {
    /// The UID of the control plane that asked for it.
    pub uid: String,
    pub backup: String,
    /// The source's revision up to which the changes after the backup are applied, and the time of the last one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<(i64, Timestamp)>,
    /// What `spec.restoreFrom` said, if that was a moment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asked: Option<String>,
    /// Whether it brings the data from another member, and nobody asked for a restore.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_move: bool,
    /// The revision at which a new etcd starts.
    pub revision: i64,
    /// Until the manager has filled etcd, nothing else runs.
    pub loaded: bool,
    /// The storage quota that etcd needs for the backup, if its default is too small.
    pub quota_bytes: Option<u64>,
    /// The version that wrote the backup.
    pub version: Option<Version>,
    /// The member-wide bootstrap configs that had succeeded in it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bootstrapped: Vec<String>,
    /// The fingerprints of its keys that a later rotation is known to have revoked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revoked: Vec<String>,
}

impl StoredInConfigMap for Restore {
    const NAME: &str = "restore";
    const FORMAT: u32 = 1;
}

impl Restore {
    /// The revision for a new etcd whose data comes from one at `source`, so that every old watch gets 410.
    pub fn revision_above(source: i64) -> i64 {
        // Kubernetes' advice: more than the old control plane can have written since.
        const GAP: i64 = 1_000_000_000;
        // The clock keeps a second restore of one backup above the first.
        source.saturating_add(GAP).max(Timestamp::now().as_microsecond())
    }
}

impl Record {
    /// The version that wrote the data, once there is some that can be backed up.
    pub fn data_version(&self, restore: Option<&Restore>) -> Option<Version> {
        self.version.and(self.newest).or_else(|| restore.filter(|it| it.loaded && self.newest.is_none())?.version)
    }

    /// Whether etcd has held data, so that an empty one is a loss and no first start.
    pub fn has_data(&self, restore: Option<&Restore>) -> bool {
        self.newest.is_some() || restore.is_some_and(|restore| restore.loaded)
    }
}
