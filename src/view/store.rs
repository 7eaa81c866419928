//! The served objects and the timeline of their changes.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::entry::Entry;
use super::history::History;
use super::key::Key;
use super::object::Object;
use super::objects::Objects;
use crate::api::kinds::Kind;
use crate::view::event::{Change, Event};

/// Beyond this many failovers, the versions between the oldest two expire too.
const MAX_SKIPPED: usize = 256;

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
    pub(super) objects: Objects,
}

#[derive(Default)]
struct KindStore {
    objects: Objects,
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
    /// What each term has jumped over. An earlier holder may have given out these versions.
    skipped: Vec<RangeInclusive<u64>>,
    /// The changes to the view that are not in its log yet.
    pub(super) journal: Vec<Entry>,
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

    /// If `version` is not on this timeline, the first after it that is.
    pub fn skipped(&self, version: u64) -> Option<u64> {
        let range = self.skipped.get(self.skipped.partition_point(|range| *range.end() < version))?;
        range.contains(&version).then(|| range.end() + 1)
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
        oldest = oldest.max(self.skipped(version).unwrap_or(0));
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

    /// Takes a version that no event has, to place something else on the timeline.
    pub(super) fn tick(&mut self) -> u64 {
        self.change(Entry::Tick(self.version + 1));
        self.version
    }

    pub(super) fn put(&mut self, make: impl FnOnce(u64) -> Object) -> Arc<Object> {
        let object = Arc::new(make(self.version + 1));
        self.change(Entry::Put(object.clone()));
        object
    }

    pub(super) fn remove(&mut self, kind: Kind, key: &Key) {
        if self.get(kind, key).is_some() {
            self.change(Entry::Delete(kind, key.clone(), self.version + 1));
        }
    }

    /// Goes on above `floor`. Objects keep their versions.
    pub(super) fn skip_to(&mut self, floor: u64) {
        let (first, mut skipped) = (if self.version == 0 { 0 } else { self.version + 1 }, self.skipped.clone());
        let last = floor.max(first);
        skipped.push(first..=last);
        if skipped.len() > MAX_SKIPPED {
            skipped.remove(0);
            skipped[0] = 0..=*skipped[0].end();
        }
        self.change(Entry::Skipped(skipped));
        self.change(Entry::Tick(last + 1));
    }

    fn change(&mut self, entry: Entry) {
        self.apply(&entry);
        self.journal.push(entry);
    }

    /// Passes over the entries that are about other parts of the view.
    pub(super) fn apply(&mut self, entry: &Entry) {
        match entry {
            Entry::Put(object) => {
                let previous = self.insert(object);
                let change = if previous.is_some() { Change::Modified } else { Change::Added };
                self.record(Event { change, object: object.clone(), previous });
            }
            Entry::Delete(kind, key, version) => {
                let Some(previous) = self.kinds[*kind as usize].objects.remove(key) else { return };
                self.count(&previous, -1);
                let object = Arc::new(previous.at_version(*version));
                self.record(Event { change: Change::Deleted, object, previous: Some(previous) });
            }
            Entry::Tick(version) => self.version = *version,
            Entry::Skipped(skipped) => self.skipped.clone_from(skipped),
            Entry::Base(object) => drop(self.insert(object)),
            Entry::History(kind, losses) => self.kinds[*kind as usize].history = History::lacking(*losses.clone()),
            _ => {}
        }
    }

    /// The entries that make an empty store equal to this one, with its history.
    pub(super) fn entries(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        for (kind, KindStore { objects, history }) in Kind::ALL.into_iter().zip(&self.kinds) {
            let mut base = objects.clone();
            history.after(0).rev().for_each(|event| base.undo(event));
            entries.push(Entry::History(kind, history.losses().into()));
            entries.extend(base.values().cloned().map(Entry::Base));
            entries.extend(history.after(0).map(|Event { change, object, .. }| match change {
                Change::Deleted => Entry::Delete(kind, object.key.clone(), object.version),
                Change::Added | Change::Modified => Entry::Put(object.clone()),
            }));
        }
        entries.extend([Entry::Skipped(self.skipped.clone()), Entry::Tick(self.version)]);
        entries
    }

    fn insert(&mut self, object: &Arc<Object>) -> Option<Arc<Object>> {
        self.count(object, 1);
        self.kinds[object.kind as usize].objects.insert(object.clone()).inspect(|previous| self.count(previous, -1))
    }

    fn count(&mut self, object: &Object, times: isize) {
        // Backups are the manager's making, so they count against no quota.
        if matches!(object.kind, Kind::Member | Kind::Backup) {
            return;
        }
        let usage = self.usage.entry(object.key.project().to_owned()).or_default();
        usage.objects = usage.objects.saturating_add_signed(times);
        usage.bytes = usage.bytes.saturating_add_signed(times * object.size().cast_signed());
        if usage.objects == 0 {
            self.usage.remove(object.key.project());
        }
    }

    fn record(&mut self, event: Event) {
        self.version = event.object.version;
        self.kinds[event.object.kind as usize].history.record(event);
    }

    /// Drops the history up to `version`.
    pub(super) fn compact(&mut self, version: u64) {
        for of_kind in &mut self.kinds {
            of_kind.history.compact(version);
        }
    }
}
