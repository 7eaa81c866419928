//! Which control planes existed when their member was lost.
//!
//! The newest backup, the inventory and the hub each list them as of some time, and any of them may be out of date.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::backup::{BackupId, Inventory, Sibling};

#[derive(Default)]
pub struct Verdict {
    /// By name, each as it was last listed.
    pub existing: BTreeMap<String, Sibling>,
    /// The name of each deleted one, by UID.
    pub deleted: BTreeMap<String, String>,
}

/// A control plane was deleted if a list lacks it that was made after it is known to have existed.
pub fn judge(lists: &[Inventory], backups: &[BackupId], known_deleted: &BTreeSet<String>) -> Verdict {
    let mut oldest_first: Vec<_> = lists.iter().collect();
    oldest_first.sort_by_key(|list| list.time);
    let mut verdict = Verdict::default();
    for (name, plane) in oldest_first.iter().flat_map(|list| &list.control_planes) {
        let has_it = |list: &&Inventory| list.control_planes.get(name).is_some_and(|it| it.uid == plane.uid);
        let backed_up = backups.iter().filter(|id| id.is_of(&plane.uid)).filter_map(BackupId::time);
        let first_seen = lists.iter().filter(has_it).map(|list| list.time).chain(backed_up).min();
        let is_missed = |list: &Inventory| !has_it(&list) && list.time > first_seen.unwrap_or(Timestamp::MAX);
        if known_deleted.contains(&plane.uid) || lists.iter().any(is_missed) {
            verdict.deleted.insert(plane.uid.clone(), name.clone());
        } else {
            let before = verdict.existing.remove(name).filter(|before| before.uid == plane.uid);
            let labels = plane.labels.clone().or(before.and_then(|before| before.labels));
            verdict.existing.insert(name.clone(), Sibling { labels, ..plane.clone() });
        }
    }
    verdict
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// The UID `a2` is the second control plane named `a`.
    fn list(second: i64, uids: &[&str]) -> Inventory {
        let entry = |uid: &&str| (uid[..1].to_owned(), Sibling { uid: (*uid).to_owned(), ..Sibling::default() });
        Inventory { time: at(second), control_planes: uids.iter().map(entry).collect(), ..Inventory::default() }
    }

    fn existing(lists: &[Inventory]) -> Vec<String> {
        let backups = [BackupId::new("p", "a", "a1", at(10))];
        judge(lists, &backups, &BTreeSet::new()).existing.into_values().map(|plane| plane.uid).collect()
    }

    #[test]
    fn only_a_later_list_shows_a_deletion() {
        assert_eq!(existing(&[list(10, &["a1", "b1"]), list(20, &["b1"])]), ["b1"]);
        assert_eq!(existing(&[list(10, &["a1"]), list(5, &[])]), ["a1"], "the inventory was not written in time");
        assert_eq!(existing(&[list(10, &["a1"]), list(20, &["a2"])]), ["a2"], "it was deleted and made again");
        let cut_off = [list(10, &["a1"]), list(20, &[]), list(22, &["a1"])];
        assert_eq!(existing(&cut_off), [""; 0], "the hub noticed the loss of contact only after the deletion");
    }
}
