//! The upgrades or wake-ups that run on this member, and those that wait for their turn.
//!
//! Only the leading manager starts upgrades, so it counts them in memory. Counting from the stored assignments
//! would read every control plane once for each that waits.

use std::collections::{BTreeSet, HashMap};
use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use jiff::Timestamp;

use crate::reconcile::Key;

pub const LONGEST_UPGRADE: Duration = Duration::from_mins(30);

pub struct UpgradeQueue {
    limit: usize,
    /// One that is stuck gives up its place after this long, so that one project cannot hold up all others.
    longest_turn: Duration,
    /// With the time at which each started.
    running: HashMap<Key, Timestamp>,
    waiting: BTreeSet<Key>,
    /// The project that had the last turn.
    last_project: String,
}

impl UpgradeQueue {
    pub fn new(limit: usize, longest_turn: Duration) -> Self {
        Self { limit, longest_turn, running: HashMap::new(), waiting: BTreeSet::new(), last_project: String::new() }
    }

    /// Whether it is the turn of `key`. If not, it waits.
    pub fn start_or_wait(&mut self, key: &Key, now: Timestamp) -> bool {
        if self.running.contains_key(key) {
            return true;
        }
        let has_room = self.running.len() < self.limit;
        if has_room {
            self.waiting.remove(key);
            self.resume(key.clone(), now);
        } else {
            self.waiting.insert(key.clone());
        }
        has_room
    }

    /// Counts an upgrade that runs already, even above the limit.
    pub fn resume(&mut self, key: Key, started: Timestamp) {
        self.last_project.clone_from(&key.namespace);
        self.running.insert(key, started);
    }

    pub fn finish(&mut self, key: &Key) {
        self.running.remove(key);
    }

    pub fn forget(&mut self, key: &Key) {
        self.running.remove(key);
        self.waiting.remove(key);
    }

    pub fn is_waiting(&self, key: &Key) -> bool {
        self.waiting.contains(key)
    }

    /// If there is room, takes out the control plane that should try next. Projects take turns.
    pub fn next_in_line(&mut self, now: Timestamp) -> Option<Key> {
        self.running.retain(|_, started| now < *started + self.longest_turn);
        if self.running.len() >= self.limit {
            return None;
        }
        // No name sorts after this one.
        let end_of_project = Key::new(&self.last_project, "\u{10ffff}");
        let next = self.waiting.range((Excluded(end_of_project), Unbounded)).chain(&self.waiting).next()?.clone();
        self.last_project.clone_from(&next.namespace);
        self.waiting.take(&next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    #[test]
    fn a_stuck_upgrade_gives_up_its_turn() {
        let (mut queue, stuck, next) =
            (UpgradeQueue::new(1, LONGEST_UPGRADE), Key::new("a", "stuck"), Key::new("a", "next"));
        assert!(queue.start_or_wait(&stuck, NOW) && !queue.start_or_wait(&next, NOW));
        assert!(queue.start_or_wait(&stuck, NOW + LONGEST_UPGRADE / 2), "it asks again while it waits for its backup");
        assert_eq!(queue.next_in_line(NOW + LONGEST_UPGRADE / 2), None);
        assert_eq!(queue.next_in_line(NOW + LONGEST_UPGRADE), Some(next));
    }

    #[test]
    fn a_mass_upgrade_tries_each_control_plane_twice_and_lets_another_project_in() {
        let mut queue = UpgradeQueue::new(3, LONGEST_UPGRADE);
        let mass = (0..1000).map(|number| Key::new("big", &format!("{number:04}")));
        let keys: Vec<_> = mass.chain([Key::new("small", "a")]).collect();
        let mut started: Vec<_> = keys.iter().filter(|key| queue.start_or_wait(key, NOW)).cloned().collect();
        assert_eq!((started.len(), queue.next_in_line(NOW)), (3, None));
        for finished in 0..keys.len() {
            queue.finish(&started[finished]);
            while let Some(next) = queue.next_in_line(NOW) {
                assert!(queue.start_or_wait(&next, NOW));
                started.push(next);
            }
        }
        assert_eq!((started.len(), &started[3]), (keys.len(), &Key::new("small", "a")));
    }
}
