//! The merged view of all members: objects, names and one timeline of events. No I/O.

pub mod columns;
mod draft;
mod event;
mod field_sets;
mod fleet;
mod foreign;
mod history;
mod json;
mod key;
mod labels;
#[cfg(test)]
mod model;
mod names;
mod object;
pub mod query;
pub mod selector;
mod store;

use std::sync::Arc;

pub use draft::Draft;
pub use event::Change;
pub use fleet::{Cursor, Fleet, Freshness, Gap};
pub use foreign::{Foreign, ForeignObjects};
pub use json::push_json;
pub use key::Key;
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

    pub fn write<T>(&self, change: impl FnOnce(&mut Fleet) -> T) -> T {
        let mut fleet = self.fleet.write();
        let result = change(&mut fleet);
        let latest = Kind::ALL.map(|kind| fleet.store().latest(kind));
        drop(fleet);
        for (signal, latest) in self.logged.iter().zip(latest) {
            signal.send_if_modified(|told| std::mem::replace(told, latest) != latest);
        }
        self.changed.send_replace(());
        result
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
