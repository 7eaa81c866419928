//! HTTP/2, on which one write can carry the events of many watchers.

use std::convert::Infallible;
use std::time::Duration;

use bytes::BytesMut;
use futures::FutureExt;
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::Service;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::respond::Response;

/// A client that needs more opens another connection.
const MAX_STREAMS: u32 = 1000;
const MAX_HEADER_BYTES: u32 = 128 << 10;
/// What is queued for one slow reader, and what one write carries at most.
const MAX_BUFFER: usize = 128 << 10;
const PING_EVERY: Duration = Duration::from_secs(60);

pub async fn serve<S>(stream: impl AsyncRead + AsyncWrite + Send + 'static, service: S, closing: CancellationToken)
where
    S: Service<http::Request<Incoming>, Response = Response, Error = Infallible, Future: Send + 'static>,
{
    let ((reader, writer), (frames, queued)) = (tokio::io::split(stream), tokio::io::duplex(MAX_BUFFER));
    let writing = AbortOnDropHandle::new(tokio::spawn(write_together(queued, writer)));
    let mut http = http2::Builder::new(TokioExecutor::new());
    http.timer(TokioTimer::new()).keep_alive_interval(PING_EVERY).max_concurrent_streams(MAX_STREAMS);
    http.max_header_list_size(MAX_HEADER_BYTES).max_send_buf_size(MAX_BUFFER);
    {
        let mut connection =
            std::pin::pin!(http.serve_connection(TokioIo::new(tokio::io::join(reader, frames)), service));
        if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
    let _ = writing.await;
}

/// h2 flushes after each frame, which would be a system call for each watcher.
async fn write_together(mut queued: DuplexStream, mut writer: impl AsyncWrite + Unpin) -> std::io::Result<()> {
    let mut buffer = BytesMut::new();
    while queued.read_buf(&mut buffer).await? > 0 {
        // The other tasks that are ready add their frames first.
        if buffer.len() < MAX_BUFFER / 4 {
            tokio::task::yield_now().await;
        }
        while buffer.len() < MAX_BUFFER && queued.read_buf(&mut buffer).now_or_never().transpose()? > Some(0) {}
        writer.write_all(&buffer).await?;
        writer.flush().await?;
        buffer.clear();
    }
    writer.shutdown().await
}
