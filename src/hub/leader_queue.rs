//! A work queue that takes keys only while this replica leads. A standby would never empty it.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::reconcile::{Key, Queue};

#[derive(Clone, Default)]
pub struct LeaderQueue(Arc<Mutex<Weak<Queue>>>);

impl LeaderQueue {
    /// Takes keys until the result is dropped. The caller must then queue everything that it may have missed.
    pub fn open(&self, controller: &'static str) -> Arc<Queue> {
        let queue = Arc::new(Queue::new(controller));
        *self.0.lock() = Arc::downgrade(&queue);
        queue
    }

    pub fn push(&self, name: &str) {
        if let Some(queue) = self.0.lock().upgrade() {
            queue.push(Key::cluster(name));
        }
    }
}
