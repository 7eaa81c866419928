//! What keeps one control plane, or a crowd that names none, from using up the gateway.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use serde::Deserialize;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::telemetry::metrics;

/// Connections that have not yet said which control plane they want.
const MAX_UNROUTED: usize = 4096;

static OPEN: LazyLock<Gauge> =
    LazyLock::new(|| metrics::register("airfield_gateway_open_connections", "Routed connections", Gauge::default()));

/// The section `gateway.limits` of a member's settings. They hold for each replica.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Limits {
    pub connections: NonZeroUsize,
    pub connections_per_control_plane: NonZeroUsize,
    /// For each control plane.
    pub new_connections_per_second: NonZeroUsize,
}

impl Default for Limits {
    fn default() -> Self {
        let [connections, connections_per_control_plane, new_connections_per_second] =
            [100_000, 20_000, 2000].map(|limit| NonZeroUsize::new(limit).unwrap_or(NonZeroUsize::MIN));
        Self { connections, connections_per_control_plane, new_connections_per_second }
    }
}

impl Limits {
    /// With no more connections than `descriptors` allow. Each takes two.
    pub fn within(self, descriptors: u64) -> Self {
        let descriptors = usize::try_from(descriptors).unwrap_or(usize::MAX);
        let possible = (descriptors - MAX_UNROUTED.min(descriptors / 4)) / 2;
        Self { connections: self.connections.min(NonZeroUsize::new(possible).unwrap_or(NonZeroUsize::MIN)), ..self }
    }

    /// A control plane never gets more than is left for the others, so there is room for one that has few.
    fn admit(&self, own: &Count, all: usize) -> bool {
        own.open < self.connections_per_control_plane.get().min(self.connections.get().saturating_sub(all))
            && own.this_second < self.new_connections_per_second.get()
    }
}

/// The connections of all control planes.
pub struct Usage {
    limits: Limits,
    open: AtomicUsize,
}

/// The connections of one control plane.
#[derive(Default)]
pub struct Share(Mutex<Count>);

#[derive(Default)]
struct Count {
    open: usize,
    this_second: usize,
    second_ends: Option<Instant>,
}

pub struct Permit<'a>(&'a Usage, &'a Share);

impl Usage {
    pub fn new(limits: Limits) -> Self {
        Self { limits, open: AtomicUsize::new(0) }
    }

    pub fn admit<'a>(&'a self, share: &'a Share, now: Instant) -> Option<Permit<'a>> {
        let mut own = share.0.lock();
        if own.second_ends.is_none_or(|end| end <= now) {
            (own.this_second, own.second_ends) = (0, Some(now + Duration::from_secs(1)));
        }
        self.limits.admit(&own, self.open.load(Relaxed)).then(|| {
            (own.open, own.this_second) = (own.open + 1, own.this_second + 1);
            self.open.fetch_add(1, Relaxed);
            OPEN.inc();
            Permit(self, share)
        })
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.1.0.lock().open -= 1;
        self.0.open.fetch_sub(1, Relaxed);
        OPEN.dec();
    }
}

/// When there are too many, the oldest gives way. A real client speaks at once, so those that say nothing cannot keep it out.
#[derive(Default)]
pub struct Unrouted(VecDeque<oneshot::Sender<()>>);

/// It is ready once the connection must give way.
pub type Place = oneshot::Receiver<()>;

impl Unrouted {
    pub fn enter(&mut self) -> Place {
        if self.0.len() >= MAX_UNROUTED {
            self.0.retain(|place| !place.is_closed());
            // Several, so that a flood does not cost a search for each connection.
            self.0.drain(..self.0.len().saturating_sub(MAX_UNROUTED - MAX_UNROUTED / 16));
        }
        let (held, place) = oneshot::channel();
        self.0.push_back(held);
        place
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::sync::oneshot::error::TryRecvError;

    use super::*;

    fn usage(limits: serde_json::Value) -> Usage {
        Usage::new(serde_json::from_value(limits).unwrap())
    }

    #[test]
    fn greedy_control_planes_leave_room_for_another() {
        let (usage, now) = (usage(json!({"connections": 100, "connectionsPerControlPlane": 40})), Instant::now());
        let shares: [Share; 4] = Default::default();
        let held = shares.each_ref().map(|share| Vec::from_iter(std::iter::from_fn(|| usage.admit(share, now))));
        assert_eq!(held.each_ref().map(Vec::len), [40, 30, 15, 8]);
        drop(held);
        assert_eq!((usage.open.load(Relaxed), shares[0].0.lock().open), (0, 0));
        assert_eq!(Limits::default().within(1024).connections.get(), 384);
    }

    #[test]
    fn new_connections_are_counted_for_each_second_and_control_plane() {
        let (usage, now) = (usage(json!({"newConnectionsPerSecond": 2})), Instant::now());
        let (busy, other) = Default::default();
        assert_eq!([&busy, &busy, &busy, &other].map(|it| usage.admit(it, now).is_some()), [true, true, false, true]);
        assert!(usage.admit(&busy, now + Duration::from_secs(1)).is_some());
    }

    #[test]
    fn only_a_crowd_of_silent_connections_pushes_one_out() {
        let mut unrouted = Unrouted::default();
        let mut slow = unrouted.enter();
        (0..2 * MAX_UNROUTED).for_each(|_| drop(unrouted.enter()));
        assert_eq!(slow.try_recv(), Err(TryRecvError::Empty));
        let mut silent = Vec::from_iter((0..2 * MAX_UNROUTED).map(|_| unrouted.enter()));
        assert_eq!(slow.try_recv(), Err(TryRecvError::Closed));
        assert!(unrouted.0.len() <= MAX_UNROUTED && silent.last_mut().unwrap().try_recv() == Err(TryRecvError::Empty));
    }
}
