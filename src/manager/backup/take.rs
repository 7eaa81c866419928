//! Taking backups: on schedule, on request and before an upgrade.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use kube::{Api, Resource, ResourceExt};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::gates::WAITING_FOR_BACKUP;
use super::{Error, Home, RETRY, archive};
use crate::api::backup::{BACKED_UP, BACKUP_REQUEST, Backup, BackupReason};
use crate::api::bootstrap::{LocalBootstrapConfig, RECORD};
use crate::api::conditions::{Condition, whole_seconds};
use crate::api::control_plane::LocalControlPlane;
use crate::backup::{BackupId, Contents, Sibling};
use crate::manager::bootstrap::Record as BootstrapRecord;
use crate::operator::assignment::{Assignment, Note, Record};
use crate::operator::keys;
use crate::reconcile::{Key, Next, is_deleting};
use crate::telemetry::metrics;

const MAX_REQUEST: usize = 128;
const DATA_LOST: &str = "DataLost";

static TAKEN: LazyLock<Family<[(&str, &str); 1], Counter>> =
    LazyLock::new(|| metrics::register("airfield_backups", "Attempts to take a backup", Family::default()));

/// The backups of one control plane.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Ledger {
    /// Retained data may be adopted by another control plane, which starts afresh.
    uid: String,
    /// Newest first.
    backups: Vec<Backup>,
    /// The generation whose upgrade has had its backup.
    upgrade: Option<i64>,
}

impl Note for Ledger {
    const NAME: &str = "backups";
}

impl Ledger {
    pub fn covers_upgrade(&self, plane: &LocalControlPlane) -> bool {
        plane.metadata.uid.as_ref() == Some(&self.uid) && self.upgrade == plane.metadata.generation
    }

    fn next_scheduled(&self, plane: &LocalControlPlane) -> Option<Timestamp> {
        // Nothing changes while nothing runs.
        let interval = plane.spec.backup.as_ref().filter(|_| plane.spec.replicas > 0)?.interval()?;
        self.backups.first().map_or(Some(Timestamp::MIN), |last| last.time.0.checked_add(interval).ok())
    }

    fn due(&self, plane: &LocalControlPlane, upgrade_waits: bool, now: Timestamp) -> Option<BackupReason> {
        if upgrade_waits && !self.covers_upgrade(plane) {
            Some(BackupReason::Upgrade)
        } else if request(plane)
            .is_some_and(|asked| self.backups.first().is_none_or(|last| last.request != Some(asked)))
        {
            Some(BackupReason::Requested)
        } else {
            self.next_scheduled(plane).filter(|due| *due <= now).map(|_| BackupReason::Scheduled)
        }
    }
}

fn request(plane: &LocalControlPlane) -> Option<String> {
    plane.annotations().get(BACKUP_REQUEST).map(|text| text[..text.floor_char_boundary(MAX_REQUEST)].to_owned())
}

/// Takes a backup if one is due. Returns what the status should say.
pub async fn advance(
    home: &Home<'_>,
    plane: &LocalControlPlane,
) -> kube::Result<(Vec<Backup>, Option<Condition>, Next)> {
    let (ledger, record, assignment) =
        tokio::try_join!(home.note::<Ledger>(), home.note::<Record>(), home.note::<Assignment>())?;
    let uid = plane.uid().unwrap_or_default();
    let mut ledger = ledger.filter(|ledger| ledger.uid == uid).unwrap_or(Ledger { uid, ..Ledger::default() });
    let objection = assignment.and_then(|assignment| assignment.objection);
    let upgrade_waits = objection.is_some_and(|(generation, why)| {
        plane.metadata.generation == Some(generation) && why.reason == WAITING_FOR_BACKUP
    });
    let record = record.unwrap_or_default();
    let served = record.version.and(record.newest);

    if let Some((reason, version)) = ledger.due(plane, upgrade_waits, Timestamp::now()).zip(served) {
        let outcome = take(home, plane, &mut ledger, reason, version.to_string(), record.cluster_uid.as_deref()).await;
        // A refusal is about the spec or a member without a target, and no failure of the service.
        if !matches!(&outcome, Err(Error::Refused(problem)) if problem.reason != DATA_LOST) {
            TAKEN.get_or_create(&[("result", "error")]).inc_by(outcome.is_err().into());
            TAKEN.get_or_create(&[("result", "success")]).inc_by(outcome.is_ok().into());
        }
        if let Err(error) = outcome {
            return Ok((ledger.backups, Some(error.condition(BACKED_UP)?), Next::After(RETRY)));
        }
    }
    let until =
        |due: Timestamp| Next::After(Duration::try_from(due.duration_since(Timestamp::now())).unwrap_or_default());
    let next = served.and(ledger.next_scheduled(plane)).map_or(Next::OnChange, until);
    let latest =
        ledger.backups.first().map(|last| Condition::new(BACKED_UP, true, BACKED_UP, format!("Took {}", last.name)));
    Ok((ledger.backups, latest, next))
}

async fn take(
    home: &Home<'_>,
    plane: &LocalControlPlane,
    ledger: &mut Ledger,
    reason: BackupReason,
    version: String,
    cluster_uid: Option<&str>,
) -> Result<(), Error> {
    // Its address is a tenant's word, and the manager dials no such address.
    if plane.spec.datastore.external.is_some() {
        return Err(Error::refused("ExternalDatastore", "An external etcd is backed up by its own means"));
    }
    if plane.spec.replicas == 0 {
        return Err(Error::refused("ScaledToZero", "etcd does not run while spec.replicas is 0"));
    }
    let (Key { namespace: project, name }, now) = (Key::of(plane), Timestamp::now());
    let (archive, id) = (archive(home.cx).await?, BackupId::new(&project, &name, &ledger.uid, now));
    let (etcd, _) = home.etcd(plane.spec.datastore.replicas).await?;
    if let Some(uid) = cluster_uid
        && !etcd.holds_cluster(uid).await.map_err(crate::backup::Error::from)?
    {
        return Err(Error::refused(DATA_LOST, "etcd no longer holds the data; the backups that do are kept"));
    }
    // First, because a full target takes no backup. And a member that was itself restored has an old ledger.
    let present: Vec<_> = archive.sweep(&id, &ledger.uid).await?.iter().map(BackupId::to_string).collect();
    let manifest = archive.write(&id, &etcd, contents(home, plane, &version).await?).await?;

    let bytes = manifest.bytes.try_into().unwrap_or(i64::MAX);
    let taken =
        Backup { name: id.to_string(), time: whole_seconds(now), reason, request: request(plane), version, bytes };
    ledger.backups.retain(|backup| present.contains(&backup.name));
    ledger.backups.insert(0, taken);
    if reason == BackupReason::Upgrade {
        ledger.upgrade = plane.metadata.generation;
    }
    let keep = plane.spec.backup.clone().unwrap_or_default().keep.max(1).unsigned_abs() as usize;
    ledger.backups.truncate(keep);
    home.set_note(ledger).await?;
    // What the ledger lists stays, whatever the clock did. What fails to go now goes after the next backup.
    let kept: Vec<_> = ledger.backups.iter().filter_map(|backup| BackupId::parse(&backup.name)).collect();
    if let Err(error) = archive.prune(&id, &ledger.uid, &kept, keep).await {
        tracing::warn!(backup = %id, error = crate::telemetry::chain(&error), "cannot delete older backups");
    }
    Ok(())
}

async fn contents(home: &Home<'_>, plane: &LocalControlPlane, version: &str) -> Result<Contents, Error> {
    let (cx, namespace) = (home.cx, Key::of(plane).namespace);
    let project = cx.projects.get(&Key::cluster(&namespace));
    let project = project.filter(|project| project.status.as_ref().is_some_and(|status| status.namespace.is_some()));
    let project = project.ok_or_else(|| Error::refused("NoProject", "The control plane is in no project"))?;
    let configs =
        Api::<LocalBootstrapConfig>::namespaced(cx.client.clone(), &namespace).list(&Default::default()).await?;
    let siblings = cx.control_planes.in_namespace(&namespace).into_iter().filter(|other| !is_deleting(&**other));
    let sibling = |it: &LocalControlPlane| Sibling {
        uid: it.uid().unwrap_or_default(),
        restore_from: it.spec.restore_from.clone(),
    };
    let mut plane = plane.clone();
    let done = BootstrapRecord::of(&plane).text();
    plane.annotations_mut().insert(RECORD.to_owned(), done);
    Ok(Contents {
        version: version.to_owned(),
        project_uid: project.uid().unwrap_or_default(),
        keys: home.files(keys::SECRET).await?,
        control_plane: definition(&plane),
        project: definition(&*project),
        bootstrap_configs: configs.iter().map(definition).collect(),
        control_planes: siblings.map(|other| (other.name_any(), sibling(&other))).collect(),
    })
}

/// What it takes to make the object again.
fn definition(object: &(impl Resource + Serialize)) -> Value {
    let mut whole = json!(object);
    let metadata = json!({"name": object.name_any(), "labels": object.labels(), "annotations": object.annotations()});
    json!({"apiVersion": whole["apiVersion"].take(), "kind": whole["kind"].take(), "metadata": metadata, "spec": whole["spec"].take()})
}

#[cfg(test)]
mod tests {
    use super::*;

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
