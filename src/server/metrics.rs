//! The server's request metrics. Every label has a fixed set of values.

use std::sync::LazyLock;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use super::request::Target;
use crate::api::kinds::{Kind, Subresource};
use crate::telemetry::metrics::register;

type Labels<const N: usize> = [(&'static str, &'static str); N];

type Code = [(&'static str, u16); 1];

static REQUESTS: LazyLock<Family<(Labels<3>, Code), Counter>> =
    LazyLock::new(|| register("airfield_requests", "Answered requests for resources", Family::default()));
static DURATIONS: LazyLock<Family<Labels<3>, Histogram>> = LazyLock::new(|| {
    let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.00025, 4.0, 9));
    register(
        "airfield_request_duration_seconds",
        "Time until an answer starts",
        Family::new_with_constructor(histogram),
    )
});
pub static CERTIFICATE_EXPIRY: LazyLock<Gauge> = LazyLock::new(|| {
    let help = "When the serving certificate expires";
    register("airfield_server_certificate_expiry_timestamp_seconds", help, Gauge::default())
});
static WATCHERS: LazyLock<Family<Labels<1>, Gauge>> =
    LazyLock::new(|| register("airfield_watchers", "Open watches", Family::default()));
pub static IN_SYNC: LazyLock<Gauge> = LazyLock::new(|| {
    register("airfield_server_in_sync", "1 while the Lease names this replica as in sync", Gauge::default())
});
pub static FORWARDED: LazyLock<Counter> = LazyLock::new(|| {
    register("airfield_forwarded_requests", "Requests passed to the replica that holds the Lease", Counter::default())
});
pub static LEADING: LazyLock<Gauge> =
    LazyLock::new(|| register("airfield_server_leading", "1 while this replica holds the Lease", Gauge::default()));

pub fn observe(target: &Target, code: u16, took: Duration) {
    let labels = [
        ("verb", target.verb.name()),
        ("resource", target.kind.info().plural),
        ("subresource", target.subresource.map_or("", Subresource::name)),
    ];
    REQUESTS.get_or_create(&(labels, [("code", code)])).inc();
    DURATIONS.get_or_create(&labels).observe(took.as_secs_f64());
}

/// Counts one open watch for as long as it lives.
pub struct OpenWatch(Gauge);

impl OpenWatch {
    pub fn new(kind: Kind) -> Self {
        let gauge = WATCHERS.get_or_create(&[("resource", kind.info().plural)]).clone();
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for OpenWatch {
    fn drop(&mut self) {
        self.0.dec();
    }
}
