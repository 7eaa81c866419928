//! A bounded queue for work that may be dropped, in which projects take turns.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::sync::Notify;

pub struct Backlog<T> {
    capacity: usize,
    /// The projects that have items, in the order of their turns.
    queues: Mutex<VecDeque<(String, VecDeque<T>)>>,
    pushed: Notify,
}

impl<T> Backlog<T> {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, queues: Mutex::default(), pushed: Notify::new() }
    }

    /// Beyond the capacity, the project with the most items loses its newest.
    pub fn push(&self, project: &str, item: T) {
        let mut queues = self.queues.lock();
        match queues.iter_mut().find(|(name, _)| name == project) {
            Some((_, queue)) => queue.push_back(item),
            None => queues.push_back((project.to_owned(), [item].into())),
        }
        if queues.iter().map(|(_, queue)| queue.len()).sum::<usize>() > self.capacity {
            queues.iter_mut().map(|(_, queue)| queue).max_by_key(|queue| queue.len()).and_then(VecDeque::pop_back);
            queues.retain(|(_, queue)| !queue.is_empty());
        }
        self.pushed.notify_one();
    }

    pub async fn pop(&self) -> T {
        loop {
            match self.try_pop() {
                Some(item) => return item,
                None => self.pushed.notified().await,
            }
        }
    }

    fn try_pop(&self) -> Option<T> {
        let mut queues = self.queues.lock();
        let (project, mut queue) = queues.pop_front()?;
        let item = queue.pop_front();
        queues.extend((!queue.is_empty()).then_some((project, queue)));
        item
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_project_neither_delays_nor_displaces_another() {
        let backlog = Backlog::new(4);
        (0..10).for_each(|item| backlog.push("busy", item));
        backlog.push("quiet", 100);
        (10..20).for_each(|item| backlog.push("busy", item));
        assert_eq!(std::iter::from_fn(|| backlog.try_pop()).collect::<Vec<_>>(), [0, 100, 1, 2]);
    }
}
