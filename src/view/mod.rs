//! The merged view of all members: objects, names and one timeline of events. No I/O.

pub mod columns;
mod draft;
mod entry;
mod event;
mod field_sets;
mod fleet;
mod foreign;
mod freshness;
mod history;
mod json;
mod key;
mod labels;
mod log;
#[cfg(test)]
mod model;
mod names;
mod object;
mod objects;
pub mod query;
pub mod selector;
mod store;

use std::sync::Arc;

pub use draft::Draft;
pub use entry::{Cursor, Entry, Foreign, KnownRights};
pub use event::Change;
pub use fleet::{Fleet, Succession};
pub use foreign::ForeignObjects;
pub use freshness::{Freshness, Gap};
pub use json::push_json;
pub use key::Key;
pub use log::{Batch, Position};
pub use names::{Contender, Outcome};
pub use object::{Object, Presentation, escaping_overhead};
use parking_lot::{RwLock, RwLockReadGuard};
pub use store::{Expired, Snapshot, Usage};
use tokio::sync::watch;

use crate::api::kinds::Kind;

/// A [`Fleet`] that tasks share and wait on. Its lock is never held across an await.
pub struct View {
    fleet: RwLock<Fleet>,
    changed: watch::Sender<()>,
    logged: [watch::Sender<u64>; Kind::ALL.len()],
}

impl View {
    pub fn new(fleet: Fleet) -> Self {
        Self { fleet: RwLock::new(fleet), changed: watch::Sender::new(()), logged: Default::default() }
    }

    pub fn read(&self) -> RwLockReadGuard<'_, Fleet> {
        self.fleet.read()
    }

    /// What `change` does becomes one batch of the log.
    pub fn write<T>(&self, change: impl FnOnce(&mut Fleet) -> T) -> T {
        let mut fleet = self.fleet.write();
        let result = change(&mut fleet);
        fleet.commit();
        let latest = Kind::ALL.map(|kind| fleet.store().latest(kind));
        drop(fleet);
        for (signal, latest) in self.logged.iter().zip(latest) {
            signal.send_if_modified(|told| std::mem::replace(told, latest) != latest);
        }
        self.changed.send_replace(());
        result
    }

    /// Replaces everything with the holder's snapshot.
    pub fn restore(&self, snapshot: Batch) {
        let empty = self.read().emptied();
        let restored = empty.restored(snapshot);
        // The old view is freed outside the lock.
        drop(self.write(|fleet| std::mem::replace(fleet, restored)));
        // A watcher may be at a version that the snapshot lacks.
        self.logged.iter().for_each(|signal| signal.send_modify(|_| {}));
    }

    /// The objects of `kind` in one project, in key order.
    pub fn contents(&self, kind: Kind, project: &str) -> Vec<Arc<Object>> {
        let snapshot = self.read().store().snapshot(kind);
        query::Query::everything(kind, Some(project)).select(&snapshot, None).cloned().collect()
    }

    /// Signals whenever `kind` has new events.
    pub fn subscribe(&self, kind: Kind) -> watch::Receiver<u64> {
        self.logged[kind as usize].subscribe()
    }

    /// Waits until `find` finds something.
    pub async fn until<T>(&self, mut find: impl FnMut(&Fleet) -> Option<T>) -> T {
        let mut changed = self.changed.subscribe();
        loop {
            if let Some(found) = find(&self.read()) {
                return found;
            }
            // The sender lives as long as `self`.
            let _ = changed.changed().await;
        }
    }
}
