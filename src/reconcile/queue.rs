//! A work queue: one reconcile at a time for each key, with backoff. Projects share the workers fairly.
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

use super::cache::{Cache, Watched};
use super::fair::{FairQueue, Share};
use super::key::Key;
use crate::backoff::Backoff;
use crate::telemetry::{chain, metrics};

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(30));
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
    timeout: Duration,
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
        Self { controller, inbox: Arc::default(), timeout: LONGEST_RECONCILE }
    }

    /// For a controller whose work may take any time, and which ends stalled work itself.
    pub fn without_timeout(self) -> Self {
        Self { timeout: Duration::MAX, ..self }
    }

    pub fn push(&self, key: Key) {
        self.inbox.push([key]);
    }

    /// Queues `keys(object)` for every present object, and for both sides of every later change.
    pub fn on<K: Watched, I>(&self, cache: &Cache<K>, keys: impl Fn(&K) -> I + Send + Sync + 'static) -> &Self
    where
        I: IntoIterator<Item = Key>,
    {
        self.on_changed(cache, |_, _| false, keys)
    }

    /// As [`Self::on`], but not for a change that leaves the object the `same` to this queue.
    pub fn on_changed<K: Watched, I>(
        &self,
        cache: &Cache<K>,
        same: fn(&K, &K) -> bool,
        keys: impl Fn(&K) -> I + Send + Sync + 'static,
    ) -> &Self
    where
        I: IntoIterator<Item = Key>,
    {
        let inbox = Arc::downgrade(&self.inbox);
        cache.listen(Box::new(move |before, after| {
            let Some(inbox) = inbox.upgrade() else { return false };
            if !before.zip(after).is_some_and(|(before, after)| same(before, after)) {
                before.into_iter().chain(after).for_each(|object| inbox.push(keys(object)));
            }
            true
        }));
        self
    }

    /// Reconciles up to `concurrency` keys at once, for ever, and at most half as many of one project.
    /// A key's object may be gone.
    pub async fn run<F, E>(&self, concurrency: usize, reconcile: impl Fn(Key) -> F)
    where
        F: Future<Output = Result<Next, E>>,
        E: std::error::Error,
    {
        let mut schedule = Schedule::new(concurrency);
        let mut running = FuturesUnordered::new();
        loop {
            let now = Instant::now();
            for key in std::mem::take(&mut *self.inbox.keys.lock()) {
                schedule.add(key, now);
            }
            while let Some(key) = schedule.start(now) {
                running.push(observed(self.controller, self.timeout, key.clone(), reconcile(key)));
            }
            let wake = schedule.earliest();
            tokio::select! {
                Some((key, next)) = running.next() => {
                    schedule.finish(key, next, Instant::now());
                    // Queues share a task. A long row of reconciles that never wait would hold up the other queues.
                    tokio::task::yield_now().await;
                }
                () = self.inbox.filled.notified() => {}
                () = sleep_until(wake.unwrap_or(now)), if wake.is_some() => {}
            }
        }
    }
}

/// Logs and counts one reconcile. `None` means that it failed.
async fn observed<E: std::error::Error>(
    controller: &'static str,
    timeout: Duration,
    key: Key,
    reconcile: impl Future<Output = Result<Next, E>>,
) -> (Key, Option<Next>) {
    let started = Instant::now();
    let (result, next) = match tokio::time::timeout(timeout, reconcile).await {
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

/// A key is delayed until its time, then waits for a worker, then runs.
struct Schedule {
    due: HashMap<Key, Instant>,
    order: BTreeSet<(Instant, Key)>,
    waiting: HashSet<Key>,
    workers: FairQueue<Key>,
    /// For each running key, its worker and whether it was queued again meanwhile.
    running: HashMap<Key, (Share, bool)>,
    failures: HashMap<Key, u32>,
}

impl Schedule {
    fn new(workers: usize) -> Self {
        Self {
            due: HashMap::new(),
            order: BTreeSet::new(),
            waiting: HashSet::new(),
            workers: FairQueue::new(workers),
            running: HashMap::new(),
            failures: HashMap::new(),
        }
    }

    fn add(&mut self, key: Key, at: Instant) {
        if let Some((_, again)) = self.running.get_mut(&key) {
            *again = true;
        } else if !self.waiting.contains(&key) && self.due.get(&key).is_none_or(|due| at < *due) {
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
        while self.earliest().is_some_and(|at| at <= now)
            && let Some((_, key)) = self.order.pop_first()
        {
            self.due.remove(&key);
            self.workers.push(key.project(), 1, key.clone());
            self.waiting.insert(key);
        }
        let (worker, key) = self.workers.pop()?;
        self.waiting.remove(&key);
        self.running.insert(key.clone(), (worker, false));
        Some(key)
    }

    fn finish(&mut self, key: Key, next: Option<Next>, now: Instant) {
        let failures = self.failures.remove(&key).unwrap_or(0);
        let pause = match next {
            Some(Next::OnChange) => None,
            Some(Next::After(pause)) => Some(pause),
            None => {
                self.failures.insert(key.clone(), failures.saturating_add(1));
                Some(BACKOFF.delay(failures))
            }
        };
        let Some((worker, again)) = self.running.remove(&key) else { return };
        self.workers.release(&worker);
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
        let (mut schedule, key, now) = (Schedule::new(4), Key::cluster("a"), Instant::now());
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
        let (mut schedule, key, now) = (Schedule::new(4), Key::cluster("a"), Instant::now());
        let mut pauses = Vec::new();
        for _ in 0..40 {
            schedule.add(key.clone(), now);
            assert_eq!(schedule.start(now), Some(key.clone()));
            schedule.finish(key.clone(), None, now);
            pauses.push(schedule.earliest().unwrap() - now);
        }
        assert_eq!([0, 1, 39].map(|attempt| pauses[attempt].as_millis()), [50, 100, 30_000]);
    }

    #[tokio::test]
    async fn a_project_whose_reconciles_hang_delays_no_other() {
        let (queue, (sender, mut started)) = (Queue::new("test"), tokio::sync::mpsc::unbounded_channel());
        (0..1000).for_each(|number| queue.push(Key::new(&format!("busy/plane-{number}"), "config")));
        queue.push(Key::new("quiet", "plane"));
        let hang = |key: Key| {
            sender.send(key.project().to_owned()).unwrap();
            std::future::pending::<Result<Next, std::fmt::Error>>()
        };
        assert!(futures::poll!(std::pin::pin!(queue.run(8, hang))).is_pending());
        let mut projects: Vec<_> = std::iter::from_fn(|| started.try_recv().ok()).collect();
        projects.sort();
        assert_eq!(projects, ["busy", "busy", "busy", "busy", "quiet"]);
    }

    #[test]
    fn only_a_409_is_a_conflict() {
        let refused = |code| kube::Error::Api(kube::core::Status::failure("", "").with_code(code).boxed());
        assert!(is_conflict(&refused(409)) && !is_conflict(&refused(500)));
    }
}
