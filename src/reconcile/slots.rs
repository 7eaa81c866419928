//! A semaphore that projects share by the rules of [`super::fair`].

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::fair::{FairQueue, Share};

#[derive(Clone)]
pub struct Slots(Arc<Mutex<FairQueue<oneshot::Sender<Slot>>>>);

/// Dropping it gives its amount back.
pub struct Slot {
    slots: Slots,
    share: Share,
}

impl Slots {
    pub fn new(capacity: usize) -> Self {
        Self(Arc::new(Mutex::new(FairQueue::new(capacity))))
    }

    /// Waits until `project` may hold `amount` more. Nothing is held if the wait is cancelled.
    pub async fn take(&self, project: &str, amount: usize) -> Slot {
        let (sender, receiver) = oneshot::channel();
        self.0.lock().push(project, amount, sender);
        self.hand_out();
        receiver.await.expect("the queue keeps a sender until it has sent")
    }

    fn hand_out(&self) {
        loop {
            // The lock is not held while sending: a slot that nobody receives is dropped, which locks too.
            let Some((share, waiter)) = self.0.lock().pop() else { return };
            if waiter.is_closed() {
                self.0.lock().release(&share);
            } else {
                drop(waiter.send(Slot { slots: self.clone(), share }));
            }
        }
    }
}

impl Slot {
    pub fn amount(&self) -> usize {
        self.share.amount
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.slots.0.lock().release(&self.share);
        self.slots.hand_out();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_project_waits_for_its_own_slot_and_a_cancelled_wait_holds_none() {
        let slots = Slots::new(2);
        let first = slots.take("a", 1).now_or_never().unwrap();
        assert!(slots.take("a", 1).now_or_never().is_none());
        let mut third = Box::pin(slots.take("a", 1));
        assert!((&mut third).now_or_never().is_none());
        assert!(slots.take("b", 1).now_or_never().is_some());
        drop(first);
        assert!(third.now_or_never().is_some());
        assert!(slots.take("c", 2).now_or_never().is_some());
    }
}
