//! What a control plane's spec and status say of backups.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::interval;

/// Condition: whether the last backup that was due has been taken.
pub const BACKED_UP: &str = "BackedUp";
/// Condition: whether the backups beyond those to keep have been deleted.
pub const BACKUPS_PRUNED: &str = "BackupsPruned";
/// Condition, present while work on a backup takes more than a few seconds.
pub const BACKUP_PROGRESSING: &str = "BackupProgressing";
/// Condition of a control plane with `spec.restoreFrom`.
pub const RESTORED: &str = "Restored";
/// Annotation of a control plane: each new value asks for one backup.
pub const BACKUP_REQUEST: &str = "airfield.dev/backup-request";
/// Secret in a member's system namespace that says where backups go and holds their key.
pub const BACKUP_TARGET: &str = "airfield-backup";
/// Annotation of a project's namespace on a member: the UIDs of other projects whose backups it may restore.
pub const RESTORE_GRANT: &str = "airfield.dev/restore-from-projects";

const KEEP_OF_A_SCHEDULE: usize = 7;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BackupPolicy {
    /// The time between scheduled backups, such as 30m, 1h30m or 1d; at least 10s. Without it, there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 20), extend("x-kubernetes-validations" = interval::rules()))]
    pub every: Option<String>,
    /// How many backups to keep, whatever they were taken for. With a schedule, the default is 7. With neither this
    /// nor a schedule, the newest 10 are kept, beside all that were taken while one of the two was set.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub keep: Option<i32>,
}

impl BackupPolicy {
    /// How many backups to keep, if somebody wrote that or there is a schedule.
    pub fn retention(&self) -> Option<usize> {
        let written = self.keep.map(|keep| keep.max(1).unsigned_abs() as usize);
        written.or(self.every.as_ref().map(|_| KEEP_OF_A_SCHEDULE))
    }

    pub fn interval(&self) -> Option<Duration> {
        interval::parse(self.every.as_deref()?)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Backup {
    /// What spec.restoreFrom takes.
    pub name: String,
    /// When it was taken.
    pub time: Time,
    /// Scheduled, Requested, Upgrade, Rotation or Sleep.
    pub reason: BackupReason,
    /// The value of the annotation airfield.dev/backup-request at the time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    /// The Kubernetes version that wrote the data.
    pub version: String,
    /// Its size as stored.
    pub bytes: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum BackupReason {
    Scheduled,
    Requested,
    Upgrade,
    Rotation,
    Sleep,
}
