//! What a project holds. The target keeps the latest beside the backups, which tell only what existed at their time.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{BackupId, Point};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Inventory {
    pub time: Timestamp,
    pub project_uid: String,
    /// `None` once the project has been deleted.
    pub project: Option<Value>,
    pub bootstrap_configs: Vec<Value>,
    pub control_planes: BTreeMap<String, Sibling>,
    /// The Secrets and ConfigMaps in its namespace on the member.
    #[serde(default)]
    pub sources: Vec<Value>,
}

/// One control plane of a project.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sibling {
    pub uid: String,
    pub restore_from: Option<String>,
    /// Left out in a backup's manifest, as are the labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,
}

impl Sibling {
    /// Whether the backup holds its data, and not that of another control plane that had its name.
    pub fn is_in(&self, backup: &BackupId) -> bool {
        backup.is_of(&self.uid)
            || self.restore_from.as_deref().and_then(Point::parse).is_some_and(|it| it.backup.as_ref() == Some(backup))
    }
}
