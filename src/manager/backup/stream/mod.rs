//! Continuous backup: a stream for each control plane with `spec.backup`, or that is leaving.

mod report;
mod ship;
mod state;

use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use prometheus_client::metrics::gauge::Gauge;

use self::report::Standing;
use self::ship::{End, Shipper};
pub use self::state::Streams;
use super::error::Error;
use super::ledger::Ledger;
use super::namespace::OwnNamespace;
use crate::api::backup::{BACKED_UP, BACKUP_STREAMING};
use crate::api::control_plane::LocalControlPlane;
use crate::api::project_move::Tenure;
use crate::api::reason::Reason;
use crate::manager::Context;
use crate::reconcile::{Key, Next, is_deleting};
use crate::telemetry::metrics;

/// A reconcile lasts as long as its stream, so none may wait for another.
const CONCURRENCY: usize = 1 << 16;

static LAG: LazyLock<Gauge> = LazyLock::new(|| {
    let help = "Age of the oldest change that is not in the backup target";
    metrics::register("airfield_backup_stream_lag_seconds", help, Gauge::default())
});

pub async fn run(cx: &Context, streams: &Streams) {
    let concerned = |plane: &LocalControlPlane| {
        (plane.spec.backup.is_some() || plane.condition(BACKUP_STREAMING).is_some()).then(|| Key::of(plane))
    };
    cx.on_tenure(streams.queue.on(&cx.control_planes, concerned));
    let measure = async {
        loop {
            LAG.set(streams.oldest_lag().map_or(0, |since| Timestamp::now().duration_since(since).as_secs()));
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::join!(streams.queue.run(CONCURRENCY, |key| reconcile(cx, streams, key)), measure);
}

pub fn is_wanted(cx: &Context, plane: &LocalControlPlane) -> bool {
    let is_asked = match cx.tenure(&Key::of(plane).namespace) {
        Tenure::Owner => plane.spec.backup.is_some(),
        Tenure::Leaving => true,
        Tenure::Arriving | Tenure::Former => false,
    };
    is_asked && plane.spec.datastore.external.is_none() && !is_deleting(plane)
}

/// Whether etcd is meant not to run.
fn is_down(cx: &Context, plane: &LocalControlPlane) -> bool {
    (plane.spec.replicas == 0 || plane.is_down_for_sleep()) && cx.tenure(&Key::of(plane).namespace) != Tenure::Leaving
}

async fn reconcile(cx: &Context, streams: &Streams, key: Key) -> Result<Next, Error> {
    let plane = cx.control_planes.get(&key);
    let home = plane.as_ref().filter(|plane| is_wanted(cx, plane)).and_then(|plane| OwnNamespace::of(cx, plane));
    let (Some(plane), Some(home)) = (&plane, home) else {
        streams.forget(&key);
        report::write(cx, &key, None).await?;
        return Ok(Next::OnChange);
    };
    let state = streams.state(&key);
    let version = state.borrow().ledger_version;
    let stream = Ledger::of(plane, home.read().await?).stream;
    let since = stream.as_ref().and_then(|stream| stream.since());
    let is_down = is_down(cx, plane);
    let Some(stream) = stream.filter(|it| !is_down && !streams.has_ended(&key, &it.name)) else {
        // A member without a target is no failure of the service.
        let has_no_target = plane.condition(BACKED_UP).is_some_and(|it| it.reason == Reason::NoTarget);
        let is_behind = !is_down && !has_no_target && home.data_version().await?.is_some();
        state.send_modify(|it| it.behind = is_behind.then(|| it.behind.unwrap_or_else(Timestamp::now)));
        let saved = state.borrow().saved;
        report::write(cx, &key, Some(Standing::Stopped { since, saved, is_down })).await?;
        return Ok(Next::OnChange);
    };
    let shipper = Shipper::new(&home, plane, &stream, &state);
    let end = tokio::select! {
        end = shipper.run() => end,
        () = report::follow(&home, plane, (&stream, version), &state, &shipper, || streams.backups.push(key.clone())) => End::Stopped,
    };
    let is_drained = matches!(end, End::Stopped) && shipper.lag().is_none();
    state.send_modify(|it| (it.uploaded, it.saved) = (0, is_drained.then(Timestamp::now).or(it.saved)));
    if let End::Gap(why) = end {
        tracing::info!(object = %key, why, "the stream of changes starts again from a full backup");
        streams.end(&key, &stream.name);
    }
    Ok(Next::After(Duration::ZERO))
}
