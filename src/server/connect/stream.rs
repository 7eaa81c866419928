//! What an open stream holds, and how it ends when its caller loses the right to it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::body::Body;
use bytes::Bytes;
use http_body::{Frame, SizeHint};
use tokio_util::sync::WaitForCancellationFutureOwned;

use crate::fairness::Permit;
use crate::server::authz::Revocation;

const REVOKED: &str = "the caller's access was revoked, or the hub did not confirm it in time";

/// Held until an answer has ended, which for a watch or an upgraded connection is long after it began.
pub struct Stream {
    pub revocation: Arc<Revocation>,
    pub _permits: [Permit; 2],
}

impl Stream {
    /// Runs `work` until it is done or access is revoked.
    pub async fn run<T>(self: Arc<Self>, work: impl Future<Output = T>) -> Option<T> {
        self.revocation.revoked.run_until_cancelled(work).await
    }

    /// A revocation ends the body with an error, so that nobody takes a part of it for the whole.
    pub fn body(self: &Arc<Self>, body: Body) -> Body {
        let revoked = Box::pin(self.revocation.revoked.clone().cancelled_owned());
        Body::new(RevocableBody { body, revoked, _stream: self.clone() })
    }
}

struct RevocableBody {
    body: Body,
    revoked: Pin<Box<WaitForCancellationFutureOwned>>,
    _stream: Arc<Stream>,
}

impl http_body::Body for RevocableBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        if self.revoked.as_mut().poll(cx).is_ready() {
            return Poll::Ready(Some(Err(axum::Error::new(REVOKED))));
        }
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
