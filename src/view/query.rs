//! Which objects and events one request gets.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::event::{Change, Event};
use super::fleet::Fleet;
use super::freshness::Gap;
use super::key::Key;
use super::object::Object;
use super::selector::Selector;
use super::store::{Expired, Snapshot, Store};
use crate::api::kinds::Kind;

/// The objects of one kind that a caller may get.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Visible {
    pub all: bool,
    pub namespaces: BTreeSet<String>,
    /// Names that are visible in every namespace, or of a kind without namespaces.
    pub names: BTreeSet<String>,
    pub keys: BTreeSet<Key>,
}

impl Visible {
    pub fn everything() -> Self {
        Self { all: true, ..Self::default() }
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.all
            || self.namespaces.contains(key.namespace())
            || self.names.contains(key.name())
            || self.keys.contains(key)
    }

    /// The projects that hold everything visible, if that is a short list.
    fn projects(&self, kind: Kind) -> Option<BTreeSet<&str>> {
        if self.all || (kind.info().namespaced && !self.names.is_empty()) {
            return None;
        }
        let whole = self.namespaces.iter().chain(&self.names).map(String::as_str);
        Some(whole.chain(self.keys.iter().map(Key::project)).collect())
    }
}

#[derive(Clone, Debug)]
pub struct Query {
    pub kind: Kind,
    pub namespace: Option<String>,
    pub selector: Selector,
    pub visible: Arc<Visible>,
}

type Span = (Bound<Key>, Bound<Key>);

const EVERY_KEY: Span = (Bound::Unbounded, Bound::Unbounded);

impl Query {
    pub fn everything(kind: Kind, namespace: Option<&str>) -> Self {
        let namespace = namespace.map(str::to_owned);
        Self { kind, namespace, selector: Selector::default(), visible: Arc::new(Visible::everything()) }
    }

    pub fn matches(&self, object: &Object) -> bool {
        self.selector.matches(object) && self.covers(&object.key)
    }

    fn covers(&self, key: &Key) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| namespace == key.namespace()) && self.visible.contains(key)
    }

    /// The projects to which the answer is confined, if it is.
    fn projects(&self) -> Option<BTreeSet<&str>> {
        let asked = match self.kind.info().namespaced {
            true => self.namespace.as_deref().or(self.selector.namespace()),
            false => self.selector.name(),
        };
        match (asked, self.visible.projects(self.kind)) {
            (Some(asked), Some(visible)) => Some(visible.into_iter().filter(|project| *project == asked).collect()),
            (asked, visible) => asked.map(|asked| BTreeSet::from([asked])).or(visible),
        }
    }

    /// The key ranges worth scanning, in order, so that a small answer is cheap in a large fleet.
    fn spans(&self) -> Vec<Span> {
        let Some(projects) = self.projects() else { return vec![EVERY_KEY] };
        let only = |key: Key| (key.clone(), Bound::Included(key));
        let mut spans: Vec<(Key, Bound<Key>)> = (projects.into_iter())
            .map(|project| match (self.kind.info().namespaced, self.selector.name()) {
                (false, _) => only(Key::new("", project)),
                (true, Some(name)) => only(Key::new(project, name)),
                (true, None) => {
                    let keys = Key::all_in(project);
                    (keys.start, Bound::Excluded(keys.end))
                }
            })
            .collect();
        spans.sort_by(|a, b| a.0.cmp(&b.0));
        spans.into_iter().map(|(start, end)| (Bound::Included(start), end)).collect()
    }

    /// The matching objects in key order, from the one that follows `after`.
    pub fn select<'a>(
        &'a self,
        snapshot: &'a Snapshot,
        after: Option<&'a Key>,
    ) -> impl Iterator<Item = &'a Arc<Object>> {
        let remaining = move |(start, end): Span| match (after, &start, &end) {
            (Some(after), _, Bound::Included(end) | Bound::Excluded(end)) if end <= after => None,
            (Some(after), Bound::Included(first), _) if after < first => Some((start, end)),
            (Some(after), _, _) => Some((Bound::Excluded(after.clone()), end)),
            (None, _, _) => Some((start, end)),
        };
        let (objects, mut spans) = (&snapshot.objects, self.spans());
        let is_fleet_wide = spans == [EVERY_KEY];
        let label = objects.rarest(self.selector.required_labels().filter(|_| is_fleet_wide));
        spans.retain(|_| label.is_none());
        let labelled = label.into_iter().flat_map(move |label| objects.labelled(label, after));
        let scanned = spans.into_iter().filter_map(remaining).flat_map(|span| objects.range(span));
        labelled.chain(scanned).filter(|object| self.matches(object))
    }

    /// The events after `version`. Those of projects that this query cannot see may be missing.
    pub fn events_after<'a>(
        &'a self,
        store: &'a Store,
        version: u64,
    ) -> Result<impl DoubleEndedIterator<Item = &'a Event>, Expired> {
        store.events_of(self.kind, version, || self.projects())
    }

    /// An earlier snapshot, made by undoing the events since. It is right only for what this query can see.
    pub fn snapshot_at(&self, store: &Store, version: u64) -> Result<Snapshot, Expired> {
        let mut objects = store.snapshot(self.kind).objects;
        self.events_after(store, version)?.rev().for_each(|event| objects.undo(event));
        Ok(Snapshot { version, objects })
    }

    /// The event as this query's watcher sees it: starting or ceasing to match adds or deletes.
    pub fn sees(&self, event: &Event) -> Option<(Change, Arc<Object>)> {
        let before = event.previous.as_ref().filter(|previous| self.matches(previous));
        match (before, event.change != Change::Deleted && self.matches(&event.object)) {
            (None, false) => None,
            (None, true) => Some((Change::Added, event.object.clone())),
            (Some(_), true) => Some((Change::Modified, event.object.clone())),
            (Some(_), false) if event.change == Change::Deleted => Some((Change::Deleted, event.object.clone())),
            (Some(before), false) => Some((Change::Deleted, Arc::new(before.at_version(event.object.version)))),
        }
    }

    /// What turns this query's answer into `next`'s. Objects keep their own versions, so they can be written.
    pub fn difference(&self, next: &Query, snapshot: &Snapshot) -> Vec<(Change, Arc<Object>)> {
        let lost = self.select(snapshot, None).filter(|object| !next.matches(object));
        let gained = next.select(snapshot, None).filter(|object| !self.matches(object));
        let lost = lost.map(|object| (Change::Deleted, object.clone()));
        lost.chain(gained.map(|object| (Change::Added, object.clone()))).collect()
    }

    /// A member of which the view may show less than a client has seen at `version`, because that was lost in a failover.
    pub fn unconfirmed_member<'a>(&self, fleet: &'a Fleet, version: u64) -> Option<&'a str> {
        let is_affected = self.kind != Kind::Member && fleet.store().skipped(version).is_some();
        let uids = fleet.member_uids().filter(|uid| is_affected && fleet.member(uid).cursor(self.kind).unconfirmed);
        let holds = |uid: &str, project: &&str| fleet.member_of(project).is_some_and(|holder| **holder == *uid);
        let mut covered = uids.filter(|uid| self.projects().is_none_or(|all| all.iter().any(|it| holds(uid, it))));
        covered.next().map(|uid| fleet.member(uid).name())
    }

    /// The stale or unsynced members on which the answer depends. It names none that the caller has nothing on.
    pub fn gaps(&self, fleet: &Fleet) -> Vec<Gap> {
        if self.kind == Kind::Member {
            return Vec::new();
        }
        let gaps = fleet.gaps().map(|gap| match fleet.member(&gap.member_uid).is_unsynced(self.kind) {
            true => gap,
            false => Gap { freshness: gap.freshness.synced(), ..gap },
        });
        let stale =
            |gap: &Gap| gap.freshness.stale_since().is_some() && fleet.member(&gap.member_uid).has_kind(self.kind);
        let mut gaps: Vec<Gap> = gaps.filter(|gap| gap.freshness.is_unsynced() || stale(gap)).collect();
        let mut foreign: Vec<Gap> = fleet.foreign_gaps(self.kind).collect();
        if gaps.len() + foreign.len() > 0
            && let Some(projects) = self.projects()
        {
            let members = |only_qualified: bool| -> BTreeSet<_> {
                let projects = projects.iter().filter(|project| !only_qualified || project.contains('.'));
                projects.filter_map(|project| fleet.member_of(project)).collect()
            };
            let (all, qualified) = (members(false), members(true));
            gaps.retain(|gap| all.contains(&gap.member_uid));
            foreign.retain(|gap| qualified.contains(&gap.member_uid));
        }
        gaps.retain(|gap| foreign.iter().all(|other| other.member_uid != gap.member_uid));
        gaps.extend(foreign);
        let mut unlisted = fleet.unlisted_gaps(self.kind, |key| self.covers(key));
        unlisted.retain(|gap| gaps.iter().all(|other| other.member_uid != gap.member_uid));
        gaps.extend(unlisted);
        gaps
    }
}
