//! The backup controller: takes backups, and fills a new control plane from one.
//!
//! It runs in the manager, so the fleet's backup key and credentials never reach a control plane's namespace. It
//! decides by the notes in that namespace, which no tenant can write, and only reports in the status.

pub mod gates;
mod holds;
mod inventory;
mod ledger;
mod progress;
mod prune;
mod restore;
mod take;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use super::footing::Footing;
use super::{Context, Runtime};
use crate::api::backup::{BACKED_UP, BACKUP_REQUEST, BACKUP_TARGET, BACKUPS_PRUNED, RESTORED};
use crate::api::conditions::{self, Condition};
use crate::api::control_plane::LocalControlPlane;
use crate::api::hosting::Component;
use crate::api::names::SYSTEM_NAMESPACE;
use crate::backup::{self, Archive, Etcd, Progress, Sibling};
use crate::operator::Problem;
use crate::operator::assignment::Note;
use crate::operator::certificates::{self, ETCD_CLIENT};
use crate::operator::keys::{self, ETCD_CA, Files};
use crate::operator::runtime::pods::manifests;
use crate::operator::runtime::processes::Folder;
use crate::reconcile::manifest::secret_texts;
use crate::reconcile::{Key, Next, Queue, apply_status, is_deleting};
use crate::telemetry::chain;

pub const NAME: &str = "backup";
const FIELD_MANAGER: &str = "airfield-backup";
const CONCURRENCY: usize = 4;
/// After a failure that the status reports.
const RETRY: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{}", .0.message)]
    Refused(Problem),
    #[error(transparent)]
    Backup(#[from] backup::Error),
    #[error(transparent)]
    Member(#[from] kube::Error),
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Refused(problem)
    }
}

impl Error {
    fn refused(reason: &str, message: impl Into<String>) -> Self {
        Self::Refused(Problem::new(reason, message))
    }

    /// The false condition that reports it. Trouble with the member is only retried.
    fn condition(self, type_: &str) -> kube::Result<Condition> {
        let reason = match self {
            Self::Member(error) => return Err(error),
            Self::Refused(ref problem) => &problem.reason,
            Self::Backup(backup::Error::Damaged { .. } | backup::Error::Unreadable(_)) => "BackupDamaged",
            Self::Backup(backup::Error::Etcd(_)) => "DatastoreFailed",
            Self::Backup(_) => "TargetFailed",
        };
        Ok(Condition::new(type_, false, reason, chain(&self)))
    }
}

pub async fn run(cx: Arc<Context>) {
    let (queue, planes) = (Queue::new(NAME).without_timeout(), cx.control_planes.clone());
    let concerned = |plane: &LocalControlPlane| is_concerned(plane).then(|| Key::of(plane));
    queue.on(&cx.control_planes, concerned).on(&cx.namespaces, move |project| {
        planes.in_namespace(&project.name_any()).iter().filter_map(|plane| concerned(plane)).collect::<Vec<_>>()
    });
    let pauses = Mutex::default();
    tokio::join!(queue.run(CONCURRENCY, |key| reconcile(&cx, &pauses, key)), holds::run(&cx), inventory::run(&cx));
}

fn is_concerned(plane: &LocalControlPlane) -> bool {
    let status = plane.status.as_ref();
    let reported = plane
        .managed_fields()
        .iter()
        .any(|entry| matches!(entry.manager.as_deref(), Some(FIELD_MANAGER | progress::FIELD_MANAGER)));
    let running = status.and_then(|status| status.version.as_deref());
    let upgrading =
        running.is_some_and(|version| version.trim_start_matches('v') != plane.spec.version.trim_start_matches('v'));
    plane.spec.backup.is_some()
        || plane.spec.restore_from.is_some()
        || plane.annotations().contains_key(BACKUP_REQUEST)
        || upgrading
        || reported
}

/// `pauses` says until when a control plane waits after long work that failed.
async fn reconcile(cx: &Context, pauses: &Mutex<HashMap<Key, Instant>>, key: Key) -> kube::Result<Next> {
    let now = Instant::now();
    pauses.lock().retain(|_, until| *until > now);
    if let Some(until) = pauses.lock().get(&key) {
        return Ok(Next::After(*until - now));
    }
    let Some(plane) = cx.control_planes.get(&key) else { return Ok(Next::OnChange) };
    let progress = Progress::default();
    let next = progress::supervise(cx, &plane, &progress, advance(cx, &plane, &progress)).await?;
    // Reporting progress changes the control plane, which would start the next attempt at once.
    if next == Next::After(RETRY) && now.elapsed() >= progress::REPORT_EVERY {
        pauses.lock().insert(key, Instant::now() + RETRY);
    }
    Ok(next)
}

async fn advance(cx: &Context, plane: &LocalControlPlane, progress: &Progress) -> kube::Result<Next> {
    if is_deleting(plane) || plane.spec.paused {
        return Ok(Next::OnChange);
    }
    let home = super::control_plane::home::cached(cx, plane).map(|home| Home { cx, namespace: home.name_any() });
    if let Some(home) = &home {
        Footing::Hosting.gain(&cx.client, &home.namespace).await?;
    }
    let before = plane.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let work = async {
        let (restored, mut next) = restore::advance(cx, plane, home.as_ref(), progress).await?;
        let (mut backups, mut backed_up) = (Vec::new(), Vec::new());
        if let Some(home) = home.as_ref().filter(|_| next == Next::OnChange) {
            (backups, backed_up, next) = take::advance(home, plane, progress).await?;
        }
        Ok::<_, Error>((backups, restored.into_iter().chain(backed_up).collect(), next))
    };
    let (backups, reported, next) = match work.await {
        Ok(outcome) => outcome,
        Err(error) => {
            let backups = plane.status.as_ref().map(|status| status.backups.clone()).unwrap_or_default();
            (backups, conditions_after(error, plane)?, Next::After(RETRY))
        }
    };

    let stamp = |condition: Condition| condition.following(before, plane.metadata.generation, Timestamp::now());
    let reported: Vec<_> = reported.into_iter().map(stamp).collect();
    let mut status = json!({"conditions": reported, "backups": backups});
    status.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, list| *list != json!([])));
    if apply_status(&Api::namespaced(cx.client.clone(), &Key::of(plane).namespace), plane, FIELD_MANAGER, &status)
        .await?
    {
        let is_news =
            |now: &&Condition| conditions::find(before, &now.type_).is_none_or(|then| then.message != now.message);
        for condition in reported.iter().filter(is_news) {
            let underway = condition.type_ == RESTORED && condition.reason == gates::RESTORING;
            match underway || conditions::is_true(&reported, &condition.type_) {
                true => cx.events.normal(plane, &condition.reason, &condition.message).await,
                false => cx.events.warning(plane, &condition.reason, &condition.message).await,
            }
        }
    }
    Ok(next)
}

/// The conditions of a pass that could not begin: what it was to do has failed, and the rest stays.
fn conditions_after(error: Error, plane: &LocalControlPlane) -> kube::Result<Vec<Condition>> {
    let failed = if plane.spec.restore_from.is_some() && !restore::is_finished(plane) { RESTORED } else { BACKED_UP };
    let others = [RESTORED, BACKED_UP, BACKUPS_PRUNED].into_iter().filter(|type_| *type_ != failed);
    let kept = others.filter_map(|type_| gates::condition(plane, type_).cloned());
    Ok(kept.chain([error.condition(failed)?]).collect())
}

/// The project's control planes that this manager cannot decode. A list without them would say that they were deleted.
async fn undecodable_siblings(cx: &Context, project: &str) -> kube::Result<Vec<(String, Sibling)>> {
    let (api, mut found) = (Api::<LocalControlPlane>::namespaced(cx.client.clone(), project), Vec::new());
    for name in cx.control_planes.undecodable_in(project) {
        let uid = api.get_metadata_opt(&name).await?.filter(|it| !is_deleting(it)).and_then(|it| it.uid());
        found.extend(uid.map(|uid| (name, Sibling { uid, ..Sibling::default() })));
    }
    Ok(found)
}

async fn target(cx: &Context) -> Result<Option<Archive>, Error> {
    let secret = Api::<Secret>::namespaced(cx.client.clone(), SYSTEM_NAMESPACE).get_opt(BACKUP_TARGET).await?;
    Ok(secret.as_ref().map(Archive::open).transpose()?)
}

async fn archive(cx: &Context) -> Result<Archive, Error> {
    let unset = || format!("The member has no Secret {SYSTEM_NAMESPACE}/{BACKUP_TARGET} to say where backups are kept");
    target(cx).await?.ok_or_else(|| Error::refused("NoTarget", unset()))
}

/// A control plane's own namespace, always read from the member itself.
struct Home<'a> {
    cx: &'a Context,
    namespace: String,
}

impl Home<'_> {
    /// The problem is that of a note that cannot be read, which must not pass for one that is absent.
    async fn note<N: Note>(&self) -> kube::Result<Result<Option<N>, Problem>> {
        let stored = Api::<ConfigMap>::namespaced(self.cx.client.clone(), &self.namespace).get_opt(N::NAME).await?;
        Ok(stored.as_ref().map(N::parse).transpose())
    }

    async fn set_note<N: Note>(&self, note: &N) -> kube::Result<()> {
        let api = Api::<ConfigMap>::namespaced(self.cx.client.clone(), &self.namespace);
        let next = note.replacing(api.get_opt(N::NAME).await?.as_ref());
        crate::operator::put(&api, &next).await.map(drop)
    }

    async fn files(&self, secret: &str) -> kube::Result<Files> {
        let found = Api::<Secret>::namespaced(self.cx.client.clone(), &self.namespace).get_opt(secret).await?;
        Ok(found.as_ref().map(secret_texts).unwrap_or_default())
    }

    /// The first member of the control plane's own etcd that answers, and its revision.
    async fn etcd(&self, members: i32) -> Result<(Etcd, i64), Error> {
        let ca = self.files(keys::SECRET).await?.remove(&format!("{ETCD_CA}.crt")).unwrap_or_default();
        let identity = certificates::Certificates(self.files(certificates::SECRET).await?).bundle(ETCD_CLIENT);
        let addresses: Vec<_> = match &self.cx.runtime {
            Runtime::Processes { state_dir } => {
                let ports = Folder(state_dir.join(&self.namespace)).ports().ok().flatten();
                ports.into_iter().flat_map(|ports| ports.etcd).map(|[port, _]| format!("127.0.0.1:{port}")).collect()
            }
            Runtime::Pods => {
                let host = |ordinal| manifests::etcd_host(&format!("etcd-{ordinal}"), &self.namespace);
                (0..members).map(|ordinal| format!("{}:{}", host(ordinal), manifests::port(Component::Etcd))).collect()
            }
        };
        let mut failure = Error::refused("DatastoreFailed", "etcd has not been started");
        for address in addresses {
            let reach = async {
                let etcd = Etcd::new(&format!("https://{address}"), ca.as_bytes(), identity.as_bytes())?;
                etcd.revision().await.map(|revision| (etcd, revision))
            };
            match reach.await {
                Ok(reached) => return Ok(reached),
                Err(error) => failure = backup::Error::from(error).into(),
            }
        }
        Err(failure)
    }
}
