//! Taking backups: on schedule, on request, before an upgrade or a sleep, after a rotation, and for streams and moves.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;

use super::definition::definition;
use super::error::{Error, RETRY};
use super::inventory::{bootstrap_configs, sibling, undecodable_siblings};
use super::ledger::{Ledger, Stream, move_token, request};
use super::namespace::OwnNamespace;
use super::stream::Streams;
use super::target::archive;
use super::{prune, stream};
use crate::api::backup::{BACKED_UP, Backup, BackupPurpose, BackupReason};
use crate::api::bootstrap::RECORD;
use crate::api::bootstrap_record::BootstrapRecord;
use crate::api::conditions::{Condition, whole_seconds};
use crate::api::control_plane::{AVAILABLE, LocalControlPlane};
use crate::api::identity::first_uid;
use crate::api::project_move::{Move, Stage, Tenure};
use crate::api::reason::Reason;
use crate::backup::{BackupId, Contents, Progress, Snapshot};
use crate::contract::secrets::KEYS_SECRET;
use crate::contract::{Assignment, Maintenance, Record};
use crate::etcd;
use crate::reconcile::{Key, Next, is_deleting};
use crate::telemetry::metrics;

/// How often to look whether the backup of a move can begin.
const POLL: Duration = Duration::from_millis(500);

static TAKEN: LazyLock<Family<[(&str, &str); 1], Counter>> =
    LazyLock::new(|| metrics::register("airfield_backups", "Attempts to take a backup", Family::default()));

/// Why a backup is taken.
pub type Cause = (BackupReason, Option<BackupPurpose>);

/// Takes a backup if one is due, and deletes those that have expired. Returns what the status should say.
pub async fn advance(
    home: &OwnNamespace<'_>,
    plane: &LocalControlPlane,
    streams: &Streams,
    progress: &Progress,
) -> Result<(Vec<Backup>, Vec<Condition>, Next), Error> {
    let (ledger, served, assignment) =
        tokio::try_join!(home.read::<Ledger>(), home.data_version(), home.read::<Assignment>())?;
    let (key, mut ledger) = (Key::of(plane), Ledger::of(plane, ledger));
    let objection = assignment.and_then(|assignment| assignment.objection);
    let upgrade_waits = objection.is_some_and(|(generation, why)| {
        plane.metadata.generation == Some(generation) && why.reason == Reason::WaitingForBackup
    });

    let mut failure = None;
    let idle_since = home.idle_since(plane).await?.filter(|since| ledger.sleep != Some(*since));
    let asked = ledger.due(plane, upgrade_waits, Timestamp::now()).or(idle_since.map(|_| BackupReason::Sleep));
    let moving = home.cx.move_of(&key.namespace).filter(|it| move_token(it).is_some() && ledger.for_move(it).is_none());
    let has_stream = ledger.stream.as_ref().is_some_and(|it| !streams.has_ended(&key, &it.name));
    let needs_base = stream::is_wanted(home.cx, plane) && (!has_stream || streams.is_long(&key));
    let due = match &moving {
        Some(moving) if !is_ready_for(moving, home, plane).await? => None,
        Some(_) if asked.is_none() || plane.spec.replicas == 0 => {
            Some((BackupReason::Requested, Some(BackupPurpose::Move)))
        }
        _ => asked.map(|reason| (reason, None)),
    };
    let for_stream = needs_base && moving.is_none() && plane.spec.replicas > 0;
    let due = due.or(for_stream.then_some((BackupReason::Scheduled, Some(BackupPurpose::Continuous))));
    // The destination may have taken over, and a later backup here would hide what it has written.
    let is_offered = moving.is_none() && home.cx.tenure(&key.namespace) == Tenure::Leaving;
    let due = due.filter(|_| !plane.is_down_for_sleep() && served.is_some() && !is_offered);
    if let Some(cause) = due {
        // They are stored only with the backup.
        let mut next = ledger.clone();
        next.sleep = idle_since.or(ledger.sleep);
        let token = moving.as_ref().and_then(move_token);
        let outcome = take(home, plane, (&mut next, streams), (cause, token), progress).await;
        // A refusal is about the spec or a member without a target, and no failure of the service.
        if !matches!(&outcome, Err(Error::Refused(problem)) if problem.reason != Reason::DataLost) {
            TAKEN.get_or_create(&[("result", "error")]).inc_by(outcome.is_err().into());
            TAKEN.get_or_create(&[("result", "success")]).inc_by(outcome.is_ok().into());
        }
        match outcome {
            Ok(()) => ledger = next,
            Err(error) => failure = Some(error.condition(BACKED_UP)?),
        }
    }
    ledger.needs_pruning |= streams.take_doubt(&key);
    let pruned = prune::advance(home, plane, (&mut ledger, streams), progress).await?;

    let until = |due: Timestamp| Duration::try_from(due.duration_since(Timestamp::now())).unwrap_or_default();
    let backup_in = if failure.is_some() { Some(RETRY) } else { served.and(ledger.next_scheduled(plane)).map(until) };
    let backup_in = backup_in.filter(|_| !is_offered);
    let is_waiting = moving.is_some() && due.is_none() && served.is_some();
    let others = [ledger.needs_pruning.then_some(prune::RETRY), is_waiting.then_some(POLL)];
    let next = others.into_iter().chain([backup_in]).flatten().min();
    let conditions = failure.or_else(|| latest(&ledger)).into_iter().chain(pruned).collect();
    Ok((ledger.backups, conditions, next.map_or(Next::OnChange, Next::After)))
}

fn latest(ledger: &Ledger) -> Option<Condition> {
    Some(Condition::new(BACKED_UP, true, Reason::BackedUp, format!("Took {}", ledger.backups.first()?.name)))
}

/// The destination serves first, so that the backup does not delay that.
async fn is_ready_for(moving: &Move, home: &OwnNamespace<'_>, plane: &LocalControlPlane) -> Result<bool, Error> {
    if plane.spec.replicas == 0 {
        return Ok(
            home.read::<Maintenance>().await?.is_some() && home.etcd(plane.spec.datastore.replicas).await.is_ok()
        );
    }
    let is_available = plane.condition(AVAILABLE).is_some_and(|it| it.reason == Reason::Available);
    Ok(is_available || (moving.stage == Stage::Leaving && home.etcd(plane.spec.datastore.replicas).await.is_ok()))
}

/// With a token, it is the backup of that side of a move.
pub async fn take(
    home: &OwnNamespace<'_>,
    plane: &LocalControlPlane,
    (ledger, streams): (&mut Ledger, &Streams),
    ((reason, purpose), move_token): (Cause, Option<String>),
    progress: &Progress,
) -> Result<(), Error> {
    // The manager dials no address that a tenant wrote.
    if plane.spec.datastore.external.is_some() {
        return Err(Error::refused(Reason::ExternalDatastore, "An external etcd is backed up by its own means"));
    }
    if plane.spec.replicas == 0 && home.read::<Maintenance>().await?.is_none() {
        return Err(Error::refused(Reason::ScaledToZero, "etcd does not run while spec.replicas is 0"));
    }
    let (key, archive) = (Key::of(plane), archive(home.cx).await?.reporting_to(progress));
    let version = home.data_version().await?.map(|it| it.to_string()).unwrap_or_default();
    let etcd = etcd_with_data(home, plane).await?;
    // First, because a full target takes no backup. A target that refuses this still takes backups, and pruning reports it.
    let listing = archive.listing(&key.namespace, &key.name).await?;
    for unfinished in listing.unfinished().filter(|other| other.is_of(&ledger.uid)) {
        if archive.delete(unfinished, &listing).await.is_err() {
            break;
        }
    }
    // A member that was itself restored has an old ledger.
    let present: Vec<_> = listing.whole().collect();
    ledger.retain(|id| present.contains(&id));
    // A rotation changes the keys and the data in turn. They fit each other if the keys stood still around the revision.
    let (mut contents, snapshot) = loop {
        let (contents, snapshot) = (contents(home, plane, &version).await?, Snapshot::begin(&etcd).await?);
        if contents.keys == home.files(KEYS_SECRET).await? {
            break (contents, snapshot);
        }
    };
    let now = Timestamp::now();
    let id = BackupId::new(&key.namespace, &key.name, &ledger.uid, now).after(listing.whole());
    let goes_on = |it: &Stream| {
        let is_later = it.bases.iter().all(|(_, revision)| *revision <= snapshot.revision);
        is_later && it.place == archive.place && !streams.has_ended(&key, &it.name)
    };
    let (is_wanted, running) = (stream::is_wanted(home.cx, plane), ledger.stream.take().filter(goes_on));
    contents.stream = is_wanted.then(|| running.as_ref().map_or_else(|| id.to_string(), |it| it.name.clone()));
    let manifest = archive.write(&id, snapshot, contents).await?;

    let (name, bytes) = (id.to_string(), manifest.bytes.try_into().unwrap_or(i64::MAX));
    let new =
        || Stream { name: name.clone(), place: archive.place.clone(), bases: Vec::new(), start: manifest.revision };
    ledger.stream = is_wanted.then(|| running.unwrap_or_else(new));
    ledger.stream.iter_mut().for_each(|it| it.bases.push((name.clone(), manifest.revision)));
    ledger.moved = move_token.map(|token| (token, name.clone())).or(ledger.moved.take());
    let time = whole_seconds(now);
    ledger.add(plane, Backup { name, time, reason, purpose, request: request(plane), version, bytes });
    home.write(ledger).await?;
    streams.note_ledger(&key, true);
    Ok(())
}

async fn etcd_with_data(home: &OwnNamespace<'_>, plane: &LocalControlPlane) -> Result<etcd::Client, Error> {
    let data_lost = || Error::refused(Reason::DataLost, "etcd no longer holds the data; the backups that do are kept");
    // The operator does not start an etcd that has lost its data.
    let reached = home.etcd(plane.spec.datastore.replicas).await;
    let (etcd, _) = reached.map_err(|error| if plane.has_lost_its_data() { data_lost() } else { error })?;
    match home.read::<Record>().await?.and_then(|record| record.cluster_uid) {
        Some(uid) if !etcd.holds_cluster("/registry", &uid).await? => Err(data_lost()),
        _ => Ok(etcd),
    }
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
        project_uid: first_uid(&*project),
        keys: home.files(KEYS_SECRET).await?,
        control_plane: definition(&plane),
        project: definition(&*project),
        stream: None,
        bootstrap_configs: bootstrap_configs(cx, &namespace).await?,
        control_planes: siblings.chain(undecodable_siblings(cx, &namespace).await?).collect(),
    })
}
