//! Backups as objects, and what a control plane's spec and status say of them.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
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
/// Condition of a control plane with `spec.backup`: whether its changes are reaching the target.
pub const BACKUP_STREAMING: &str = "BackupStreaming";
/// Annotation of a control plane, `POINT#TOKEN`: each new value asks for one restore in place.
pub const RESTORE_REQUEST: &str = "airfield.dev/restore-request";
pub(super) const MAX_RESTORE_REQUEST: usize = 400;
/// Condition: how the restore in `status.restoreRequest` is going.
pub const RESTORED_IN_PLACE: &str = "RestoredInPlace";
/// Annotation of a control plane: each new value asks for one backup.
pub const BACKUP_REQUEST: &str = "airfield.dev/backup-request";
/// Secret in a member's system namespace that says where backups go and holds their key.
pub const BACKUP_TARGET: &str = "airfield-backup";
/// Annotation of a project's namespace on a member: the UIDs or names of other projects whose backups it may restore.
pub const RESTORE_GRANT: &str = "airfield.dev/restore-from-projects";

const KEEP_OF_A_SCHEDULE: usize = 7;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BackupPolicy {
    /// The time between scheduled backups, such as 30m, 1h30m or 1d; at least 10s. Without it, there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 20), extend("x-kubernetes-validations" = interval::rules()))]
    pub every: Option<String>,
    /// How many backups to keep, beside those for the purposes Continuous and Move. With a schedule, the default is 7. With neither this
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
#[schemars(rename = "BackupSummary")]
pub struct Backup {
    /// What spec.restoreFrom takes.
    pub name: String,
    /// When it was taken.
    pub time: Time,
    /// Scheduled, Requested, Upgrade, Rotation or Sleep.
    pub reason: BackupReason,
    /// Set if Airfield needed it: Continuous, for the changes to follow; Move; or Restore, of the state before one.
    // Not among the reasons, because an operator of an earlier release cannot read a status with a new one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub purpose: Option<BackupPurpose>,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum BackupPurpose {
    Continuous,
    Move,
    Restore,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RestoreWindow {
    /// The earliest moment.
    pub from: Time,
    /// The latest. Absent while changes reach the target within seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
}

/// What the backup target holds.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "core.airfield.dev",
    version = "v1alpha1",
    kind = "LocalBackup",
    namespaced,
    derive = "PartialEq",
    doc = "A backup is a full copy of a control plane in the backup target. It outlives the control plane, and deleting it deletes the copy.",
    printcolumn(name = "Control plane", type_ = "string", json_path = ".spec.controlPlane"),
    printcolumn(name = "Version", type_ = "string", json_path = ".spec.version"),
    printcolumn(name = "Bytes", type_ = "integer", json_path = ".spec.bytes"),
    printcolumn(name = "Age", type_ = "date", json_path = ".spec.time"),
    printcolumn(name = "Restore from", type_ = "string", json_path = ".spec.restoreFrom", priority = 1)
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "field is immutable"}]))]
pub struct BackupSpec {
    /// The name of the control plane, which may be gone.
    pub control_plane: String,
    /// What a control plane's spec.restoreFrom takes.
    pub restore_from: String,
    /// When it was taken.
    pub time: Time,
    /// The Kubernetes version that wrote the data.
    pub version: String,
    /// Its size as stored.
    pub bytes: i64,
}
