//! The backup controller: takes backups, and fills a new control plane from one.
//!
//! It runs in the manager, so the fleet's backup key and credentials never reach a control plane's namespace. It
//! decides by the ConfigMaps in that namespace, which no tenant can write, and only reports in the status.

mod error;
pub mod gates;
mod holds;
mod inventory;
mod ledger;
mod namespace;
mod progress;
mod prune;
mod restore;
mod revoked;
mod take;
mod target;

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use tokio::time::Instant;

use self::error::{Error, RETRY};
use self::namespace::OwnNamespace;
use self::restore::FIELD_MANAGER;
use super::own_role::{ManagerRole, bind_manager_role};
use super::{Context, own_namespace};
use crate::api::backup::{BACKED_UP, BACKUP_REQUEST, BACKUPS_PRUNED, RESTORED};
use crate::api::conditions::{self, Condition};
use crate::api::control_plane::{ControlPlaneStatus, LocalControlPlane};
use crate::api::reason::Reason;
use crate::api::rotation::REVOKED_KEYS_IN_USE;
use crate::backup::Progress;
use crate::reconcile::{Key, Next, Queue, apply_status, is_deleting};

pub const NAME: &str = "backup";
const CONCURRENCY: usize = 4;

pub async fn run(cx: Arc<Context>) {
    let (queue, planes) = (Queue::new(NAME).without_timeout(), cx.control_planes.clone());
    let concerned = |plane: &LocalControlPlane| is_concerned(plane).then(|| Key::of(plane));
    queue.on(&cx.control_planes, concerned).on(&cx.namespaces, move |project| {
        planes.in_namespace(&project.name_any()).iter().filter_map(|plane| concerned(plane)).collect::<Vec<_>>()
    });
    let pauses = Mutex::default();
    tokio::join!(
        queue.run(CONCURRENCY, |key| reconcile(&cx, &pauses, key)),
        holds::run(&cx, CONCURRENCY),
        inventory::run(&cx, CONCURRENCY)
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
    let home = own_namespace::cached(&cx.namespaces, plane).map(|home| OwnNamespace { cx, namespace: home.name_any() });
    if let Some(home) = &home {
        bind_manager_role(&cx.client, &home.namespace, ManagerRole::Hosting).await?;
    }
    let before = plane.conditions();
    let work = async {
        let (restored, mut next) = restore::advance(cx, plane, home.as_ref(), progress).await?;
        let (mut backups, mut backed_up) = (Vec::new(), Vec::new());
        if let Some(home) = home.as_ref().filter(|_| next == Next::OnChange) {
            (backups, backed_up, next) = take::advance(home, plane, progress).await?;
        }
        let revoked = match &home {
            Some(home) => revoked::condition(home).await?,
            None => None,
        };
        Ok::<_, Error>((backups, restored.into_iter().chain(revoked).chain(backed_up).collect(), next))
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
    let status = ControlPlaneStatus { conditions: reported.clone(), backups, ..ControlPlaneStatus::default() };
    if apply_status(&Api::namespaced(cx.client.clone(), &Key::of(plane).namespace), plane, FIELD_MANAGER, &status)
        .await?
    {
        let has_changed =
            |now: &&Condition| conditions::find(before, &now.type_).is_none_or(|then| then.message != now.message);
        for condition in reported.iter().filter(has_changed) {
            let underway = condition.type_ == RESTORED && condition.reason == Reason::Restoring;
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
    let others =
        [RESTORED, REVOKED_KEYS_IN_USE, BACKED_UP, BACKUPS_PRUNED].into_iter().filter(|type_| *type_ != failed);
    let kept = others.filter_map(|type_| plane.condition(type_).cloned());
    Ok(kept.chain([error.condition(failed)?]).collect())
}
