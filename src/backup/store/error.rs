//! How a store fails, and its limits.

use std::time::Duration;

/// Far above a part. A manifest grows with the project's bootstrap configs.
pub(super) const MAX_FILE: usize = 256 << 20;
/// For one file or listing, so that a target that hangs is reported.
pub(super) const REQUEST_LIMIT: Duration = Duration::from_secs(120);
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use the backup volume")]
    Volume(#[from] std::io::Error),
    #[error("cannot reach the backup bucket")]
    Unreachable(#[source] reqwest::Error),
    #[error("the backup bucket answered {status} {code}")]
    Refused { status: u16, code: String },
    #[error("the backup bucket's listing cannot be read")]
    BadListing,
    #[error("a file in the backup target is larger than 256 MiB")]
    TooLarge,
    #[error("the backup volume did not answer within {} s", REQUEST_LIMIT.as_secs())]
    TimedOut,
}
