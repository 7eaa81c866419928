//! A work queue: one reconcile at a time for each key, with backoff.
//!
//! Reconciles run inside [`Queue::run`], not in tasks of their own as kube's do, so they stop the
//! moment that future is no longer polled. Leader election relies on it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::cache::{Cache, Key, Watched};
use crate::telemetry::{chain, metrics};

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(30);
/// A reconcile that takes longer is dropped and tried again, so that a hung call cannot hold its key for good.
const LONGEST_RECONCILE: Duration = Duration::from_secs(600);

type Labels<const N: usize> = [(&'static str, &'static str); N];

static RECONCILES: LazyLock<Family<Labels<2>, Counter>> =
    LazyLock::new(|| metrics::register("airfield_reconciles", "Finished reconciles", Family::default()));
static DURATIONS: LazyLock<Family<Labels<1>, Histogram>> = LazyLock::new(|| {
    let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.001, 4.0, 9));
    let family = Family::new_with_constructor(histogram);
    metrics::register("airfield_reconcile_duration_seconds", "Time that a reconcile took", family)
});

/// When to look at a key again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    OnChange,
    /// Or sooner, on a change.
    After(Duration),
}

#[derive(Clone)]
pub struct Queue {
    controller: &'static str,
    inbox: Arc<Inbox>,
}

#[derive(Default)]
struct Inbox {
    keys: Mutex<HashSet<Key>>,
    filled: Notify,
}

impl Inbox {
    fn push(&self, keys: impl IntoIterator<Item = Key>) {
        self.keys.lock().extend(keys);
        self.filled.notify_one();
    }
}

impl Queue {
    pub fn new(controller: &'static str) -> Self {
        Self { controller, inbox: Arc::default() }
    }

    pub fn push(&self, key: Key) {
        self.inbox.push([key]);
    }

    /// Queues `keys(object)` for every present object, and for both sides of every later change.
    pub fn on<K: Watched, I>(&self, cache: &Cache<K>, keys: impl Fn(&K) -> I + Send + Sync + 'static) -> &Self
    where
        I: IntoIterator<Item = Key>,
    {
        let inbox = Arc::downgrade(&self.inbox);
        cache.listen(Box::new(move |object| inbox.upgrade().map(|inbox| inbox.push(keys(object))).is_some()));
        self
    }

    /// Reconciles up to `concurrency` keys at once, for ever. A key's object may be gone.
    pub async fn run<F, E>(&self, concurrency: usize, reconcile: impl Fn(Key) -> F)
    where
        F: Future<Output = Result<Next, E>>,
        E: std::error::Error,
    {
        let mut schedule = Schedule::default();
        let mut running = FuturesUnordered::new();
        loop {
            let now = Instant::now();
            for key in std::mem::take(&mut *self.inbox.keys.lock()) {
                schedule.add(key, now);
            }
            while running.len() < concurrency
                && let Some(key) = schedule.start(now)
            {
                running.push(observed(self.controller, key.clone(), reconcile(key)));
            }
            let wake = schedule.earliest().filter(|_| running.len() < concurrency);
            tokio::select! {
                Some((key, next)) = running.next() => schedule.finish(key, next, Instant::now()),
                () = self.inbox.filled.notified() => {}
                () = sleep_until(wake.unwrap_or(now)), if wake.is_some() => {}
            }
        }
    }
}

/// Logs and counts one reconcile. `None` means that it failed.
async fn observed<E: std::error::Error>(
    controller: &'static str,
    key: Key,
    reconcile: impl Future<Output = Result<Next, E>>,
) -> (Key, Option<Next>) {
    let started = Instant::now();
    let (result, next) = match tokio::time::timeout(LONGEST_RECONCILE, reconcile).await {
        Ok(Ok(next)) => ("success", Some(next)),
        Ok(Err(error)) if is_conflict(&error) => ("conflict", None),
        Ok(Err(error)) => {
            tracing::warn!(controller, object = %key, error = chain(&error), "reconcile failed");
            ("error", None)
        }
        Err(_) => {
            tracing::warn!(controller, object = %key, "reconcile timed out");
            ("error", None)
        }
    };
    RECONCILES.get_or_create(&[("controller", controller), ("result", result)]).inc();
    DURATIONS.get_or_create(&[("controller", controller)]).observe(started.elapsed().as_secs_f64());
    (key, next)
}

/// A write based on a cache that was a step behind: routine, and no cause for alarm.
fn is_conflict(error: &dyn std::error::Error) -> bool {
    std::iter::successors(error.source(), |cause| cause.source())
        .filter_map(|cause| cause.downcast_ref::<Box<kube::core::Status>>())
        .any(|status| status.code == 409)
}

#[derive(Default)]
struct Schedule {
    due: HashMap<Key, Instant>,
    order: BTreeSet<(Instant, Key)>,
    /// For each running key, whether it was queued again meanwhile.
    running: HashMap<Key, bool>,
    failures: HashMap<Key, u32>,
}

impl Schedule {
    fn add(&mut self, key: Key, at: Instant) {
        if let Some(again) = self.running.get_mut(&key) {
            *again = true;
        } else if self.due.get(&key).is_none_or(|due| at < *due) {
            if let Some(due) = self.due.insert(key.clone(), at) {
                self.order.remove(&(due, key.clone()));
            }
            self.order.insert((at, key));
        }
    }

    fn earliest(&self) -> Option<Instant> {
        self.order.first().map(|(at, _)| *at)
    }

    fn start(&mut self, now: Instant) -> Option<Key> {
        self.earliest().filter(|at| *at <= now)?;
        let (_, key) = self.order.pop_first()?;
        self.due.remove(&key);
        self.running.insert(key.clone(), false);
        Some(key)
    }

    fn finish(&mut self, key: Key, next: Option<Next>, now: Instant) {
        let failures = self.failures.remove(&key).unwrap_or(0);
        let pause = match next {
            Some(Next::OnChange) => None,
            Some(Next::After(pause)) => Some(pause),
            None => {
                self.failures.insert(key.clone(), failures.saturating_add(1));
                Some(LAST_RETRY.min(FIRST_RETRY * 2u32.pow(failures.min(16))))
            }
        };
        let again = self.running.remove(&key).unwrap_or(false);
        if let Some(pause) = if again { Some(Duration::ZERO) } else { pause } {
            self.add(key, now + pause);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_queued_while_it_runs_runs_once_more_afterwards() {
        let (mut schedule, key, now) = (Schedule::default(), Key::cluster("a"), Instant::now());
        schedule.add(key.clone(), now);
        assert_eq!(schedule.start(now), Some(key.clone()));
        schedule.add(key.clone(), now);
        schedule.add(key.clone(), now);
        assert_eq!(schedule.start(now), None);
        schedule.finish(key.clone(), Some(Next::OnChange), now);
        assert_eq!(schedule.start(now), Some(key.clone()));
        schedule.finish(key, Some(Next::OnChange), now);
        assert_eq!(schedule.earliest(), None);
    }

    #[test]
    fn failures_back_off_to_a_limit_and_a_change_cuts_the_wait_short() {
        let (mut schedule, key, now) = (Schedule::default(), Key::cluster("a"), Instant::now());
        let mut pauses = Vec::new();
        for _ in 0..40 {
            schedule.add(key.clone(), now);
            assert_eq!(schedule.start(now), Some(key.clone()));
            schedule.finish(key.clone(), None, now);
            pauses.push(schedule.earliest().unwrap() - now);
        }
        assert_eq!((pauses[0], pauses[1], pauses[39]), (FIRST_RETRY, FIRST_RETRY * 2, LAST_RETRY));
    }

    #[test]
    fn only_a_409_is_a_conflict() {
        let refused = |code| kube::Error::Api(kube::core::Status::failure("", "").with_code(code).boxed());
        assert!(is_conflict(&refused(409)) && !is_conflict(&refused(500)));
    }
}
