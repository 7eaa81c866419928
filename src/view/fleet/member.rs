//! What the view holds of one member.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::kinds::Kind;
use crate::view::entry::{Cursor, Summary};
use crate::view::foreign::{ForeignObjects, ForeignState};
use crate::view::freshness::Freshness;
use crate::view::key::Key;
use crate::view::object::Object;

#[derive(Default)]
struct Followed {
    /// By their keys on the member.
    objects: BTreeMap<Key, Arc<Object>>,
    cursor: Cursor,
}

#[derive(Default)]
pub struct Member {
    pub(super) name: Arc<str>,
    pub(super) freshness: Freshness,
    pub(super) foreign: ForeignState,
    kinds: [Followed; Kind::STORED.len()],
}

impl Member {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn freshness(&self) -> Freshness {
        self.freshness
    }

    pub fn cursor(&self, kind: Kind) -> Cursor {
        self.kinds[kind as usize].cursor
    }

    /// Whether it may hold objects of `kind` that the view lacks and a client has seen.
    pub fn is_unsynced(&self, kind: Kind) -> bool {
        self.freshness.is_unsynced() && self.kinds.get(kind as usize).is_some_and(|it| it.cursor.position == 0)
    }

    pub fn objects(&self, kind: Kind) -> impl Iterator<Item = &Arc<Object>> {
        self.kinds[kind as usize].objects.values()
    }

    pub fn count(&self, kind: Kind) -> usize {
        self.kinds[kind as usize].objects.len()
    }

    /// Other tools' objects.
    pub fn foreign(&self) -> &ForeignObjects {
        &self.foreign.known
    }

    /// Whether it has any object of `kind`, its own or another tool's.
    pub fn has_kind(&self, kind: Kind) -> bool {
        self.count(kind) > 0 || self.foreign().keys().any(|place| place.0 == kind)
    }

    /// The project of this name, then everything in its namespace.
    pub fn under(&self, name: &str) -> impl Iterator<Item = &Arc<Object>> {
        let [projects, contents @ ..] = &self.kinds;
        let namespace = Key::all_in(name);
        let contents = contents.iter().flat_map(move |kind| kind.objects.range::<Key, _>(namespace.clone()));
        projects.objects.get(name).into_iter().chain(contents.map(|(_, object)| object))
    }

    pub(super) fn cursor_mut(&mut self, kind: Kind) -> &mut Cursor {
        &mut self.kinds[kind as usize].cursor
    }

    pub fn get(&self, kind: Kind, origin: &Key) -> Option<&Arc<Object>> {
        self.kinds[kind as usize].objects.get(origin)
    }

    pub(super) fn insert(&mut self, object: Arc<Object>) {
        self.kinds[object.kind as usize].objects.insert(object.origin.clone(), object);
    }

    pub(super) fn remove(&mut self, kind: Kind, origin: &Key) {
        self.kinds[kind as usize].objects.remove(origin);
    }

    pub(super) fn summary(&self) -> Summary {
        Summary {
            name: self.name.clone(),
            freshness: self.freshness,
            unsynced_foreign: self.foreign.unsynced.clone(),
            unlisted_foreign: self.foreign.unlisted.clone(),
        }
    }

    pub(super) fn set_summary(&mut self, summary: Summary) {
        (self.name, self.freshness) = (summary.name, summary.freshness);
        (self.foreign.unsynced, self.foreign.unlisted) = (summary.unsynced_foreign, summary.unlisted_foreign);
    }
}
