//! Bounds a request's body and time, and how many requests are under way.

use std::time::Duration;

use axum::middleware::Next;
use http_body::Body;

use super::extensions::{caller, target};
use crate::api::error::ApiError;
use crate::api::kinds::Subresource;
use crate::server::respond::{Request, Response};
use crate::server::{body, flow};

/// A last resort: each step of a request has a shorter timeout with a more exact message.
const TIMEOUT: Duration = Duration::from_secs(180);

fn is_proxied(request: &Request) -> bool {
    target(request).is_ok_and(|target| target.subresource == Some(Subresource::Proxy))
}

/// A control plane applies its own limit to what is proxied.
pub fn limit_body(request: Request) -> Request {
    if request.body().is_end_stream() || is_proxied(&request) { request } else { request.map(body::limited) }
}

/// Bounds the time until an answer starts, so it never ends a watch or a log.
pub async fn timeout(request: Request, next: Next) -> Result<Response, ApiError> {
    if is_proxied(&request) {
        return Ok(next.run(request).await);
    }
    let late = |_| ApiError::Timeout("the request did not finish in time; a write may still be applied".to_owned());
    tokio::time::timeout(TIMEOUT, next.run(request)).await.map_err(late)
}

pub async fn limit(mut request: Request, next: Next) -> Result<Response, ApiError> {
    let (caller, target) = (caller(&request)?, target(&request)?);
    let (server, flow) = (&caller.server, flow::flow(&caller.server.hub, &caller.user, target));
    let _permit = server.limits.requests.try_acquire(&flow)?;
    // A standby holds the body of a write before anyone has authorized it.
    let holds_body = !target.verb.reads() && !is_proxied(&request) && !server.replicas.is_leading();
    let _forwarding = holds_body.then(|| server.limits.forwarded_writes.try_acquire(&flow)).transpose()?;
    request.extensions_mut().insert(flow);
    Ok(next.run(request).await)
}
