//! The limits on a request's body.

use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http_body_util::BodyExt;

use crate::api::error::ApiError;

pub const MAX_BYTES: usize = 3 << 20;
/// Up to here an oversized body is read and dropped, so that its sender gets the 413 and not a reset.
const MAX_DRAINED_BYTES: usize = 32 << 20;
const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// A body that fails when it is too large or too slow. Nothing is read until it is polled, which is after authorization.
pub fn limited(body: Body) -> Body {
    Body::from_stream(futures::stream::once(read_within_limits(body)))
}

/// Reads a body that is [`limited`].
pub async fn read_body(body: Body) -> Result<Bytes, ApiError> {
    body.collect().await.map(|all| all.to_bytes()).map_err(|error| {
        let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
        causes.find_map(|cause| cause.downcast_ref().cloned()).unwrap_or_else(|| ApiError::Internal(error.to_string()))
    })
}

async fn read_within_limits(mut body: Body) -> Result<Bytes, ApiError> {
    let (mut kept, mut length) = (Vec::new(), 0);
    let read = async {
        while length <= MAX_DRAINED_BYTES
            && let Some(frame) = body.frame().await
        {
            let data = frame?.into_data().unwrap_or_default();
            length += data.len();
            if length <= MAX_BYTES {
                kept.extend_from_slice(&data);
            }
        }
        Ok::<_, axum::Error>(())
    };
    match tokio::time::timeout(READ_TIMEOUT, read).await {
        _ if length > MAX_BYTES => Err(ApiError::TooLarge(format!("limit is {MAX_BYTES}"))),
        Ok(Ok(())) => Ok(kept.into()),
        Ok(Err(error)) => Err(ApiError::BadRequest(format!("cannot read the request's body: {error}"))),
        Err(_) => Err(ApiError::Timeout("the request's body did not arrive in time".to_owned())),
    }
}
