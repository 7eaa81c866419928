//! Passes a request to the replica that holds the Lease, as the same caller.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use futures::{FutureExt, StreamExt};
use http::request::Parts;
use http::{HeaderName, StatusCode};
use hyper::upgrade::OnUpgrade;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};

use super::link::Failure;
use super::state::{Holder, Need, Replicas, Serving};
use crate::api::error::ApiError;
use crate::api::kinds::Subresource;
use crate::server::body::read_body;
use crate::server::metrics::FORWARDED;
use crate::server::request::{Target, Verb};
use crate::server::respond::{self, Request, Response};
use crate::server::upgrade::splice;
use crate::server::user::User;
use crate::telemetry::chain;

/// Longer than it takes to replace a holder that crashed.
pub const HOLDER_TIMEOUT: Duration = Duration::from_secs(20);
const CLOSING_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(50);
/// How long a standby waits for a version that its client has seen on another replica.
const CATCH_UP: Duration = Duration::from_millis(200);
/// How long a replica that lost the Lease gets to finish an answer. One that is frozen never does.
const FORMER_HOLDER_GRACE: Duration = Duration::from_millis(1500);
/// Counts the replicas that a request has passed. Two that each take the other for the holder must not loop.
const HOPS: HeaderName = HeaderName::from_static("x-airfield-hops");
const MAX_HOPS: u16 = 2;

pub enum Routed {
    Here(Request, Serving),
    Elsewhere(Response),
}

/// A body that can be sent again. A stream for a control plane can until some of it has been read.
enum Payload {
    Whole(Bytes),
    Stream(Arc<Mutex<Option<Body>>>),
}

impl Payload {
    fn body(&self) -> Option<Body> {
        match self {
            Self::Whole(bytes) => Some(bytes.clone().into()),
            Self::Stream(unread) if unread.lock().is_none() => None,
            Self::Stream(unread) => {
                let unread = unread.clone();
                let taken = futures::stream::once(async move { unread.lock().take().unwrap_or_default() });
                Some(Body::from_stream(taken.flat_map(Body::into_data_stream)))
            }
        }
    }
}

/// How an answer that is still running ends when the holder is replaced.
#[derive(Clone, Copy, PartialEq)]
enum End {
    /// When the former holder ends it.
    Own,
    /// As if it had timed out.
    Clean,
    /// With an error, so that nobody takes a part of a log or a list for the whole.
    Broken,
}

/// Why the holder's answer is missing.
enum Missing {
    NotSent,
    Unanswered,
}

impl Replicas {
    /// Decides who answers. While no replica can, the request waits.
    pub async fn route(&self, request: Request, user: &User, target: &Target, need: Need) -> Result<Routed, ApiError> {
        match self.serving(need) {
            Some(serving) => Ok(Routed::Here(request, serving)),
            None => Box::pin(self.forward(request, user, target, need)).await,
        }
    }

    /// Asks the holder once, in the name of `user`.
    pub async fn ask_holder<T: DeserializeOwned>(&self, user: &User, path: &str) -> Option<T> {
        let request = http::Request::get(path).body(Body::empty()).ok()?;
        let response = self.links.send(&self.other_holder()?.address, user, request).await.ok()?;
        let answer = Some(response).filter(|response| response.status() == StatusCode::OK)?;
        serde_json::from_slice(&read_body(answer.into_body()).await.ok()?).ok()
    }

    async fn forward(&self, request: Request, user: &User, target: &Target, need: Need) -> Result<Routed, ApiError> {
        if let Need::Version(version) = need
            && self.is_in_sync()
        {
            let caught_up = self.hub.view.until(|fleet| (fleet.store().version() >= version).then_some(()));
            let _ = timeout(CATCH_UP, caught_up).await;
        }
        let (mut head, body) = request.into_parts();
        let streams = target.subresource == Some(Subresource::Proxy) && !http_body::Body::is_end_stream(&body);
        let payload = match streams {
            true => Payload::Stream(Arc::new(Mutex::new(Some(body)))),
            false if target.verb.reads() => {
                head.headers.remove(http::header::CONTENT_LENGTH);
                Payload::Whole(Bytes::new())
            }
            false => Payload::Whole(read_body(body).await?),
        };
        let end = match target.verb {
            _ if target.connects() => End::Broken,
            Verb::Watch => End::Clean,
            _ => End::Own,
        };
        // A GET that upgrades its connection runs a command, as for `kubectl exec`.
        let idempotent = target.verb.reads() && !head.headers.contains_key(http::header::UPGRADE);
        let hops: u16 = respond::header(&head.headers, HOPS).parse().unwrap_or(0);
        let unavailable = |why: &str| ApiError::Unavailable(why.to_owned());
        let lost = || unavailable("the serving replica went away; the request may or may not have been applied");
        let (started, mut terms, mut holders) = (Instant::now(), self.term.subscribe(), self.elector.subscribe());
        while started.elapsed() < if self.closing.is_cancelled() { CLOSING_TIMEOUT } else { HOLDER_TIMEOUT } {
            if let Some(serving) = self.serving(need) {
                return Ok(Routed::Here(Request::from_parts(head, payload.body().ok_or_else(lost)?), serving));
            }
            if let Some(holder) = self.other_holder().filter(|_| hops < MAX_HOPS) {
                let mut head = head.clone();
                head.headers.insert(HOPS, (hops + 1).into());
                match self.send(&holder, user, head, payload.body().ok_or_else(lost)?, end).await {
                    Ok(response) => {
                        FORWARDED.inc();
                        return Ok(Routed::Elsewhere(response));
                    }
                    Err(Missing::Unanswered) if !idempotent => return Err(lost()),
                    Err(_) => {}
                }
            }
            let _ =
                timeout(RETRY, futures::future::select(Box::pin(terms.changed()), Box::pin(holders.changed()))).await;
        }
        Err(unavailable("no replica of the server holds its Lease"))
    }

    async fn send(
        &self,
        holder: &Holder,
        user: &User,
        mut head: Parts,
        body: Body,
        end: End,
    ) -> Result<Response, Missing> {
        let (upgrade, replaced) = (head.extensions.remove::<OnUpgrade>(), self.replaced(holder));
        let mut replaced = Box::pin(replaced.then(|()| sleep(FORMER_HOLDER_GRACE)));
        let mut response = tokio::select! {
            answer = self.links.send(&holder.address, user, Request::from_parts(head, body)) => answer.map_err(|error| {
                tracing::debug!(address = holder.address, error = chain(&error), "cannot reach the holder");
                if matches!(error, Failure::Unanswered(_)) { Missing::Unanswered } else { Missing::NotSent }
            })?,
            () = &mut replaced => return Err(Missing::Unanswered),
        };
        if let Some(upgrade) = upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
            tokio::spawn(splice(upgrade, hyper::upgrade::on(&mut response)));
        }
        let (head, body) = response.into_parts();
        if end == End::Own || head.headers.contains_key(http::header::CONTENT_LENGTH) || head.status != StatusCode::OK {
            return Ok(Response::from_parts(head, body));
        }
        let closing = self.closing.clone();
        let cut = async move {
            let closed = async { (closing.cancelled().await, sleep(CLOSING_TIMEOUT).await) };
            futures::future::select(replaced, Box::pin(closed)).await;
        };
        let mut chunks = body.into_data_stream().take_until(Box::pin(cut));
        let chunks = futures::stream::poll_fn(move |context| {
            let was_cut = || Err(axum::Error::new("the serving replica was replaced"));
            let next = std::task::ready!(chunks.poll_next_unpin(context));
            next.or_else(|| (end == End::Broken && chunks.take_result().is_some()).then(was_cut)).into()
        });
        Ok(Response::from_parts(head, Body::from_stream(chunks)))
    }
}
