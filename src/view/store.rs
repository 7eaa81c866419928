//! The served objects and the timeline of their changes.

use std::collections::VecDeque;
use std::sync::Arc;

use imbl::OrdMap;

use super::key::Key;
use super::object::Object;
use crate::api::kinds::Kind;

/// How much history each kind keeps. A watch or a paged list that falls further behind gets 410.
const MAX_EVENTS: usize = 50_000;
const MAX_SUPERSEDED_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Added,
    Modified,
    Deleted,
}

impl Change {
    pub fn name(self) -> &'static str {
        match self {
            Self::Added => "ADDED",
            Self::Modified => "MODIFIED",
            Self::Deleted => "DELETED",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Event {
    pub change: Change,
    /// Its version is the event's. After a deletion it is the last state.
    pub object: Arc<Object>,
    pub previous: Option<Arc<Object>>,
}

impl Event {
    /// The bytes that only the log keeps alive.
    fn weight(&self) -> usize {
        self.previous.as_ref().map_or(0, |previous| previous.json_len())
    }
}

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
struct Shelf {
    objects: OrdMap<Key, Arc<Object>>,
    log: VecDeque<Event>,
    weight: usize,
    /// The log holds every event after this version.
    oldest: u64,
}

impl Shelf {
    fn record(&mut self, event: Event) {
        self.weight += event.weight();
        self.log.push_back(event);
        self.forget_while(|shelf| shelf.log.len() > MAX_EVENTS || shelf.weight > MAX_SUPERSEDED_BYTES);
    }

    fn forget_while(&mut self, too_much: impl Fn(&Self) -> bool) {
        while too_much(self)
            && let Some(event) = self.log.pop_front()
        {
            self.weight -= event.weight();
            self.oldest = event.object.version;
        }
    }
}

#[derive(Default)]
pub struct Store {
    version: u64,
    shelves: [Shelf; Kind::ALL.len()],
}

impl Store {
    pub fn version(&self) -> u64 {
        self.version
    }

    /// The version of the last event of `kind`.
    pub fn latest(&self, kind: Kind) -> u64 {
        let shelf = &self.shelves[kind as usize];
        shelf.log.back().map_or(shelf.oldest, |event| event.object.version)
    }

    pub fn get(&self, kind: Kind, key: &Key) -> Option<&Arc<Object>> {
        self.shelves[kind as usize].objects.get(key)
    }

    pub fn snapshot(&self, kind: Kind) -> Snapshot {
        Snapshot { version: self.version, objects: self.shelves[kind as usize].objects.clone() }
    }

    /// An earlier snapshot, made by undoing the events since.
    pub fn snapshot_at(&self, kind: Kind, version: u64) -> Result<Snapshot, Expired> {
        let mut objects = self.snapshot(kind).objects;
        for event in self.events_after(kind, version)?.rev() {
            match &event.previous {
                Some(previous) => objects.insert(previous.key.clone(), previous.clone()),
                None => objects.remove(&event.object.key),
            };
        }
        Ok(Snapshot { version, objects })
    }

    pub fn events_after(&self, kind: Kind, version: u64) -> Result<impl DoubleEndedIterator<Item = &Event>, Expired> {
        let shelf = &self.shelves[kind as usize];
        if version < shelf.oldest || version > self.version {
            return Err(Expired { asked: version, oldest: shelf.oldest });
        }
        Ok(shelf.log.range(shelf.log.partition_point(|event| event.object.version <= version)..))
    }

    /// The version that the view gave to the member's version of an object, if it saw that one.
    pub fn version_of(&self, kind: Kind, key: &Key, uid: &str, member_version: u64) -> Option<u64> {
        let logged = self.shelves[kind as usize].log.iter().rev().filter(|event| event.change != Change::Deleted);
        let mut states = self.get(kind, key).into_iter().chain(logged.map(|event| &event.object));
        states.find(|state| state.member_version == member_version && *state.uid == *uid).map(|state| state.version)
    }

    /// Takes the next version.
    pub(super) fn tick(&mut self) -> u64 {
        self.version += 1;
        self.version
    }

    pub(super) fn put(&mut self, make: impl FnOnce(u64) -> Object) -> Arc<Object> {
        let object = Arc::new(make(self.tick()));
        let shelf = &mut self.shelves[object.kind as usize];
        let previous = shelf.objects.insert(object.key.clone(), object.clone());
        let change = if previous.is_some() { Change::Modified } else { Change::Added };
        shelf.record(Event { change, object: object.clone(), previous });
        object
    }

    pub(super) fn remove(&mut self, kind: Kind, key: &Key) {
        if let Some(previous) = self.shelves[kind as usize].objects.remove(key) {
            let object = Arc::new(previous.at_version(self.tick()));
            self.shelves[kind as usize].record(Event { change: Change::Deleted, object, previous: Some(previous) });
        }
    }

    /// Drops the history up to `version`.
    pub(super) fn compact(&mut self, version: u64) {
        for shelf in &mut self.shelves {
            shelf.forget_while(|shelf| shelf.log.front().is_some_and(|event| event.object.version <= version));
        }
    }

    /// Starts a new timeline above `floor`. Every object gets a version that no client has seen.
    pub(super) fn restart_above(&mut self, floor: u64) {
        self.version = self.version.max(floor);
        for kind in Kind::ALL {
            let before = std::mem::take(&mut self.shelves[kind as usize]).objects;
            let after = before.into_iter().map(|(key, object)| (key, Arc::new(object.at_version(self.tick()))));
            self.shelves[kind as usize].objects = after.collect();
            self.shelves[kind as usize].oldest = self.tick();
        }
    }
}
