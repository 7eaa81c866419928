//! The replicas that have every acknowledged write, as the Lease names them.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::timeline;
use crate::leader::Annotations;
use crate::reconcile::manifest::to_json;
use crate::view::Succession;

const ANNOTATION: &str = "fleet.airfield.dev/in-sync";
/// How long a replica outside the set leaves a free Lease to those inside. It also outlasts their grants after a handover.
const DEFERRAL: Duration = Duration::from_secs(3);
/// After a longer pause a member's etcd may have been restored, which only a list would show.
const MAX_HANDOVER: Duration = Duration::from_secs(3);

/// Replicas are named `<identity>/<process>`, because one that restarts has lost its memory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct InSync {
    /// `None` once it has handed over.
    pub holder: Option<String>,
    pub standbys: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    /// Every holder raises the Lease's ceiling. So the set is void after one that did not keep it.
    ceiling: u64,
    #[serde(flatten)]
    set: InSync,
}

impl InSync {
    pub fn read(annotations: &Annotations) -> Self {
        let stored = annotations.get(ANNOTATION).and_then(|text| serde_json::from_str::<Stored>(text).ok());
        stored.filter(|stored| stored.ceiling == timeline::ceiling(annotations)).map(|it| it.set).unwrap_or_default()
    }

    /// After the ceiling has been raised.
    pub fn write(self, annotations: &mut Annotations) {
        let stored = Stored { ceiling: timeline::ceiling(annotations), set: self };
        annotations.insert(ANNOTATION.to_owned(), to_json(&stored).to_string());
    }

    pub fn contains(&self, id: &str) -> bool {
        self.holder.as_deref() == Some(id) || self.standbys.contains(id)
    }

    pub fn deferral(&self, id: &str) -> Option<Duration> {
        // An earlier process of the same replica has ended.
        let replica = |id: &str| id.rsplit_once('/').map_or(id, |(identity, _)| identity).to_owned();
        let has_others = self.holder.iter().chain(&self.standbys).any(|other| replica(other) != replica(id));
        (has_others && !self.contains(id)).then_some(DEFERRAL)
    }

    /// For `id`, whose last grant ran out `silence` ago.
    pub fn succession(&self, id: &str, silence: Duration) -> Succession {
        match self.contains(id) {
            true if self.holder.is_none() && silence < MAX_HANDOVER => Succession::Handover,
            true => Succession::Failover,
            false => Succession::ColdStart,
        }
    }

    /// One from outside the set is named only once it has started over, even if it takes the Lease twice.
    pub fn taken_by(mut self, id: &str) -> Self {
        if !self.contains(id) {
            return Self::default();
        }
        self.standbys.remove(id);
        Self { holder: Some(id.to_owned()), ..self }
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    fn set(holder: Option<&str>, standbys: &[&str]) -> InSync {
        InSync { holder: holder.map(str::to_owned), standbys: standbys.iter().map(|id| id.to_string()).collect() }
    }

    #[test]
    fn only_a_replica_in_the_set_continues_the_timeline() {
        let (crashed, released) = (set(Some("a"), &["b", "c"]), set(None, &["b", "c"]));
        assert_eq!(released.succession("b", Duration::ZERO), Succession::Handover);
        assert_eq!(released.succession("b", MAX_HANDOVER), Succession::Failover);
        assert_eq!(crashed.succession("b", Duration::ZERO), Succession::Failover);
        assert_eq!(crashed.clone().taken_by("b"), set(Some("b"), &["c"]));
        assert_eq!(["a", "b", "x"].map(|id| crashed.deferral(id)), [None, None, Some(DEFERRAL)]);
        assert_eq!(crashed.taken_by("x").succession("x", Duration::ZERO), Succession::ColdStart);
        assert_eq!(["a/2", "x/1"].map(|id| set(Some("a/1"), &[]).deferral(id)), [None, Some(DEFERRAL)]);
    }

    #[test]
    fn a_holder_that_does_not_keep_the_set_voids_it() {
        let mut lease = Annotations::new();
        set(Some("a"), &["b"]).write(&mut lease);
        assert!(InSync::read(&lease).contains("b"));
        timeline::raise_ceiling(&mut lease, true, 0, Timestamp::UNIX_EPOCH);
        assert_eq!(InSync::read(&lease), InSync::default());
    }
}
