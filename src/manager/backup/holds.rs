//! Keeps a hold in the target for each backup that a control plane waits for, so that no member prunes it.
//!
//! It has a queue of its own, because a restore that is paused, or waits behind long backups, needs its hold too.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;

use super::error::{Error, RETRY};
use super::namespace::OwnNamespace;
use super::target::target;
use super::{find, restore};
use crate::api::backup::RESTORED;
use crate::api::control_plane::LocalControlPlane;
use crate::api::reason::Reason;
use crate::backup::{Hold, Point};
use crate::contract::Restore;
use crate::manager::Context;
use crate::reconcile::{Key, Next, Queue, is_deleting};
use crate::telemetry::chain;

/// A hold is written again when the day has changed.
const RECHECK: Duration = Duration::from_hours(1);

#[derive(Clone)]
enum State {
    Held(Hold),
    /// By the control plane of this UID.
    Released(String),
}

struct Controller<'a> {
    cx: &'a Context,
    states: Mutex<HashMap<Key, State>>,
}

pub async fn run(cx: &Context, concurrency: usize) {
    let (queue, planes) = (Queue::new("backup-holds"), cx.control_planes.clone());
    let restoring = |plane: &LocalControlPlane| {
        (plane.spec.restore_from.is_some() || plane.condition(RESTORED).is_some()).then(|| Key::of(plane))
    };
    queue.on(&cx.control_planes, restoring).on(&cx.namespaces, move |project| {
        planes.in_namespace(&project.name_any()).iter().filter_map(|plane| restoring(plane)).collect::<Vec<_>>()
    });
    let controller = Controller { cx, states: Mutex::default() };
    queue.run(concurrency, |key| controller.reconcile(key)).await;
}

impl Controller<'_> {
    async fn reconcile(&self, key: Key) -> Result<Next, Error> {
        let plane = self.cx.control_planes.get(&key).filter(|plane| !is_deleting(&**plane));
        let wanted = match &plane {
            Some(plane) => self.hold_of(plane).await?,
            None => None,
        };
        let mut state = self.states.lock().get(&key).cloned();
        let is_wanted = |held: &Hold| {
            wanted.as_ref().is_some_and(|wanted| (&wanted.holder, &wanted.backup) == (&held.holder, &held.backup))
        };
        if let Some(State::Held(old)) = state.take_if(|state| matches!(&*state, State::Held(held) if !is_wanted(held)))
        {
            self.release(&old).await;
            self.states.lock().remove(&key);
        }
        let Some((plane, hold)) = plane.zip(wanted) else {
            self.states.lock().remove(&key);
            return Ok(Next::OnChange);
        };
        if restore::is_finished(&plane) {
            // Also when no hold is known, because an earlier manager may have left one.
            if !matches!(state, Some(State::Released(uid)) if uid == hold.holder) {
                self.release(&hold).await;
                self.states.lock().insert(key, State::Released(hold.holder));
            }
            return Ok(Next::OnChange);
        }
        if matches!(state, Some(State::Held(held)) if held == hold) {
            return Ok(Next::After(RECHECK));
        }
        // A project holds only what it may restore. The condition Restored says what is wrong with the backup.
        let archive = match find::base(self.cx, &plane, &hold.backup.to_string()).await {
            Ok((archive, ..)) => archive,
            Err(error @ Error::Member(_)) => return Err(error),
            Err(_) => return Ok(Next::After(RETRY)),
        };
        if let Err(error) = archive.hold(&hold).await {
            let message = format!("Cannot keep {} from being pruned: {}", hold.backup, chain(&error));
            self.cx.events.warning(&*plane, Reason::HoldFailed, &message).await;
            return Ok(Next::After(RETRY));
        }
        self.states.lock().insert(key, State::Held(hold));
        Ok(Next::After(RECHECK))
    }

    async fn hold_of(&self, plane: &LocalControlPlane) -> Result<Option<Hold>, Error> {
        let mut point = plane.spec.restore_from.as_deref().and_then(Point::parse);
        // A restore that has begun has chosen its backup, and goes on when `spec.restoreFrom` is removed.
        if point.as_ref().is_none_or(|it| it.backup.is_none())
            && (point.is_some() || !restore::is_finished(plane))
            && let Some(home) = OwnNamespace::of(self.cx, plane)
        {
            let begun = home.read::<Restore>().await?.filter(|it| !it.is_move && (point.is_some() || !it.loaded));
            point = begun.and_then(|restore| Point::parse(&restore.backup)).or(point);
        }
        let backup = match point {
            Some(point) if point.backup.is_none() && !restore::is_finished(plane) => {
                find::base(self.cx, plane, &point.to_string()).await.ok().map(|(_, id, _)| id)
            }
            other => other.and_then(|point| point.backup),
        };
        Ok(backup.zip(plane.uid()).map(|(backup, uid)| Hold::new(backup, uid, Timestamp::now())))
    }

    /// A hold that cannot be deleted ends by itself.
    async fn release(&self, hold: &Hold) {
        let release = async {
            let Some(archive) = target(self.cx).await? else { return Ok::<_, Error>(()) };
            Ok(archive.release(hold).await?)
        };
        if let Err(error) = release.await {
            tracing::warn!(backup = %hold.backup, error = chain(&error), "cannot release a hold");
        }
    }
}
