//! The record of a control plane's backups: when the next is due, and which have expired.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::api::backup::{BACKUP_REQUEST, Backup, BackupPolicy, BackupPurpose, BackupReason};
use crate::api::control_plane::LocalControlPlane;
use crate::api::identity::first_uid;
use crate::api::project_move::{Move, Stage};
use crate::api::rotation::Phase;
use crate::backup::BackupId;
use crate::contract::StoredInConfigMap;

const MAX_REQUEST: usize = 128;
/// How many backups are kept of those that no schedule or `keep` has covered.
const KEEP_UNSCHEDULED: usize = 10;
/// How many are kept of those that Airfield took for a stream or a move.
const KEEP_UNCOUNTED: usize = 5;
/// Only a target that refuses deletions, or many holds, lead to more.
const MAX_LISTED: usize = 200;

/// The backups of one control plane.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Ledger {
    /// Retained data may be adopted by another control plane, which starts afresh.
    pub uid: String,
    /// Newest first.
    pub backups: Vec<Backup>,
    /// The generation whose upgrade has had its backup.
    upgrade: Option<i64>,
    /// The serial of the last rotation that had been completed before a backup.
    #[serde(skip_serializing_if = "Option::is_none")]
    rotation: Option<i32>,
    /// When it was found idle, for the last sleep that has had its backup.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sleep: Option<Timestamp>,
    /// The backups known to have been under no schedule or `keep`. Any other may have been, and needs one to expire.
    unscheduled: BTreeSet<String>,
    /// Whether the expired backups are still to be deleted.
    pub needs_pruning: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stream: Option<Stream>,
    /// The [`move_token`] of the last backup for a move, and that backup.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved: Option<(String, String)>,
}

/// The stream that takes the changes.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stream {
    pub name: String,
    /// See [`Archive::place`](crate::backup::Archive::place).
    pub place: String,
    /// The backups that it goes on from, oldest first, with their revisions.
    pub bases: Vec<(String, i64)>,
    /// The revision that its first segment follows.
    pub start: i64,
}

impl Stream {
    /// The earliest moment that can be restored.
    pub fn since(&self) -> Option<Timestamp> {
        BackupId::parse(&self.bases.first()?.0)?.time()
    }
}

/// Each side of a move takes one backup.
pub fn move_token(moving: &Move) -> Option<String> {
    match moving.stage {
        Stage::Leaving => Some(format!("{}/from", moving.id)),
        Stage::Arrived => Some(format!("{}/to", moving.id)),
        _ => None,
    }
}

fn is_counted(backup: &Backup) -> bool {
    !matches!(backup.purpose, Some(BackupPurpose::Continuous | BackupPurpose::Move))
}

impl StoredInConfigMap for Ledger {
    const NAME: &str = "backups";
    const FORMAT: u32 = 1;
}

impl Ledger {
    pub fn of(plane: &LocalControlPlane, stored: Option<Self>) -> Self {
        let uid = first_uid(plane);
        stored.filter(|ledger| ledger.uid == uid).unwrap_or(Self { uid, ..Self::default() })
    }

    pub fn add(&mut self, plane: &LocalControlPlane, backup: Backup) {
        if backup.reason == BackupReason::Upgrade {
            self.upgrade = plane.metadata.generation;
        }
        self.rotation = completed_rotation(plane).or(self.rotation);
        if retention(plane).is_some() {
            self.unscheduled.clear();
        } else if is_counted(&backup) {
            self.unscheduled.insert(backup.name.clone());
        }
        self.backups.insert(0, backup);
        self.backups.truncate(MAX_LISTED);
        self.retain(|_| true);
        self.needs_pruning = true;
    }

    pub fn retain(&mut self, keep: impl Fn(&BackupId) -> bool) {
        self.backups.retain(|backup| BackupId::parse(&backup.name).is_some_and(|id| keep(&id)));
        let is_listed = |name: &String| self.backups.iter().any(|backup| backup.name == *name);
        self.unscheduled.retain(is_listed);
        self.stream.iter_mut().for_each(|stream| stream.bases.retain(|(name, _)| is_listed(name)));
        self.stream.take_if(|stream| stream.bases.is_empty());
    }

    /// The backup that was taken for this side of a move.
    pub fn for_move(&self, moving: &Move) -> Option<&str> {
        self.moved.as_ref().filter(|(token, _)| Some(token) == move_token(moving).as_ref()).map(|(_, name)| &**name)
    }

    /// Which of the target's whole backups to delete. Both lists are oldest first.
    pub fn expired(&self, plane: &LocalControlPlane, stored: &[BackupId]) -> Vec<BackupId> {
        // The ledger's order holds, whatever the clock did.
        let listed = self.backups.iter().filter_map(|it| Some((BackupId::parse(&it.name)?, is_counted(it))));
        let mut all: Vec<_> = listed.filter(|(id, _)| stored.contains(id)).collect();
        let is_unlisted = |id: &&BackupId| id.is_of(&self.uid) && all.iter().all(|(listed, _)| listed != *id);
        all.extend(Vec::from_iter(stored.iter().rev().filter(is_unlisted).map(|id| (id.clone(), true))));
        let (mut counted, mut uncounted, keep) = (0, 0, retention(plane));
        let mut expired = Vec::new();
        for (id, is_counted) in all {
            let is_beyond = counted >= keep.unwrap_or(KEEP_UNSCHEDULED);
            let is_expired = if is_counted {
                let is_covered = keep.is_some() || self.unscheduled.contains(&id.to_string());
                counted += usize::from(is_covered);
                is_covered && is_beyond
            } else {
                uncounted += 1;
                is_beyond || uncounted > KEEP_UNCOUNTED
            };
            expired.extend(is_expired.then_some(id));
        }
        expired.reverse();
        expired
    }

    /// As it reads on another member, where generations and revisions start anew.
    pub fn moved_on(self) -> Self {
        Self { upgrade: None, stream: None, ..self }
    }

    pub fn covers_upgrade(&self, plane: &LocalControlPlane) -> bool {
        first_uid(plane) == self.uid && self.upgrade == plane.metadata.generation
    }

    pub fn has_request(&self, plane: &LocalControlPlane) -> bool {
        request(plane).is_some_and(|asked| self.backups.first().is_none_or(|last| last.request != Some(asked)))
    }

    pub fn next_scheduled(&self, plane: &LocalControlPlane) -> Option<Timestamp> {
        // Nothing changes while nothing runs.
        let interval =
            plane.spec.backup.as_ref().filter(|_| plane.spec.replicas > 0 && !plane.is_down_for_sleep())?.interval()?;
        self.backups
            .iter()
            .find(|it| is_counted(it))
            .map_or(Some(Timestamp::MIN), |last| last.time.0.checked_add(interval).ok())
    }

    pub fn due(&self, plane: &LocalControlPlane, upgrade_waits: bool, now: Timestamp) -> Option<BackupReason> {
        if upgrade_waits && !self.covers_upgrade(plane) {
            Some(BackupReason::Upgrade)
        } else if self.has_request(plane) {
            Some(BackupReason::Requested)
        } else if !self.backups.is_empty() && completed_rotation(plane).is_some_and(|it| self.rotation != Some(it)) {
            // Otherwise the newest backup, which a recovery takes, would have the revoked keys.
            Some(BackupReason::Rotation)
        } else {
            self.next_scheduled(plane).filter(|due| *due <= now).map(|_| BackupReason::Scheduled)
        }
    }
}

fn completed_rotation(plane: &LocalControlPlane) -> Option<i32> {
    plane.rotation().filter(|rotation| rotation.phase == Phase::Completed).map(|rotation| rotation.serial)
}

fn retention(plane: &LocalControlPlane) -> Option<usize> {
    plane.spec.backup.as_ref().and_then(BackupPolicy::retention)
}

pub fn request(plane: &LocalControlPlane) -> Option<String> {
    plane.annotations().get(BACKUP_REQUEST).map(|text| text[..text.floor_char_boundary(MAX_REQUEST)].to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn plane(backup: Value) -> LocalControlPlane {
        serde_json::from_value(json!({"metadata": {"uid": "u"}, "spec": {"version": "1.34.3", "backup": backup}}))
            .unwrap()
    }

    fn id(number: usize) -> BackupId {
        BackupId::parse(&format!("p/c/{number:03}-u")).unwrap()
    }

    fn backup(number: usize) -> Value {
        let time = Timestamp::UNIX_EPOCH;
        json!({"name": id(number).to_string(), "time": time, "reason": "Requested", "version": "", "bytes": 0})
    }

    #[test]
    fn without_a_schedule_or_keep_only_backups_known_to_have_had_none_expire() {
        // 0 and 1 are only in the target, and the ledger of 2 to 14 does not say what covered them.
        let old = json!({"uid": "u", "backups": Vec::from_iter((2..15).rev().map(backup))});
        let mut ledger: Ledger = serde_json::from_value(old).unwrap();
        for number in 15..27 {
            ledger.add(&plane(Value::Null), serde_json::from_value(backup(number)).unwrap());
        }
        let mut stored = vec![BackupId::parse("p/c/000-other").unwrap()];
        stored.extend((0..27).map(id));
        let expired = |policy| ledger.expired(&plane(policy), &stored);
        assert_eq!(expired(Value::Null), [id(15), id(16)]);
        assert_eq!(expired(json!({})), [id(15), id(16)]);
        assert_eq!(expired(json!({"keep": 26})), [id(0)]);
        assert_eq!(expired(json!({"every": "1h"})), Vec::from_iter((0..20).map(id)));

        ledger.add(&plane(json!({"keep": 100})), serde_json::from_value(backup(27)).unwrap());
        assert_eq!(ledger.expired(&plane(Value::Null), &stored), [], "a keep has covered them all");
    }

    #[test]
    fn backups_for_streams_and_moves_push_out_no_other() {
        let mut ledger = Ledger::of(&plane(Value::Null), None);
        for number in 0..9 {
            let mut taken: Backup = serde_json::from_value(backup(number)).unwrap();
            taken.purpose = (![1, 2].contains(&number)).then_some(BackupPurpose::Continuous);
            ledger.add(&plane(json!({})), taken);
        }
        let expired = |policy, count| ledger.expired(&plane(policy), &Vec::from_iter((0..count).map(id)));
        assert_eq!(expired(json!({"keep": 3}), 5), []);
        assert_eq!(expired(json!({"keep": 2}), 5), [id(0)]);
        assert_eq!(expired(json!({"keep": 1}), 5), [id(0), id(1)]);
        assert_eq!(expired(json!({}), 9), [id(0), id(3)]);
    }

    #[test]
    fn a_backup_is_due_once_for_each_interval_request_and_upgrade() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let metadata = json!({"uid": "u", "generation": 2, "annotations": {BACKUP_REQUEST: "a"}});
        let plane = json!({"metadata": metadata, "spec": {"version": "1.34.3", "backup": {"every": "1h"}}});
        let mut plane: LocalControlPlane = serde_json::from_value(plane).unwrap();
        let last = json!({"name": "", "time": at(0), "reason": "Requested", "request": "a", "version": "", "bytes": 0});
        let mut ledger: Ledger = serde_json::from_value(json!({"uid": "u", "backups": [last], "upgrade": 1})).unwrap();
        assert_eq!(ledger.due(&plane, false, at(3599)), None);
        assert_eq!(ledger.due(&plane, false, at(3600)), Some(BackupReason::Scheduled));
        assert_eq!(ledger.due(&plane, true, at(1)), Some(BackupReason::Upgrade));
        ledger.upgrade = Some(2);
        assert_eq!(ledger.due(&plane, true, at(1)), None);
        plane.annotations_mut().insert(BACKUP_REQUEST.into(), "b".into());
        assert_eq!(ledger.due(&plane, false, at(1)), Some(BackupReason::Requested));
        plane.annotations_mut().clear();
        plane.spec.replicas = 0;
        assert_eq!(ledger.due(&plane, false, at(9999)), None);
    }
}
