//! What the view holds of one member.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::freshness::Freshness;
use crate::api::kinds::Kind;
use crate::view::foreign::{ForeignObjects, ForeignState};
use crate::view::key::Key;
use crate::view::object::Object;

/// How far one kind of one member has been followed, in the member's own versions.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cursor {
    /// The version up to which the kind has been applied. 0 until it has been listed.
    pub position: u64,
    /// The version of the last event or list. Unlike the position, no bookmark moves it.
    pub last_change: u64,
}

#[derive(Default)]
struct Followed {
    /// By their keys on the member.
    objects: BTreeMap<Key, Arc<Object>>,
    cursor: Cursor,
    /// The sum of [`version_hash`] over the objects.
    digest: u32,
}

#[derive(Default)]
pub struct Member {
    pub(super) name: Arc<str>,
    pub(super) freshness: Freshness,
    pub(super) foreign: ForeignState,
    kinds: [Followed; Kind::STORED.len()],
}

impl Member {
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

    /// The same on every replica that has the same versions of the objects of `kind`.
    pub fn digest(&self, kind: Kind) -> u32 {
        self.kinds[kind as usize].digest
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

    /// The kinds of which the view may lack other tools' objects.
    pub fn unsynced_foreign(&self) -> &[Kind] {
        &self.foreign.unsynced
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

    pub(super) fn objects_mut(&mut self) -> impl Iterator<Item = &mut Arc<Object>> {
        self.kinds.iter_mut().flat_map(|kind| kind.objects.values_mut())
    }

    pub(super) fn insert(&mut self, object: Arc<Object>) {
        let (kind, added) = (&mut self.kinds[object.kind as usize], version_hash(&object));
        let removed = kind.objects.insert(object.origin.clone(), object).map_or(0, |object| version_hash(&object));
        kind.digest = kind.digest.wrapping_add(added).wrapping_sub(removed);
    }

    pub(super) fn remove(&mut self, kind: Kind, origin: &Key) -> Option<Arc<Object>> {
        let kind = &mut self.kinds[kind as usize];
        kind.objects.remove(origin).inspect(|object| kind.digest = kind.digest.wrapping_sub(version_hash(object)))
    }
}

fn version_hash(object: &Object) -> u32 {
    crc32fast::hash(&object.member_version.to_le_bytes())
}
