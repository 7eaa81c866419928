//! Taking backups: on schedule, on request, before an upgrade or a sleep, and after a rotation.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;

use super::error::{Error, RETRY};
use super::inventory::{bootstrap_configs, definition, sibling, undecodable_siblings};
use super::ledger::{Ledger, request};
use super::namespace::OwnNamespace;
use super::prune;
use super::target::archive;
use crate::api::backup::{BACKED_UP, Backup, BackupReason};
use crate::api::bootstrap::RECORD;
use crate::api::bootstrap_record::BootstrapRecord;
use crate::api::conditions::{Condition, READY, whole_seconds};
use crate::api::control_plane::LocalControlPlane;
use crate::api::reason::Reason;
use crate::backup::{BackupId, Contents, Progress, Snapshot};
use crate::contract::secrets::KEYS_SECRET;
use crate::contract::{Assignment, Record};
use crate::reconcile::{Key, Next, is_deleting};
use crate::telemetry::metrics;

static TAKEN: LazyLock<Family<[(&str, &str); 1], Counter>> =
    LazyLock::new(|| metrics::register("airfield_backups", "Attempts to take a backup", Family::default()));

/// Takes a backup if one is due, and deletes those that have expired. Returns what the status should say.
pub async fn advance(
    home: &OwnNamespace<'_>,
    plane: &LocalControlPlane,
    progress: &Progress,
) -> Result<(Vec<Backup>, Vec<Condition>, Next), Error> {
    let (ledger, record, assignment) =
        tokio::try_join!(home.read::<Ledger>(), home.read::<Record>(), home.read::<Assignment>())?;
    let mut ledger = Ledger::of(plane, ledger);
    let objection = assignment.and_then(|assignment| assignment.objection);
    let upgrade_waits = objection.is_some_and(|(generation, why)| {
        plane.metadata.generation == Some(generation) && why.reason == Reason::WaitingForBackup
    });
    let record = record.unwrap_or_default();
    let served = record.version.and(record.newest);

    let mut failure = None;
    let idle_since = home.idle_since(plane).await?.filter(|since| ledger.sleep != Some(*since));
    let due = ledger.due(plane, upgrade_waits, Timestamp::now()).or(idle_since.map(|_| BackupReason::Sleep));
    if let Some((reason, version)) = due.filter(|_| !plane.is_down_for_sleep()).zip(served) {
        // It is stored only with the backup.
        let earlier = ledger.sleep;
        ledger.sleep = idle_since.or(earlier);
        let outcome = take(home, plane, &mut ledger, reason, version.to_string(), &record, progress).await;
        if outcome.is_err() {
            ledger.sleep = earlier;
        }
        // A refusal is about the spec or a member without a target, and no failure of the service.
        if !matches!(&outcome, Err(Error::Refused(problem)) if problem.reason != Reason::DataLost) {
            TAKEN.get_or_create(&[("result", "error")]).inc_by(outcome.is_err().into());
            TAKEN.get_or_create(&[("result", "success")]).inc_by(outcome.is_ok().into());
        }
        failure = outcome.err().map(|error| error.condition(BACKED_UP)).transpose()?;
    }
    let pruned = prune::advance(home, plane, &mut ledger, progress).await?;

    let until = |due: Timestamp| Duration::try_from(due.duration_since(Timestamp::now())).unwrap_or_default();
    let backup_in = if failure.is_some() { Some(RETRY) } else { served.and(ledger.next_scheduled(plane)).map(until) };
    let next = backup_in.into_iter().chain(ledger.needs_pruning.then_some(prune::RETRY)).min();
    let latest = ledger
        .backups
        .first()
        .map(|last| Condition::new(BACKED_UP, true, Reason::BackedUp, format!("Took {}", last.name)));
    let conditions = failure.or(latest).into_iter().chain(pruned).collect();
    Ok((ledger.backups, conditions, next.map_or(Next::OnChange, Next::After)))
}

async fn take(
    home: &OwnNamespace<'_>,
    plane: &LocalControlPlane,
    ledger: &mut Ledger,
    reason: BackupReason,
    version: String,
    record: &Record,
    progress: &Progress,
) -> Result<(), Error> {
    // The manager dials no address that a tenant wrote.
    if plane.spec.datastore.external.is_some() {
        return Err(Error::refused(Reason::ExternalDatastore, "An external etcd is backed up by its own means"));
    }
    if plane.spec.replicas == 0 {
        return Err(Error::refused(Reason::ScaledToZero, "etcd does not run while spec.replicas is 0"));
    }
    let (Key { namespace: project, name }, now) = (Key::of(plane), Timestamp::now());
    let (archive, id) =
        (archive(home.cx).await?.reporting_to(progress), BackupId::new(&project, &name, &ledger.uid, now));
    let data_lost = || Error::refused(Reason::DataLost, "etcd no longer holds the data; the backups that do are kept");
    // The operator does not start an etcd that has lost its data.
    let is_stopped = plane.condition(READY).is_some_and(|ready| ready.reason == Reason::DataLost);
    let reached = home.etcd(plane.spec.datastore.replicas).await;
    let (etcd, _) = reached.map_err(|error| if is_stopped { data_lost() } else { error })?;
    if let Some(uid) = &record.cluster_uid
        && !etcd.holds_cluster("/registry", uid).await?
    {
        return Err(data_lost());
    }
    // First, because a full target takes no backup. A target that refuses this still takes backups, and pruning reports it.
    let listing = archive.listing(&project, &name).await?;
    for unfinished in listing.unfinished().filter(|other| other.is_of(&ledger.uid)) {
        if archive.delete(unfinished, &listing).await.is_err() {
            break;
        }
    }
    // A rotation changes the keys and the data in turn. They fit each other if the keys stood still around the revision.
    let (contents, snapshot) = loop {
        let (contents, snapshot) = (contents(home, plane, &version).await?, Snapshot::begin(&etcd).await?);
        if contents.keys == home.files(KEYS_SECRET).await? {
            break (contents, snapshot);
        }
    };
    let manifest = archive.write(&id, snapshot, contents).await?;

    let bytes = manifest.bytes.try_into().unwrap_or(i64::MAX);
    let taken =
        Backup { name: id.to_string(), time: whole_seconds(now), reason, purpose: None, request: request(plane), version, bytes };
    // A member that was itself restored has an old ledger.
    let present: Vec<_> = listing.whole().collect();
    ledger.retain(|id| present.contains(&id));
    ledger.add(plane, taken);
    Ok(home.write(ledger).await?)
}

async fn contents(home: &OwnNamespace<'_>, plane: &LocalControlPlane, version: &str) -> Result<Contents, Error> {
    let (cx, namespace) = (home.cx, Key::of(plane).namespace);
    let project = cx.projects.get(&Key::cluster(&namespace));
    let project = project.filter(|project| project.status.as_ref().is_some_and(|status| status.namespace.is_some()));
    let project = project.ok_or_else(|| Error::refused(Reason::NoProject, "The control plane is in no project"))?;
    let siblings = cx.control_planes.in_namespace(&namespace).into_iter().filter(|other| !is_deleting(&**other));
    let siblings = siblings.map(|other| (other.name_any(), sibling(&other)));
    let mut plane = plane.clone();
    let done = BootstrapRecord::of(&plane).text();
    plane.annotations_mut().insert(RECORD.to_owned(), done);
    Ok(Contents {
        version: version.to_owned(),
        project_uid: project.uid().unwrap_or_default(),
        keys: home.files(KEYS_SECRET).await?,
        control_plane: definition(&plane),
        project: definition(&*project),
        stream: None,
        bootstrap_configs: bootstrap_configs(cx, &namespace).await?,
        control_planes: siblings.chain(undecodable_siblings(cx, &namespace).await?).collect(),
    })
}
