//! The backup controller: takes backups, streams the changes after them, and restores.
//!
//! It runs in the manager, so the fleet's backup key and credentials never reach a control plane's namespace. It
//! decides by the ConfigMaps in that namespace, which no tenant can write, and only reports in the status.

mod catalog;
mod definition;
mod error;
mod find;
pub mod gates;
mod holds;
mod in_place;
mod inventory;
mod ledger;
mod namespace;
mod progress;
mod prune;
mod restore;
mod revoked;
pub mod sources;
mod stream;
mod take;
mod target;

use std::collections::HashMap;

use jiff::Timestamp;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use tokio::time::Instant;

pub use self::error::Error;
use self::error::RETRY;
pub use self::in_place::InPlace;
pub use self::ledger::Ledger;
pub use self::namespace::OwnNamespace;
use self::restore::FIELD_MANAGER;
pub use self::restore::is_finished as is_restored;
pub use self::stream::Streams;
pub use self::target::{archive, target};
use super::Context;
use super::own_role::{ManagerRole, bind_manager_role};
use crate::api::backup::{BACKED_UP, BACKUP_REQUEST, BACKUPS_PRUNED, RESTORE_REQUEST, RESTORED, RESTORED_IN_PLACE};
use crate::api::conditions::{self, Condition};
use crate::api::control_plane::{ControlPlaneStatus, LocalControlPlane};
use crate::api::reason::Reason;
use crate::api::rotation::REVOKED_KEYS_IN_USE;
use crate::backup::Progress;
use crate::reconcile::{Key, Next, apply_status, is_deleting};

pub const NAME: &str = "backup";
const CONCURRENCY: usize = 4;

pub async fn run(cx: &Context, streams: &Streams) {
    let (queue, planes) = (&streams.backups, cx.control_planes.clone());
    let concerned = |plane: &LocalControlPlane| is_concerned(plane).then(|| Key::of(plane));
    queue.on(&cx.control_planes, concerned).on(&cx.namespaces, move |project| {
        planes.in_namespace(&project.name_any()).iter().filter_map(|plane| concerned(plane)).collect::<Vec<_>>()
    });
    cx.on_tenure(queue);
    let pauses = Mutex::default();
    tokio::join!(
        queue.run(CONCURRENCY, |key| reconcile(cx, streams, &pauses, key)),
        stream::run(cx, streams),
        catalog::run(cx, streams, CONCURRENCY),
        holds::run(cx, CONCURRENCY),
        inventory::run(cx, CONCURRENCY)
    );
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
        || plane.annotations().contains_key(RESTORE_REQUEST)
        || upgrading
        || reported
}

/// `pauses` says until when a control plane waits after long work that failed.
async fn reconcile(
    cx: &Context,
    streams: &Streams,
    pauses: &Mutex<HashMap<Key, Instant>>,
    key: Key,
) -> kube::Result<Next> {
    let now = Instant::now();
    pauses.lock().retain(|_, until| *until > now);
    if let Some(until) = pauses.lock().get(&key) {
        return Ok(Next::After(*until - now));
    }
    let plane = cx.control_planes.get(&key).filter(|it| is_concerned(it) || cx.move_of(&key.namespace).is_some());
    let Some(plane) = plane.filter(|_| cx.tenure(&key.namespace).serves()) else { return Ok(Next::OnChange) };
    let progress = Progress::default();
    let next = progress::supervise(cx, &plane, &progress, Box::pin(advance(cx, &plane, streams, &progress))).await?;
    // Reporting progress changes the control plane, which would start the next attempt at once.
    if next == Next::After(RETRY) && now.elapsed() >= progress::REPORT_EVERY {
        pauses.lock().insert(key, Instant::now() + RETRY);
    }
    Ok(next)
}

async fn advance(
    cx: &Context,
    plane: &LocalControlPlane,
    streams: &Streams,
    progress: &Progress,
) -> kube::Result<Next> {
    if is_deleting(plane) || (plane.spec.paused && !plane.awaits_restore_in_place()) {
        return Ok(Next::OnChange);
    }
    let home = OwnNamespace::of(cx, plane);
    if let Some(home) = &home {
        bind_manager_role(&cx.client, &home.namespace, ManagerRole::Hosting).await?;
    }
    let before = plane.conditions();
    let listed = || plane.status.as_ref().map(|status| status.backups.clone()).unwrap_or_default();
    let answered = || plane.status.as_ref().and_then(|status| status.restore_request.clone());
    let mut restore_request = None;
    let work = async {
        let in_place = in_place::advance(cx, plane, streams, progress).await?;
        let next = in_place.as_ref().map_or(Next::OnChange, |report| report.next);
        restore_request = in_place.as_ref().map(|report| report.request.clone());
        let in_place = in_place.map(|report| report.condition);
        if next != Next::OnChange || plane.spec.paused {
            return Ok((listed(), kept(plane, RESTORED_IN_PLACE).chain(in_place).collect(), next));
        }
        let (restored, mut next) = restore::advance(cx, plane, home.as_ref(), progress).await?;
        let (mut backups, mut backed_up) = (Vec::new(), Vec::new());
        if let Some(home) = home.as_ref().filter(|_| next == Next::OnChange) {
            (backups, backed_up, next) = take::advance(home, plane, streams, progress).await?;
        }
        let revoked = match &home {
            Some(home) => revoked::condition(home).await?,
            None => None,
        };
        Ok::<_, Error>((backups, restored.into_iter().chain(revoked).chain(backed_up).chain(in_place).collect(), next))
    };
    let (backups, reported, next) = match work.await {
        Ok(outcome) => outcome,
        Err(error) => {
            restore_request = answered();
            (listed(), conditions_after(error, plane)?, Next::After(RETRY))
        }
    };

    let stamp = |condition: Condition| condition.following(before, plane.metadata.generation, Timestamp::now());
    let reported: Vec<_> = reported.into_iter().map(stamp).collect();
    let status =
        ControlPlaneStatus { conditions: reported.clone(), backups, restore_request, ..ControlPlaneStatus::default() };
    if apply_status(&Api::namespaced(cx.client.clone(), &Key::of(plane).namespace), plane, FIELD_MANAGER, &status)
        .await?
    {
        let has_changed =
            |now: &&Condition| conditions::find(before, &now.type_).is_none_or(|then| then.message != now.message);
        for condition in reported.iter().filter(has_changed) {
            let underway = condition.reason == Reason::Restoring;
            match underway || conditions::is_true(&reported, &condition.type_) && condition.type_ != REVOKED_KEYS_IN_USE
            {
                true => cx.events.normal(plane, condition.reason.clone(), &condition.message).await,
                false => cx.events.warning(plane, condition.reason.clone(), &condition.message).await,
            }
        }
    }
    Ok(next)
}

/// The conditions of a pass that could not begin: what it was to do has failed, and the rest stays.
fn conditions_after(error: Error, plane: &LocalControlPlane) -> kube::Result<Vec<Condition>> {
    let failed = if plane.spec.restore_from.is_some() && !restore::is_finished(plane) { RESTORED } else { BACKED_UP };
    Ok(kept(plane, failed).chain([error.condition(failed)?]).collect())
}

/// This controller's conditions as they are, but for one.
fn kept(plane: &LocalControlPlane, changed: &str) -> impl Iterator<Item = Condition> {
    let all = [RESTORED, RESTORED_IN_PLACE, REVOKED_KEYS_IN_USE, BACKED_UP, BACKUPS_PRUNED];
    all.into_iter().filter(move |type_| *type_ != changed).filter_map(|type_| plane.condition(type_).cloned())
}
