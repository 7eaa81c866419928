//! One kind's past events, for watches and paged lists.
//!
//! The recent ones are all kept. Of the older ones, the project that has the most loses its oldest first, so one
//! project's churn does not expire a reader who cannot see that project.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::event::Event;

const MAX_RECENT_BYTES: usize = 32 << 20;
const MAX_OLDER_BYTES: usize = 16 << 20;
/// The least that an event counts for, which bounds the recent ones at 50,000.
const MIN_WEIGHT: usize = MAX_RECENT_BYTES / 50_000;

/// The bytes that only the history keeps alive.
fn weight(event: &Event) -> usize {
    event.previous.as_ref().map_or(0, |previous| previous.json_len()).max(MIN_WEIGHT)
}

#[derive(Default)]
pub struct History {
    recent: VecDeque<Event>,
    recent_weight: usize,
    /// By version.
    older: BTreeMap<u64, Event>,
    older_weight: usize,
    projects: HashMap<Arc<str>, OlderEvents>,
    by_weight: BTreeSet<(usize, Arc<str>)>,
    /// No event up to this version is kept.
    compacted: u64,
    /// Every event after this version is kept.
    complete_after: u64,
}

/// One project's part of the older events.
#[derive(Default)]
struct OlderEvents {
    versions: VecDeque<u64>,
    weight: usize,
    /// The version of the last event that it lost.
    dropped: u64,
}

/// Which events a history no longer has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Losses {
    compacted: u64,
    complete_after: u64,
    /// By project, the version of the last event that it lost.
    dropped: Vec<(Arc<str>, u64)>,
}

impl History {
    pub fn lacking(Losses { compacted, complete_after, dropped }: Losses) -> Self {
        let older = |(project, dropped)| (project, OlderEvents { dropped, ..OlderEvents::default() });
        Self { compacted, complete_after, projects: dropped.into_iter().map(older).collect(), ..Self::default() }
    }

    pub fn losses(&self) -> Losses {
        let dropped = self.projects.iter().map(|(project, older)| (project.clone(), older.dropped)).collect();
        Losses { compacted: self.compacted, complete_after: self.complete_after, dropped }
    }

    pub fn latest(&self) -> u64 {
        self.recent.back().map_or(self.complete_after, |event| event.object.version)
    }

    /// The version after which every event is kept: of these projects, or of all.
    pub fn complete_after(&self, projects: Option<BTreeSet<&str>>) -> u64 {
        let Some(projects) = projects else { return self.complete_after };
        let dropped = projects.into_iter().filter_map(|project| Some(self.projects.get(project)?.dropped));
        dropped.fold(self.compacted, u64::max)
    }

    /// The events that are kept.
    pub fn after(&self, version: u64) -> impl DoubleEndedIterator<Item = &Event> {
        let recent = self.recent.range(self.recent.partition_point(|event| event.object.version <= version)..);
        self.older.range(version.saturating_add(1)..).map(|(_, event)| event).chain(recent)
    }

    pub fn record(&mut self, event: Event) {
        self.recent_weight += weight(&event);
        self.recent.push_back(event);
        while self.recent_weight > MAX_RECENT_BYTES && self.recent.len() > 1 {
            self.age_oldest_recent();
        }
        while self.older_weight > MAX_OLDER_BYTES
            && let Some((_, heaviest)) = self.by_weight.last().cloned()
        {
            self.drop_oldest_of(&heaviest);
        }
    }

    /// Drops the events up to `version`.
    pub fn compact(&mut self, version: u64) {
        while self.recent.front().is_some_and(|event| event.object.version <= version) {
            self.age_oldest_recent();
        }
        while let Some((&oldest, event)) = self.older.first_key_value().filter(|(oldest, _)| **oldest <= version) {
            self.drop_oldest_of(event.object.key.clone().project());
            self.compacted = oldest;
        }
        let dropped = self.projects.values().map(|older| older.dropped).filter(|dropped| *dropped <= version);
        self.compacted = dropped.fold(self.compacted, u64::max);
        self.projects.retain(|_, older| !older.versions.is_empty() || older.dropped > version);
    }

    fn age_oldest_recent(&mut self) {
        let Some(event) = self.recent.pop_front() else { return };
        let (project, weight) = (Arc::<str>::from(event.object.key.project()), weight(&event));
        let older = self.projects.entry(project.clone()).or_default();
        self.by_weight.remove(&(older.weight, project.clone()));
        older.versions.push_back(event.object.version);
        older.weight += weight;
        self.by_weight.insert((older.weight, project));
        self.recent_weight -= weight;
        self.older_weight += weight;
        self.older.insert(event.object.version, event);
    }

    fn drop_oldest_of(&mut self, project: &str) {
        let older = self.projects.get_mut(project).expect("a project with older events has an entry");
        let event = older.versions.pop_front().and_then(|version| self.older.remove(&version));
        let event = event.expect("a project's entry lists its older events");
        self.by_weight.remove(&(older.weight, project.into()));
        older.weight -= weight(&event);
        older.dropped = event.object.version;
        self.by_weight.extend((older.weight > 0).then(|| (older.weight, project.into())));
        self.older_weight -= weight(&event);
        self.complete_after = self.complete_after.max(older.dropped);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::kinds::Kind;
    use crate::view::{Change, Draft, Object, Presentation};

    fn object(project: &str, bytes: usize) -> Object {
        let json = json!({"metadata": {"namespace": project, "name": "a"}, "spec": "x".repeat(bytes)}).to_string();
        Object::new(Draft::parse(Kind::ControlPlane, &json).unwrap(), Presentation::plain("m".into()), 0)
    }

    fn change(history: &mut History, object: &Object) -> u64 {
        let object = Arc::new(object.at_version(history.latest() + 1));
        history.record(Event { change: Change::Modified, previous: Some(object.clone()), object });
        history.latest()
    }

    #[test]
    fn large_or_many_changes_expire_only_their_own_project() {
        for (bytes, changes) in [(1 << 20, 100), (0, 80_000)] {
            let (mut history, quiet, busy) = (History::default(), object("quiet", 10), object("busy", bytes));
            let first = change(&mut history, &quiet);
            let last = (0..changes).map(|_| change(&mut history, &busy)).max().unwrap();
            let complete_after = |history: &History, project| history.complete_after(Some([project].into()));
            assert_eq!(complete_after(&history, "quiet"), 0);
            assert_eq!(history.after(0).next().unwrap().object.version, first);
            assert!(history.after(0).map(weight).sum::<usize>() <= MAX_RECENT_BYTES + MAX_OLDER_BYTES);

            let kept_after = complete_after(&history, "busy");
            assert!(kept_after > first && kept_after == history.complete_after(None));
            assert!(history.after(kept_after).map(|event| event.object.version).eq(kept_after + 1..=last));

            history.compact(first);
            assert_eq!((complete_after(&history, "quiet"), complete_after(&history, "busy")), (first, kept_after));
            history.compact(last);
            assert_eq!((complete_after(&history, "quiet"), history.latest()), (last, last));
            assert!(history.projects.is_empty() && history.by_weight.is_empty() && history.older_weight == 0);
        }
    }
}
