//! Accepts TLS connections and speaks HTTP/1.1 on them.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use http::header::CONNECTION;
use http::{HeaderValue, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

use super::authn::Peer;
use crate::fairness::{Flow, Limit, Party, Shares};

const MAX_CONNECTIONS: usize = 30_000;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the 90 seconds after which Go's clients drop an idle connection, so they never race it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// A client that reads nothing for this long is cut off, which frees what its answer holds.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// Bounds a request's headers, and what is queued for one slow reader.
const MAX_BUFFER: usize = 128 << 10;
/// The hub sends one header for each group of a user.
const MAX_HEADERS: usize = 1024;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

/// The two steps of a shutdown.
#[derive(Clone)]
pub struct Drain {
    /// From here on, each answer ends its connection. Clients then leave before `closing` can race their next request.
    pub begun: CancellationToken,
    /// No connection is accepted any more, and idle ones are closed.
    pub closing: CancellationToken,
}

pub async fn serve(socket: TcpListener, tls: Arc<rustls::ServerConfig>, router: Router, drain: Drain) {
    // Each watch is a connection, and the usual soft limit is 1024. Where this fails, that limit stays.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let (limit, connections) = (Limit::new("connections", MAX_CONNECTIONS, Shares::DEFAULT), TaskTracker::new());
    while let Some(accepted) = drain.closing.run_until_cancelled(socket.accept()).await {
        match accepted {
            Ok((stream, address)) => {
                let flow = Flow::from([Party::Address(address.ip())]);
                let Ok(permit) = limit.try_acquire(&flow) else {
                    tracing::debug!(%address, "too many connections");
                    continue;
                };
                let connection = serve_connection(
                    stream,
                    flow,
                    TlsAcceptor::from(tls.clone()),
                    router.clone(),
                    Drain { begun: drain.begun.child_token(), closing: drain.closing.child_token() },
                );
                connections.spawn(async move { (connection.await, permit).0 });
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(socket);
    connections.close();
    let _ = timeout(DRAIN_TIMEOUT, connections.wait()).await;
}

async fn serve_connection(stream: TcpStream, flow: Flow, tls: TlsAcceptor, router: Router, drain: Drain) {
    let Drain { begun, closing } = drain;
    if let Err(error) = tune(&stream) {
        tracing::debug!(%error, "cannot set socket options");
    }
    let Ok(Ok(stream)) = timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await else { return };
    let peer = Arc::new(Peer::new(stream.get_ref().1.peer_certificates().unwrap_or_default(), flow));
    let service = service_fn(move |mut request: http::Request<hyper::body::Incoming>| {
        let (router, begun, has_body) =
            (router.clone(), begun.clone(), !http_body::Body::is_end_stream(request.body()));
        request.extensions_mut().insert(peer.clone());
        // Boxed, so that an idle or watching connection does not hold room for the largest request.
        Box::pin(async move {
            let mut response = router.oneshot(request).await?;
            // An unread body can end the connection. Unless it is told, the hub reuses it for another user's request.
            let may_be_unread = has_body && response.status().as_u16() >= 400;
            if may_be_unread || (begun.is_cancelled() && response.status() != StatusCode::SWITCHING_PROTOCOLS) {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        })
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(MAX_BUFFER).max_headers(MAX_HEADERS);
    let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(stream), service).with_upgrades());
    if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

fn tune(stream: &TcpStream) -> std::io::Result<()> {
    let socket = SockRef::from(stream);
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(STALL_TIMEOUT))?;
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(STALL_TIMEOUT))?;
    Ok(())
}
