//! Bounds on the requests that are under way.

use std::num::NonZeroU16;
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::settings::LimitSettings;
use crate::api::error::ApiError;

pub struct Limit {
    what: &'static str,
    places: Arc<Semaphore>,
}

impl Limit {
    pub fn new(what: &'static str, places: usize) -> Self {
        Self { what, places: Arc::new(Semaphore::new(places)) }
    }

    /// A place for as long as the permit lives, or 429.
    pub fn admit(&self) -> Result<OwnedSemaphorePermit, ApiError> {
        let full = |_| ApiError::TooManyRequests(format!("too many {} are under way", self.what));
        self.places.clone().try_acquire_owned().map_err(full)
    }
}

pub struct Limits {
    /// A request gives its place up once its answer starts, so slow readers keep no one out.
    pub requests: Limit,
    pub writes: Limit,
    pub watches: Limit,
}

impl Limits {
    pub fn new(settings: &LimitSettings) -> Self {
        let limit =
            |what, set: Option<NonZeroU16>, default| Limit::new(what, set.map_or(default, |set| set.get().into()));
        Self {
            requests: limit("requests", settings.requests, 2000),
            writes: limit("writes", settings.writes, 256),
            watches: limit("watches", settings.watches, 10_000),
        }
    }
}
