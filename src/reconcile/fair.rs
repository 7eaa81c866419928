//! Shares a limit among projects: who goes next, and how much one project may hold.
//!
//! The project that holds the least goes first, and equals take turns. A project that holds something gets more only
//! if it then holds no more than was free. So one project holds at most half, a second a quarter, and there is room
//! for a project that comes later even if the others' work never ends.

use std::collections::{BTreeSet, HashMap, VecDeque};

pub struct FairQueue<T> {
    capacity: usize,
    free: usize,
    /// Those that hold or wait for something.
    projects: HashMap<String, Project<T>>,
    /// Those that wait, by what they hold and then by turn.
    order: BTreeSet<(usize, u64, String)>,
    turns: u64,
}

struct Project<T> {
    held: usize,
    turn: u64,
    waiting: VecDeque<(usize, T)>,
}

/// A part of the capacity. It is held until it is given to [`FairQueue::release`].
pub struct Share {
    project: String,
    pub amount: usize,
}

impl<T> FairQueue<T> {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, free: capacity, projects: HashMap::new(), order: BTreeSet::new(), turns: 0 }
    }

    /// An `amount` above the capacity counts as all of it.
    pub fn push(&mut self, project: &str, amount: usize, item: T) {
        let amount = amount.min(self.capacity);
        self.update(project, |project| project.waiting.push_back((amount, item)));
    }

    /// The next item, if there is room for it.
    pub fn pop(&mut self) -> Option<(Share, T)> {
        let (held, _, name) = self.order.first()?;
        let (amount, _) = self.projects.get(name)?.waiting.front()?;
        if held + amount > self.free {
            return None;
        }
        let (name, turn) = (name.clone(), self.turns + 1);
        let (amount, item) = self.update(&name, |project| {
            let next = project.waiting.pop_front()?;
            (project.held, project.turn) = (project.held + next.0, turn);
            Some(next)
        })?;
        self.free -= amount;
        Some((Share { project: name, amount }, item))
    }

    pub fn release(&mut self, share: &Share) {
        self.free += share.amount;
        self.update(&share.project, |project| project.held -= share.amount);
    }

    /// Changes one project, and keeps its place in the order right.
    fn update<R>(&mut self, name: &str, change: impl FnOnce(&mut Project<T>) -> R) -> R {
        self.turns += 1;
        let new = || (name.to_owned(), Project { held: 0, turn: self.turns, waiting: VecDeque::new() });
        let (name, mut project) = self.projects.remove_entry(name).unwrap_or_else(new);
        self.order.remove(&(project.held, project.turn, name.clone()));
        let result = change(&mut project);
        if !project.waiting.is_empty() {
            self.order.insert((project.held, project.turn, name.clone()));
        }
        if project.held > 0 || !project.waiting.is_empty() {
            self.projects.insert(name, project);
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn flood(queue: &mut FairQueue<()>, project: &str) {
        (0..1000).for_each(|_| queue.push(project, 1, ()));
    }

    fn start_all(queue: &mut FairQueue<()>) -> Vec<Share> {
        std::iter::from_fn(|| queue.pop()).map(|(share, ())| share).collect()
    }

    #[test]
    fn projects_whose_work_never_ends_leave_room_for_the_next() {
        let mut queue = FairQueue::new(16);
        let started = ["a", "b", "c", "d", "e", "f"].map(|project| {
            flood(&mut queue, project);
            start_all(&mut queue).len()
        });
        assert_eq!(started, [8, 4, 2, 1, 1, 0]);
    }

    #[test]
    fn busy_projects_come_to_hold_the_same() {
        let mut queue = FairQueue::new(12);
        flood(&mut queue, "a");
        let mut running = VecDeque::from(start_all(&mut queue));
        flood(&mut queue, "b");
        for _ in 0..20 {
            queue.release(&running.pop_front().unwrap());
            running.extend(start_all(&mut queue));
        }
        let held = |project| running.iter().filter(|share| share.project == project).count();
        assert_eq!((held("a"), held("b")), (4, 4));
    }

    #[test]
    fn projects_take_turns_at_a_single_slot() {
        let mut queue = FairQueue::new(1);
        ["a", "b", "c"].into_iter().for_each(|project| flood(&mut queue, project));
        let serve = |_| {
            let (share, ()) = queue.pop().unwrap();
            queue.release(&share);
            share.project
        };
        assert_eq!((0..7).map(serve).collect::<String>(), "abcabca");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn everything_is_served_within_the_capacity(items in prop::collection::vec(("[a-d]", 1..15usize), 0..60)) {
            let (mut queue, mut running, mut served) = (FairQueue::new(10), VecDeque::new(), 0);
            items.iter().for_each(|(project, amount)| queue.push(project, *amount, ()));
            loop {
                running.extend(start_all(&mut queue));
                prop_assert!(running.iter().map(|share| share.amount).sum::<usize>() <= 10);
                let Some(share) = running.pop_front() else { break };
                queue.release(&share);
                served += 1;
            }
            prop_assert_eq!((served, queue.free, queue.projects.len()), (items.len(), 10, 0));
        }
    }
}
