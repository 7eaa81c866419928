//! The served objects and the timeline of their changes.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use imbl::OrdMap;

use super::history::History;
use super::key::Key;
use super::object::Object;
use crate::api::kinds::Kind;
use crate::view::event::{Change, Event};

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("too old resource version: {asked} ({oldest})")]
pub struct Expired {
    pub asked: u64,
    pub oldest: u64,
}

/// One kind's objects at one version. Cheap to take, and it needs no lock.
#[derive(Clone)]
pub struct Snapshot {
    pub version: u64,
    pub(super) objects: OrdMap<Key, Arc<Object>>,
}

#[derive(Default)]
struct KindStore {
    objects: OrdMap<Key, Arc<Object>>,
    history: History,
}

/// What a project holds, its Project included.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub objects: usize,
    pub bytes: usize,
}

#[derive(Default)]
pub struct Store {
    version: u64,
    kinds: [KindStore; Kind::ALL.len()],
    /// By project.
    usage: HashMap<String, Usage>,
}

impl Store {
    pub fn version(&self) -> u64 {
        self.version
    }

    /// The version of the last event of `kind`.
    pub fn latest(&self, kind: Kind) -> u64 {
        self.kinds[kind as usize].history.latest()
    }

    pub fn get(&self, kind: Kind, key: &Key) -> Option<&Arc<Object>> {
        self.kinds[kind as usize].objects.get(key)
    }

    pub fn snapshot(&self, kind: Kind) -> Snapshot {
        Snapshot { version: self.version, objects: self.kinds[kind as usize].objects.clone() }
    }

    pub fn usage(&self, project: &str) -> Usage {
        self.usage.get(project).copied().unwrap_or_default()
    }

    pub fn events_after(&self, kind: Kind, version: u64) -> Result<impl DoubleEndedIterator<Item = &Event>, Expired> {
        self.events_of(kind, version, || None)
    }

    /// Every event of `projects` after `version`, among some of other projects. `None` stands for all projects.
    pub(super) fn events_of<'a, 'p, F: FnOnce() -> Option<BTreeSet<&'p str>>>(
        &'a self,
        kind: Kind,
        version: u64,
        projects: F,
    ) -> Result<impl DoubleEndedIterator<Item = &'a Event> + use<'a, F>, Expired> {
        let history = &self.kinds[kind as usize].history;
        let mut oldest = history.complete_after(None);
        if version < oldest {
            oldest = history.complete_after(projects());
        }
        if version < oldest || version > self.version {
            return Err(Expired { asked: version, oldest });
        }
        Ok(history.after(version))
    }

    /// The version that the view gave to the member's version of an object, if it saw that one.
    pub fn version_of(&self, kind: Kind, key: &Key, stored_uid: &str, member_version: u64) -> Option<u64> {
        let logged = self.kinds[kind as usize].history.after(0).rev().filter(|event| event.change != Change::Deleted);
        let mut states = self.get(kind, key).into_iter().chain(logged.map(|event| &event.object));
        states
            .find(|state| state.member_version == member_version && state.stored_uid() == stored_uid)
            .map(|state| state.version)
    }

    /// Takes the next version.
    pub(super) fn tick(&mut self) -> u64 {
        self.version += 1;
        self.version
    }

    pub(super) fn put(&mut self, make: impl FnOnce(u64) -> Object) -> Arc<Object> {
        let object = Arc::new(make(self.tick()));
        let previous = self.kinds[object.kind as usize].objects.insert(object.key.clone(), object.clone());
        let change = if previous.is_some() { Change::Modified } else { Change::Added };
        self.record(Event { change, object: object.clone(), previous });
        object
    }

    pub(super) fn remove(&mut self, kind: Kind, key: &Key) {
        if let Some(previous) = self.kinds[kind as usize].objects.remove(key) {
            let object = Arc::new(previous.at_version(self.tick()));
            self.record(Event { change: Change::Deleted, object, previous: Some(previous) });
        }
    }

    fn record(&mut self, event: Event) {
        let (kind, project) = (event.object.kind, event.object.key.project());
        // Backups are the manager's making, so they count against no quota.
        if !matches!(kind, Kind::Member | Kind::Backup) {
            let (before, after) =
                (event.previous.as_ref(), Some(&event.object).filter(|_| event.change != Change::Deleted));
            let size = |state: Option<&Arc<Object>>| state.map_or(0, |object| object.size());
            let usage = self.usage.entry(project.to_owned()).or_default();
            usage.objects = usage.objects + usize::from(after.is_some()) - usize::from(before.is_some());
            usage.bytes = usage.bytes + size(after) - size(before);
            if usage.objects == 0 {
                self.usage.remove(project);
            }
        }
        self.kinds[kind as usize].history.record(event);
    }

    /// Drops the history up to `version`.
    pub(super) fn compact(&mut self, version: u64) {
        for of_kind in &mut self.kinds {
            of_kind.history.compact(version);
        }
    }

    /// Starts a new timeline above `floor`. Every object gets a version that no client has seen.
    pub(super) fn restart_above(&mut self, floor: u64) {
        self.version = self.version.max(floor);
        for kind in Kind::ALL {
            let before = std::mem::take(&mut self.kinds[kind as usize]).objects;
            let after = before.into_iter().map(|(key, object)| (key, Arc::new(object.at_version(self.tick()))));
            self.kinds[kind as usize].objects = after.collect();
            self.kinds[kind as usize].history = History::starting_after(self.tick());
        }
    }
}
