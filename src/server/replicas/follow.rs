//! The standby's side: it keeps its view equal to the holder's.

use std::convert::Infallible;
use std::time::Duration;

use http::StatusCode;
use http::header::{CONNECTION, UPGRADE};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tower::BoxError;

use super::frames::{self, FromHolder, FromStandby, PATH, PROTOCOL, Reader, Writer};
use super::standbys::GRANT;
use super::state::{Holder, Replicas};
use crate::reconcile::manifest::to_json;
use crate::server::user::User;
use crate::telemetry::chain;
use crate::view::Batch;

const PING_EVERY: Duration = Duration::from_millis(500);
/// Between two attempts to connect, and between the pings of a standby that has no grant.
const RETRY: Duration = Duration::from_millis(50);
/// A grant ends this much earlier here than on the holder, whose clock may run faster.
const CLOCK_MARGIN: Duration = Duration::from_millis(100);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(5);
/// A replica that cannot follow for this long is ready all the same, or a rolling update could never replace the holder.
const PATIENCE: Duration = Duration::from_secs(30);

impl Replicas {
    /// Follows whichever replica holds the Lease. It returns after `shutdown`, once it has told the holder.
    pub(super) async fn follow(&self, shutdown: &CancellationToken) {
        let (started, mut lease, mut last_error) = (Instant::now(), self.elector.subscribe(), String::new());
        while !shutdown.is_cancelled() {
            if let Some(holder) = self.other_holder() {
                let outcome = tokio::select! {
                    outcome = self.follow_holder(&holder, shutdown) => outcome,
                    () = self.replaced(&holder) => Ok(()),
                };
                if let Err(error) = outcome.map_err(|error| chain(&*error)) {
                    if error != last_error {
                        tracing::info!(holder = holder.identity, cause = error, "not following the holder");
                    }
                    last_error = error;
                    if started.elapsed() > PATIENCE {
                        self.become_ready();
                    }
                }
            }
            let _ = timeout(RETRY, lease.changed()).await;
        }
    }

    async fn follow_holder(&self, holder: &Holder, shutdown: &CancellationToken) -> Result<(), BoxError> {
        let Some(connected) = shutdown.run_until_cancelled(timeout(SILENCE_TIMEOUT, self.connect(holder))).await else {
            return Ok(());
        };
        let (mut reader, mut writer) = connected??;
        if let Some(Err(error)) = shutdown.run_until_cancelled(self.apply_log(&mut reader, &mut writer)).await {
            return Err(error);
        }
        *self.grant.lock() = None;
        Ok(timeout(GRANT, writer.send(FromStandby::Leave)).await??)
    }

    async fn connect(&self, holder: &Holder) -> Result<(Reader, Writer), BoxError> {
        let from = to_json(&self.hub.view.read().log().end()).to_string();
        let query = form_urlencoded::Serializer::new(String::new()).append_pair("from", &from).finish();
        let request = http::Request::get(format!("{PATH}?{query}")).header(CONNECTION, "Upgrade");
        let request = request.header(UPGRADE, PROTOCOL).body(Default::default())?;
        let response =
            self.links.send(&holder.address, &User { name: self.id.clone(), ..User::default() }, request).await?;
        match response.status() {
            StatusCode::SWITCHING_PROTOCOLS => Ok(frames::split(hyper::upgrade::on(response).await?)),
            status => Err(format!("it answered {status}").into()),
        }
    }

    async fn apply_log(&self, reader: &mut Reader, writer: &mut Writer) -> Result<Infallible, BoxError> {
        let (view, mut entries) = (&self.hub.view, Vec::new());
        let (mut is_snapshot, mut next_ping, mut pinged) = (false, None, Instant::now());
        loop {
            let frame = tokio::select! {
                biased;
                () = sleep_until(next_ping.unwrap_or(pinged)), if next_ping.is_some() => {
                    (next_ping, pinged) = (None, Instant::now());
                    let end = view.read().log().end();
                    writer.send(FromStandby::Ping(end)).await?;
                    continue;
                }
                frame = timeout(SILENCE_TIMEOUT, reader.next()) => frame??,
            };
            match frame {
                FromHolder::Start { snapshot } => (is_snapshot, next_ping) = (snapshot, (!snapshot).then_some(pinged)),
                FromHolder::Entry(entry) => entries.push(entry),
                FromHolder::Commit(position) => {
                    let batch = Batch { position, entries: std::mem::take(&mut entries) };
                    if std::mem::take(&mut is_snapshot) {
                        tracing::info!(entries = batch.entries.len(), "copied the holder's view");
                        view.restore(batch);
                        next_ping = Some(pinged);
                    } else {
                        view.write(|fleet| fleet.follow(batch));
                    }
                    writer.send(FromStandby::Applied(position)).await?;
                }
                FromHolder::Pong { granted: true } => {
                    *self.grant.lock() = Some(pinged + GRANT - CLOCK_MARGIN);
                    self.become_ready();
                    next_ping = Some(pinged + PING_EVERY);
                }
                FromHolder::Pong { granted: false } => next_ping = Some(pinged + RETRY),
            }
        }
    }
}
