//! The manager's instruction to start a control plane from a backup.

use serde::{Deserialize, Serialize};

use super::config_map::StoredInConfigMap;
use super::record::Record;
use crate::api::release::Version;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Restore {
    /// The UID of the control plane that asked for it.
    pub uid: String,
    pub backup: String,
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

impl Record {
    /// Whether etcd has held data, so that an empty one is a loss and no first start.
    pub fn has_data(&self, restore: Option<&Restore>) -> bool {
        self.newest.is_some() || restore.is_some_and(|restore| restore.loaded)
    }
}
