//! A restore in place: stop the API servers, back up the present, refill etcd, and start them again.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use kube::{Api, ResourceExt};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::error::{Error, RETRY};
use super::ledger::Ledger;
use super::namespace::OwnNamespace;
use super::restore::FIELD_MANAGER;
use super::stream::Streams;
use super::{find, take};
use crate::api::backup::{BackupPurpose, BackupReason, RESTORE_REQUEST, RESTORED_IN_PLACE};
use crate::api::bootstrap::RECORD;
use crate::api::conditions::Condition;
use crate::api::control_plane::LocalControlPlane;
use crate::api::project_move::Tenure;
use crate::api::reason::Reason;
use crate::backup::{Loader, Point, Progress};
use crate::contract::secrets::KEYS_SECRET;
use crate::contract::{Maintenance, Problem, StoredInConfigMap};
use crate::manager::Context;
use crate::reconcile::{Key, MetadataPatch, Next};

const POLL: Duration = Duration::from_millis(250);
/// An operator of an earlier release never stops the API servers.
const STOP_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

/// The last request, and how far it is.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InPlace {
    request: String,
    #[serde(default)]
    backup: String,
    changes: Option<(i64, Timestamp)>,
    stage: Stage,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Stage {
    Stopping,
    /// There is no way back from here.
    Loading,
    Loaded,
    Done,
    /// Nothing was changed.
    Refused(Problem),
}

impl StoredInConfigMap for InPlace {
    const NAME: &str = "restore-in-place";
    const FORMAT: u32 = 1;
}

impl InPlace {
    pub fn is_underway(&self) -> bool {
        !matches!(self.stage, Stage::Done | Stage::Refused(_))
    }

    fn refused(request: String, problem: Problem) -> Self {
        Self { request, backup: String::new(), changes: None, stage: Stage::Refused(problem) }
    }

    fn report(self, trouble: Option<Condition>) -> Report {
        let source = find::describe(&self.backup, self.changes);
        let (next, detail) = match &trouble {
            Some(trouble) => (RETRY, format!(": {}", trouble.message)),
            None => (POLL, String::new()),
        };
        let next = if self.is_underway() { Next::After(next) } else { Next::OnChange };
        let condition = match self.stage {
            Stage::Refused(problem) => problem.condition(RESTORED_IN_PLACE, false),
            Stage::Done => Condition::new(RESTORED_IN_PLACE, true, Reason::Restored, format!("Restored {source}")),
            _ => Condition::new(RESTORED_IN_PLACE, false, Reason::Restoring, format!("Restoring {source}{detail}")),
        };
        Report { request: self.request, condition, next }
    }
}

pub struct Report {
    pub request: String,
    pub condition: Condition,
    /// `Next::OnChange` once it is over.
    pub next: Next,
}

/// Takes one step. `None` if no restore was ever asked for.
pub async fn advance(
    cx: &Context,
    plane: &LocalControlPlane,
    streams: &Streams,
    progress: &Progress,
) -> Result<Option<Report>, Error> {
    let Some(home) = OwnNamespace::of(cx, plane) else {
        return Ok(plane.restore_request().map(|asked| InPlace::refused(asked, has_no_data()).report(None)));
    };
    let stored = home.read::<InPlace>().await?;
    let is_new = |asked: &String| stored.as_ref().is_none_or(|last| !last.is_underway() && last.request != *asked);
    let state = match (plane.restore_request().filter(is_new), stored) {
        (Some(request), _) => match begin(&home, plane, &request, streams, progress).await {
            Ok(state) => state,
            Err(error) => InPlace::refused(request, problem(error)?),
        },
        (None, Some(state)) if state.is_underway() => match step(&home, plane, &state, streams, progress).await {
            Ok(stage) if stage == state.stage => return Ok(Some(state.report(None))),
            Ok(stage) => InPlace { stage, ..state },
            Err(error) if state.stage == Stage::Stopping => {
                let stage = Stage::Refused(problem(error)?);
                home.remove::<Maintenance>().await?;
                InPlace { stage, ..state }
            }
            Err(error) => {
                // Nothing serves until etcd is filled, so another backup may take the place of one that fails.
                let outcome =
                    match plane.restore_request().filter(|it| *it != state.request && state.stage == Stage::Loading) {
                        Some(other) => begin(&home, plane, &other, streams, progress).await,
                        None => Err(error),
                    };
                match outcome {
                    Ok(other) => InPlace { stage: Stage::Loading, ..other },
                    Err(error) => return Ok(Some(state.report(Some(error.condition(RESTORED_IN_PLACE)?)))),
                }
            }
        },
        (None, state) => return Ok(state.map(|state| state.report(None))),
    };
    home.write(&state).await?;
    Ok(Some(state.report(None)))
}

fn problem(error: Error) -> kube::Result<Problem> {
    error.condition(RESTORED_IN_PLACE).map(|it| Problem::new(it.reason, it.message))
}

fn has_no_data() -> Problem {
    Problem::new(Reason::Refused, "The control plane has not started yet; use spec.restoreFrom")
}

/// Checks all that can be checked while the control plane serves.
async fn begin(
    home: &OwnNamespace<'_>,
    plane: &LocalControlPlane,
    request: &str,
    streams: &Streams,
    progress: &Progress,
) -> Result<InPlace, Error> {
    let (key, name) = (Key::of(plane), request.split('#').next().unwrap_or_default());
    if Point::parse(name).is_none_or(|it| Key::new(&it.project, &it.control_plane) != key) {
        let message = format!("{RESTORE_REQUEST} must name one of this control plane's backups, or be {key}@TIME");
        return Err(Error::refused(Reason::BackupNotFound, message));
    } else if plane.spec.paused {
        return Err(Error::refused(Reason::Paused, "A paused control plane is not restored"));
    } else if home.cx.tenure(&key.namespace) != Tenure::Owner {
        return Err(Error::refused(Reason::Moving, "The project is moving"));
    } else if home.data_version().await?.is_none() {
        return Err(has_no_data().into());
    }
    flush(home, plane, streams).await?;
    let (archive, moment) = find::open(home.cx, plane, name, progress).await?;
    archive.verify(&moment.backup, &moment.manifest).await?;
    let (backup, changes) = (moment.backup.to_string(), moment.time.map(|time| (moment.revision, time)));
    Ok(InPlace { request: request.to_owned(), backup, changes, stage: Stage::Stopping })
}

/// Gives the last changes a moment to reach the target.
async fn flush(home: &OwnNamespace<'_>, plane: &LocalControlPlane, streams: &Streams) -> Result<(), Error> {
    if Ledger::of(plane, home.read().await?).stream.is_some()
        && let Ok((_, revision)) = home.etcd(plane.spec.datastore.replicas).await
    {
        let _ = timeout(FLUSH_TIMEOUT, streams.flush(&Key::of(plane), revision)).await;
    }
    Ok(())
}

async fn step(
    home: &OwnNamespace<'_>,
    plane: &LocalControlPlane,
    state: &InPlace,
    streams: &Streams,
    progress: &Progress,
) -> Result<Stage, Error> {
    match state.stage {
        Stage::Stopping => stop(home, plane, streams, progress).await,
        Stage::Loading => load(home, plane, state, streams, progress).await.map(|()| Stage::Loaded),
        _ => Ok(home.remove::<Maintenance>().await.map(|()| Stage::Done)?),
    }
}

async fn stop(
    home: &OwnNamespace<'_>,
    plane: &LocalControlPlane,
    streams: &Streams,
    progress: &Progress,
) -> Result<Stage, Error> {
    let (since, has_stopped) = home.maintain(Problem::new(Reason::Restoring, "It is being restored in place")).await?;
    if !has_stopped || plane.is_down_for_sleep() || home.etcd(plane.spec.datastore.replicas).await.is_err() {
        let late = || Error::refused(Reason::OperatorUnavailable, "The operator has not brought it down to only etcd");
        return if Timestamp::now().duration_since(since) < STOP_TIMEOUT { Ok(Stage::Stopping) } else { Err(late()) };
    }
    flush(home, plane, streams).await?;
    let (mut ledger, cause) =
        (Ledger::of(plane, home.read().await?), (BackupReason::Requested, Some(BackupPurpose::Restore)));
    take::take(home, plane, (&mut ledger, streams), (cause, None), progress).await?;
    Ok(Stage::Loading)
}

async fn load(
    home: &OwnNamespace<'_>,
    plane: &LocalControlPlane,
    state: &InPlace,
    streams: &Streams,
    progress: &Progress,
) -> Result<(), Error> {
    // No moment of the stream may show etcd half filled.
    let (key, mut ledger) = (Key::of(plane), Ledger::of(plane, home.read().await?));
    if let Some(stream) = ledger.stream.take() {
        streams.end(&key, &stream.name);
        home.write(&ledger).await?;
        streams.note_ledger(&key, false);
    }
    let (archive, id, manifest) = find::base(home.cx, plane, &state.backup).await?;
    let (etcd, _) = home.etcd(plane.spec.datastore.replicas).await?;
    let mut loader = Loader::new(&id, &manifest, &home.files(KEYS_SECRET).await?);
    loader.make_room(&etcd).await?;
    let until = state.changes.map_or(manifest.revision, |(revision, _)| revision);
    loader.load(&archive.reporting_to(progress), &manifest, &etcd, until).await?;
    // So that a watch from before gets 410, and its client lists again.
    etcd.compact().await?;
    // What the configs have made since is gone, so they run again.
    let then = manifest.contents.control_plane["metadata"]["annotations"][RECORD].as_str().unwrap_or_default();
    if plane.annotations().get(RECORD).is_some_and(|now| now != then) {
        let patch = MetadataPatch::for_uid(plane.uid()).by(FIELD_MANAGER).annotation(RECORD, Some(then));
        patch.send(&Api::<LocalControlPlane>::namespaced(home.cx.client.clone(), &key.namespace), &key.name).await?;
    }
    Ok(())
}
