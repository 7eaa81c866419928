//! Events and metrics, drawn from the changes in each status.

use std::collections::HashMap;
use std::sync::LazyLock;

use kube::ResourceExt;
use parking_lot::Mutex;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use tokio::time::Instant;

use crate::api::conditions::{self, ConditionStatus, READY};
use crate::api::control_plane::{LocalControlPlane, Upgrade, UpgradeState};
use crate::api::reason::Reason;
use crate::reconcile::{EventRecorder, Key};
use crate::telemetry::metrics::register;

static TIME_TO_READY: LazyLock<Histogram> = LazyLock::new(|| {
    let help = "Time from the first sight of a control plane that is not paused until it is Ready";
    register("airfield_control_plane_time_to_ready_seconds", help, Histogram::new(exponential_buckets(1.0, 2.0, 11)))
});
/// A family of at most one, so that a member without control planes reports no expiry instead of 1970.
static EXPIRY: LazyLock<Family<Vec<(String, String)>, Gauge>> = LazyLock::new(|| {
    let help = "When the first certificate of any control plane on this member expires";
    register("airfield_control_plane_certificate_expiry_timestamp_seconds", help, Family::default())
});

#[derive(Default)]
pub struct StatusEvents(Mutex<HashMap<Key, Seen>>);

#[derive(Clone)]
struct Seen {
    uid: Option<String>,
    reason: Option<Reason>,
    upgrade: Option<Upgrade>,
    expiry: Option<i64>,
    /// Until it is first Ready.
    starting_since: Option<Instant>,
}

impl StatusEvents {
    /// Skips the first status seen, so that a restart repeats no Events.
    pub async fn record_changes(&self, events: &EventRecorder, plane: &LocalControlPlane) {
        let status = plane.status.clone().unwrap_or_default();
        let ready = conditions::find(&status.conditions, READY);
        let is_ready = ready.is_some_and(|ready| ready.status == ConditionStatus::True);
        let before = self.0.lock().get(&Key::of(plane)).filter(|seen| seen.uid == plane.uid()).cloned();
        let since =
            before.as_ref().map_or_else(|| status.namespace.is_none().then(Instant::now), |seen| seen.starting_since);
        let now = Seen {
            uid: plane.uid(),
            reason: ready.map(|ready| ready.reason.clone()),
            upgrade: status.upgrades.last().cloned(),
            expiry: status.certificates_expire_at.as_ref().map(|time| time.0.as_second()),
            starting_since: since.filter(|_| !is_ready),
        };
        self.0.lock().insert(Key::of(plane), now.clone());
        if before.as_ref().and_then(|seen| seen.expiry) != now.expiry {
            self.publish_expiry();
        }
        let Some(before) = before else { return };
        if let Some(since) = since.filter(|_| is_ready) {
            TIME_TO_READY.observe(since.elapsed().as_secs_f64());
        }
        if let Some(Upgrade { from, to, state, .. }) = now.upgrade.as_ref().filter(|_| now.upgrade != before.upgrade) {
            let reason = match state {
                UpgradeState::Running => Reason::UpgradeRunning,
                UpgradeState::Completed => Reason::UpgradeCompleted,
                UpgradeState::Abandoned => Reason::UpgradeAbandoned,
            };
            events.normal(plane, reason, &format!("From {from} to {to}")).await;
        }
        match ready.filter(|_| now.reason != before.reason) {
            Some(ready) if is_ready || ready.reason.is_routine() => {
                events.normal(plane, ready.reason.clone(), &ready.message).await
            }
            Some(ready) => events.warning(plane, ready.reason.clone(), &ready.message).await,
            None => {}
        }
    }

    pub fn forget(&self, key: &Key) {
        let forgotten = self.0.lock().remove(key);
        if forgotten.is_some() {
            self.publish_expiry();
        }
    }

    fn publish_expiry(&self) {
        match self.0.lock().values().filter_map(|seen| seen.expiry).min() {
            Some(first) => drop(EXPIRY.get_or_create(&Vec::new()).set(first)),
            None => EXPIRY.clear(),
        }
    }
}

impl Drop for StatusEvents {
    /// A manager that no longer leads would go on reporting a date that is no longer updated.
    fn drop(&mut self) {
        EXPIRY.clear();
    }
}
