//! The runs under way, and their outcomes until these are stored. Nothing here needs to survive a crash.

use std::collections::{BTreeMap, HashMap};

use kube::ResourceExt;
use parking_lot::Mutex;

use super::configs::short_hash;
use super::outcome::Outcome;
use crate::api::bootstrap::ConfigState;
use crate::api::control_plane::LocalControlPlane;
use crate::reconcile::Key;

/// One attempt of one config on one control plane.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub plane: Key,
    pub plane_uid: String,
    pub config: String,
    pub number: i64,
}

impl Run {
    pub fn of(plane: &LocalControlPlane, state: &ConfigState) -> Option<Self> {
        Some(Self { plane: Key::of(plane), plane_uid: plane.uid()?, config: state.name.clone(), number: state.run? })
    }

    /// The same for every run of a config, so the work queue never has two of them going at once.
    pub fn key(&self) -> Key {
        Self::key_of(&self.plane, &self.config)
    }

    pub fn key_of(plane: &Key, config: &str) -> Key {
        Key::new(&plane.to_string(), config)
    }

    pub fn job_name(&self) -> String {
        format!("bootstrap-{}", short_hash(&(&self.plane_uid, &self.config, self.number)))
    }
}

#[derive(Default)]
pub struct ActiveRuns {
    runs: Mutex<BTreeMap<Key, (Run, Option<Outcome>)>>,
    busy: Mutex<HashMap<String, usize>>,
}

impl ActiveRuns {
    /// Replaces the runs of one control plane. Those that go on keep their outcome.
    pub fn assign(&self, plane: &Key, runs: &[Run]) {
        let mut all = self.runs.lock();
        let mut before: BTreeMap<_, _> = all.extract_if(range(plane), |_, _| true).collect();
        for run in runs {
            let outcome = before.remove(&run.key()).filter(|(same, _)| same == run).and_then(|(_, outcome)| outcome);
            all.insert(run.key(), (run.clone(), outcome));
        }
    }

    pub fn outcomes(&self, plane: &LocalControlPlane) -> BTreeMap<i64, Outcome> {
        let all = self.runs.lock();
        let own = all
            .range(range(&Key::of(plane)))
            .filter(|(_, (run, _))| plane.metadata.uid.as_ref() == Some(&run.plane_uid));
        own.filter_map(|(_, (run, outcome))| Some((run.number, outcome.clone()?))).collect()
    }

    /// The run under this key, unless it has ended.
    pub fn open(&self, key: &Key) -> Option<Run> {
        let all = self.runs.lock();
        all.get(key)
            .filter(|(_, outcome)| matches!(outcome, None | Some(Outcome::Working(_))))
            .map(|(run, _)| run.clone())
    }

    /// Returns whether the outcome has changed.
    pub fn report(&self, run: &Run, outcome: Outcome) -> bool {
        match self.runs.lock().get_mut(&run.key()) {
            Some((same, known)) if same == run => known.replace(outcome.clone()) != Some(outcome),
            _ => false,
        }
    }

    /// One of the `limit` places that the runs of `group` share.
    pub fn take_turn<'a>(&'a self, group: &'a str, limit: usize) -> Option<Turn<'a>> {
        let mut busy = self.busy.lock();
        let count = busy.entry(group.to_owned()).or_default();
        (*count < limit).then(|| {
            *count += 1;
            Turn { active: self, group }
        })
    }
}

fn range(plane: &Key) -> std::ops::Range<Key> {
    Key::new(&plane.to_string(), "")..Key::new(&format!("{plane}\0"), "")
}

pub struct Turn<'a> {
    active: &'a ActiveRuns,
    group: &'a str,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.active.busy.lock().retain(|group, count| {
            *count -= usize::from(group == self.group);
            *count > 0
        });
    }
}
