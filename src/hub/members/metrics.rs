//! The metrics of each member.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

use crate::telemetry::metrics;

pub(super) type PerMember = Family<[(&'static str, String); 1], Gauge>;

pub(super) static READINESS: LazyLock<PerMember> =
    LazyLock::new(|| metrics::register("airfield_member_ready", "1 while the Member is Ready", Family::default()));
pub(super) static LAST_CONTACT: LazyLock<PerMember> = LazyLock::new(|| {
    let help = "When the member last answered";
    metrics::register("airfield_member_last_contact_timestamp_seconds", help, Family::default())
});

pub(super) static LAG: LazyLock<Family<[(&'static str, String); 1], Lag>> = LazyLock::new(|| {
    let help = "How long the member's watch took to deliver the last write that the member had acknowledged";
    metrics::register("airfield_member_lag_seconds", help, Family::default())
});

pub type Lag = Gauge<f64, AtomicU64>;

pub(super) fn lag_of(member: &str) -> Lag {
    LAG.get_or_create(&[("member", member.to_owned())]).clone()
}

pub(super) fn forget(member: &str) {
    let labels = [("member", member.to_owned())];
    READINESS.remove(&labels);
    LAST_CONTACT.remove(&labels);
    LAG.remove(&labels);
}
