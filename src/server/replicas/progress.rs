//! Keeps a new holder from serving less than the last one did.
//!
//! The holder notes on the Lease how far it has followed each member. The next one waits until it is as far.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::api::kinds::Kind;
use crate::hub::Hub;
use crate::leader::Annotations;
use crate::view::Fleet;

const PROGRESS: &str = "fleet.airfield.dev/progress";
/// Keeps the annotation within what Kubernetes allows.
const MAX_MEMBERS: usize = 2000;
/// Longer than the pause between two attempts to reach a member.
const PATIENCE: Duration = Duration::from_secs(3);

/// The member's version of the last change of each kind, by the member's UID.
type Progress = BTreeMap<String, [u64; Kind::STORED.len()]>;

pub fn record(annotations: &mut Annotations, fleet: &Fleet) {
    let progress = fleet.member_uids().map(|uid| (uid.to_owned(), fleet.last_changes(uid)));
    let progress: Progress =
        progress.filter(|(_, changes)| changes.iter().any(|it| *it > 0)).take(MAX_MEMBERS).collect();
    annotations.insert(PROGRESS.to_owned(), serde_json::to_string(&progress).unwrap_or_default());
}

/// A kind that is still behind afterwards counts as not heard from.
pub async fn catch_up(hub: &Hub, previous: &Annotations) {
    let progress: Progress =
        previous.get(PROGRESS).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let caught_up = hub.view.until(|fleet| behind(&progress, fleet).is_empty().then_some(()));
    if tokio::time::timeout(PATIENCE, caught_up).await.is_ok() {
        return;
    }
    let behind = behind(&progress, &hub.view.read());
    for (uid, kind) in behind {
        hub.members.set_behind(uid, kind, progress[uid][kind as usize]);
    }
}

fn behind<'a>(progress: &'a Progress, fleet: &Fleet) -> Vec<(&'a str, Kind)> {
    let known = progress.iter().filter(|(uid, _)| fleet.has_member(uid));
    let places = known.flat_map(|(uid, changes)| Kind::STORED.map(|kind| (uid.as_str(), kind, changes[kind as usize])));
    let reached = |uid, kind: Kind| fleet.position(uid, kind).max(fleet.last_changes(uid)[kind as usize]);
    let behind = places.filter(|(uid, kind, wanted)| !fleet.is_unheard(uid, *kind) && reached(uid, *kind) < *wanted);
    behind.map(|(uid, kind, _)| (uid, kind)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_missed_change_puts_a_replica_behind() {
        let replica = |position, last_change| {
            let mut fleet = Fleet::default();
            fleet.join("m", "member");
            fleet.set_position("m", Kind::ControlPlane, position);
            fleet.set_last_change("m", Kind::ControlPlane, last_change);
            fleet
        };
        let mut lease = Annotations::new();
        record(&mut lease, &replica(90, 50));
        let progress = serde_json::from_str(&lease[PROGRESS]).unwrap();
        assert_eq!(behind(&progress, &replica(60, 50)), []);
        assert_eq!(behind(&progress, &replica(0, 50)), []);
        assert_eq!(behind(&progress, &Fleet::default()), []);

        let mut late = replica(40, 40);
        assert_eq!(behind(&progress, &late), [("m", Kind::ControlPlane)]);
        late.set_unheard("m", Kind::ControlPlane);
        assert!(late.is_unheard("m", Kind::ControlPlane));
    }
}
