//! Sends a TokenReview or a SubjectAccessReview to the hub.

use std::fmt::Debug;
use std::time::Duration;

use kube::Api;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use crate::api::error::ApiError;
use crate::telemetry::chain;

const REVIEW_TIMEOUT: Duration = Duration::from_secs(10);
/// Sends a review. The cause of a failure goes to the log, not to a caller who may be a stranger.
pub async fn ask_hub<R: Clone + Debug + Serialize + DeserializeOwned>(
    api: &Api<R>,
    question: &str,
    review: R,
) -> Result<R, ApiError> {
    let error = match timeout(REVIEW_TIMEOUT, api.create(&Default::default(), &review)).await {
        Ok(Ok(answered)) => return Ok(answered),
        Ok(Err(error)) => chain(&error),
        Err(elapsed) => chain(&elapsed),
    };
    tracing::warn!(error, "cannot ask the hub {question}");
    Err(ApiError::Unavailable(format!("cannot ask the hub {question}")))
}
