//! Keeps a new holder from serving less than the last one did.
//!
//! The holder notes on the Lease how far it has followed each member. The next one waits until it is as far.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::api::kinds::Kind;
use crate::hub::Hub;
use crate::leader::Annotations;
use crate::view::Fleet;

const VERSIONS: &str = "fleet.airfield.dev/progress";
const DIGESTS: &str = "fleet.airfield.dev/progress-digests";
/// Keeps the annotations within what Kubernetes allows.
const MAX_MEMBERS: usize = 1500;
/// Longer than the pause between two attempts to reach a member.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(3);

/// Every build reads exactly this many kinds from one annotation. Further kinds go to `progress-2` and so on, which
/// builds that do not know them leave alone.
const KINDS_PER_ANNOTATION: usize = 3;

/// One annotation's value: by the member's UID, a number for each of its kinds.
type Group = BTreeMap<String, [u64; KINDS_PER_ANNOTATION]>;

/// How far one kind of one member was followed.
#[derive(Clone, Copy, Default)]
struct Checkpoint {
    version: u64,
    /// Replicas list at different versions. This tells one that listed earlier that it has missed nothing.
    digest: u32,
}

impl Checkpoint {
    /// The digest covers the version, because a holder of an earlier release updates only the versions.
    fn new(version: u64, fleet: &Fleet, uid: &str, kind: Kind) -> Self {
        Self { version, digest: crc32fast::hash(&version.to_le_bytes()) ^ fleet.member(uid).digest(kind) }
    }

    fn is_reached(self, fleet: &Fleet, uid: &str, kind: Kind) -> bool {
        let own = fleet.member(uid).cursor(kind).position.max(fleet.member(uid).cursor(kind).last_change);
        own >= self.version || (own > 0 && Self::new(self.version, fleet, uid, kind).digest == self.digest)
    }
}

/// By the member's UID, a mark for each of `N` kinds.
struct Progress<const N: usize = { Kind::STORED.len() }>(BTreeMap<String, [Checkpoint; N]>);

impl<const N: usize> Progress<N> {
    fn read(annotations: &Annotations) -> Self {
        let mut marks = BTreeMap::<String, [Checkpoint; N]>::new();
        for group in 0..N.div_ceil(KINDS_PER_ANNOTATION) {
            let parse =
                |base| annotations.get(&key(base, group)).and_then(|text| serde_json::from_str::<Group>(text).ok());
            let digests = parse(DIGESTS).unwrap_or_default();
            for (uid, versions) in parse(VERSIONS).unwrap_or_default() {
                let parts = versions.into_iter().zip(digests.get(&uid).copied().unwrap_or_default());
                let slots = marks
                    .entry(uid)
                    .or_insert([Checkpoint::default(); N])
                    .iter_mut()
                    .skip(group * KINDS_PER_ANNOTATION);
                slots
                    .zip(parts)
                    .for_each(|(slot, (version, digest))| *slot = Checkpoint { version, digest: digest as u32 });
            }
        }
        Self(marks)
    }

    fn write(&self, annotations: &mut Annotations) {
        let groups = N.div_ceil(KINDS_PER_ANNOTATION);
        for (base, part) in
            [(VERSIONS, (|mark| mark.version) as fn(&Checkpoint) -> u64), (DIGESTS, |mark| mark.digest.into())]
        {
            for group in 0..groups {
                let numbers = |marks: &[Checkpoint]| {
                    std::array::from_fn(|at| marks.get(group * KINDS_PER_ANNOTATION + at).map_or(0, part))
                };
                let members = self.0.iter().take(MAX_MEMBERS / groups);
                let value: Group = members.map(|(uid, marks)| (uid.clone(), numbers(marks))).collect();
                annotations.insert(key(base, group), serde_json::to_string(&value).unwrap_or_default());
            }
        }
    }
}

fn key(base: &str, group: usize) -> String {
    if group == 0 { base.to_owned() } else { format!("{base}-{}", group + 1) }
}

impl Progress {
    /// The marks of the kinds that `fleet` would serve.
    fn served(&self, fleet: &Fleet) -> Vec<(&str, Kind, Checkpoint)> {
        let known = self.0.iter().filter(|(uid, _)| fleet.has_member(uid));
        let marks = known.flat_map(|(uid, marks)| Kind::STORED.map(|kind| (uid.as_str(), kind, marks[kind as usize])));
        marks
            .filter(|(uid, kind, _)| !fleet.member(uid).is_unsynced(*kind) || fleet.member(uid).count(*kind) > 0)
            .collect()
    }

    fn behind(&self, fleet: &Fleet) -> Vec<(&str, Kind)> {
        let behind = self.served(fleet).into_iter().filter(|(uid, kind, mark)| !mark.is_reached(fleet, uid, *kind));
        behind.map(|(uid, kind, _)| (uid, kind)).collect()
    }

    /// Counts the marks that `fleet` has reached as its own, and returns the kinds in which it is behind.
    fn adopt(&self, fleet: &mut Fleet) -> Vec<(&str, Kind)> {
        let behind = self.behind(fleet);
        for (uid, kind, mark) in self.served(fleet) {
            if !behind.contains(&(uid, kind)) {
                fleet.update_cursor(uid, kind, |cursor| cursor.last_change = cursor.last_change.max(mark.version));
            }
        }
        behind
    }
}

/// A mark goes back only with its member's revision, as after a restore: when a holder that has `caught_up` lists the
/// member at a lower version.
pub fn record(annotations: &mut Annotations, fleet: &Fleet, caught_up: bool) {
    let recorded = <Progress>::read(annotations);
    let marks = fleet.member_uids().map(|uid| {
        let before = recorded.0.get(uid).copied().unwrap_or_default();
        let mark = |kind: Kind| match (fleet.member(uid).cursor(kind).last_change, before[kind as usize]) {
            (own, before) if own == 0 || (own < before.version && !caught_up) => before,
            (own, _) => Checkpoint::new(own, fleet, uid, kind),
        };
        (uid.to_owned(), Kind::STORED.map(mark))
    });
    let marks = marks.filter(|(_, marks)| marks.iter().any(|mark| mark.version > 0));
    Progress(marks.collect()).write(annotations);
}

/// A kind that is still behind afterwards counts as not synced.
pub async fn catch_up(hub: &Hub, previous: &Annotations) {
    let progress = <Progress>::read(previous);
    let caught_up = hub.view.until(|fleet| progress.behind(fleet).is_empty().then_some(()));
    let _ = tokio::time::timeout(CATCH_UP_TIMEOUT, caught_up).await;
    for (uid, kind) in hub.view.write(|fleet| progress.adopt(fleet)) {
        hub.members.set_behind(uid, kind);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::view::Draft;

    const KIND: Kind = Kind::Project;

    /// A replica that listed at `listed`, and found objects of these versions.
    fn replica(listed: u64, objects: &[u64]) -> Fleet {
        let mut fleet = Fleet::default();
        fleet.join("m", "member");
        for version in objects {
            let object = json!({"metadata": {"name": format!("p{version}"), "resourceVersion": version.to_string()}});
            fleet.upsert("m", Draft::parse(KIND, &object.to_string()).unwrap());
        }
        fleet
            .update_cursor("m", KIND, |cursor| *cursor = crate::view::Cursor { position: listed, last_change: listed });
        fleet
    }

    fn lease_of(fleet: &Fleet) -> Annotations {
        let mut lease = Annotations::new();
        record(&mut lease, fleet, true);
        lease
    }

    #[test]
    fn builds_with_more_and_fewer_kinds_read_each_others_lease() {
        let marks = std::array::from_fn(|kind| Checkpoint { version: kind as u64 + 1, digest: 7 });
        let mut lease = Annotations::new();
        Progress::<5>([("m".to_owned(), marks)].into()).write(&mut lease);
        assert_eq!((&*lease[VERSIONS], &*lease[DIGESTS]), (r#"{"m":[1,2,3]}"#, r#"{"m":[7,7,7]}"#));
        Progress::<3>::read(&lease).write(&mut lease);
        assert_eq!(Progress::<6>::read(&lease).0["m"].map(|mark| mark.version), [1, 2, 3, 4, 5, 0]);
    }

    #[test]
    fn only_a_missed_change_puts_a_replica_behind() {
        let progress = <Progress>::read(&lease_of(&replica(90, &[10, 20])));
        assert_eq!(progress.behind(&replica(95, &[10])), []);
        assert_eq!(progress.behind(&replica(60, &[10, 20])), []);
        assert_eq!(progress.behind(&Fleet::default()), []);
        assert_eq!(progress.behind(&replica(15, &[10])), [("m", KIND)]);
        assert_eq!(progress.behind(&replica(60, &[10, 20, 30])), [("m", KIND)], "it missed a deletion");
    }

    #[test]
    fn progress_goes_back_only_with_the_members_revision() {
        let lease = lease_of(&replica(90, &[10]));
        let after = |fleet: &Fleet, caught_up| {
            let mut lease = lease.clone();
            record(&mut lease, fleet, caught_up);
            lease
        };
        let mut late = replica(40, &[10, 30]);
        assert_eq!(after(&late, false), lease);
        late.mark_unsynced("m", KIND);
        assert_eq!((after(&late, true), late.member("m").count(KIND)), (lease.clone(), 0));

        let mut early = replica(40, &[10]);
        assert_eq!(<Progress>::read(&lease).adopt(&mut early), []);
        assert_eq!(after(&early, true), lease);

        let restored = replica(8, &[5]);
        assert_eq!(after(&restored, true), lease_of(&restored));
    }

    #[test]
    fn a_replica_with_only_a_part_of_a_list_is_behind() {
        let mut cut_short = replica(0, &[]);
        cut_short.mark_unsynced("m", KIND);
        let progress = <Progress>::read(&lease_of(&replica(90, &[10])));
        assert_eq!(progress.behind(&cut_short), []);
        let deleted_since = json!({"metadata": {"name": "p30", "resourceVersion": "30"}});
        cut_short.upsert("m", Draft::parse(KIND, &deleted_since.to_string()).unwrap());
        assert!(cut_short.member("m").is_unsynced(KIND));
        assert_eq!(progress.behind(&cut_short), [("m", KIND)]);
    }
}
