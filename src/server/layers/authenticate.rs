//! Finds out who is calling.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::middleware::Next;
use http::HeaderMap;
use http::header::ACCEPT_ENCODING;
use tokio::time::timeout;

use super::extensions::{AUDIT_ID, missing_layer};
use crate::api::error::ApiError;
use crate::server::authn::Peer;
use crate::server::call::Authenticated;
use crate::server::respond::{Request, Response};
use crate::server::state::ServerCell;
use crate::server::user::Via;

/// How long a request waits for a server that is still reading the hub.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn authenticate(
    State(cell): State<ServerCell>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let starting = |_| ApiError::Unavailable("the server is starting".to_owned());
    let server = match cell.get() {
        Some(server) => server.clone(),
        None => timeout(STARTUP_TIMEOUT, cell.wait()).await.map_err(starting)?.clone(),
    };
    let peer: Arc<Peer> = request.extensions_mut().remove().ok_or_else(missing_layer)?;
    let is_added_by_go = ends_with_accept_encoding(request.headers());
    let (user, via) = server.authenticator.authenticate(&peer, server.replicas.trust(), request.headers_mut()).await?;
    if via == Via::Hub && is_added_by_go {
        request.headers_mut().remove(ACCEPT_ENCODING);
    }
    request.extensions_mut().insert(Authenticated { server, user, via });
    Ok(next.run(request).await)
}

/// If the hub's client did not ask for gzip, the hub's Go transport does, and inflates the answer again. It writes
/// that header after the request's own, which are sorted and end with `X-Remote-*`. docs/performance.md has the
/// sources. A wrong guess costs only time: an answer may always be sent uncompressed.
fn ends_with_accept_encoding(headers: &HeaderMap) -> bool {
    headers.keys().filter(|name| **name != AUDIT_ID).last() == Some(&ACCEPT_ENCODING)
}
