//! Bounds on the requests that are under way.

use std::collections::HashMap;
use std::num::NonZeroU16;
use std::sync::Arc;

use parking_lot::Mutex;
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

/// A limit of which one user gets at most half, so that none can keep the others out.
pub struct SharedLimit {
    all: Limit,
    per_user: usize,
    held: Held,
}

/// Only users who hold a place are in it.
type Held = Arc<Mutex<HashMap<String, usize>>>;

pub struct Share {
    user: String,
    held: Held,
    _place: OwnedSemaphorePermit,
}

impl SharedLimit {
    fn new(all: Limit) -> Self {
        Self { per_user: all.places.available_permits().div_ceil(2), all, held: Held::default() }
    }

    pub fn admit(&self, user: &str) -> Result<Share, ApiError> {
        let (place, mut held) = (self.all.admit()?, self.held.lock());
        let count = held.entry(user.to_owned()).or_default();
        if *count >= self.per_user {
            return Err(ApiError::TooManyRequests(format!("too many {} of this user are under way", self.all.what)));
        }
        *count += 1;
        Ok(Share { user: user.to_owned(), held: self.held.clone(), _place: place })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut held = self.held.lock();
        match held.get_mut(&self.user) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(held.remove(&self.user)),
        }
    }
}

pub struct Limits {
    /// A request gives its place up once its answer starts, so slow readers keep no one out.
    pub requests: Limit,
    pub writes: Limit,
    /// Twice the writes, so that one user can send as many through a standby as to the holder.
    pub forwarded_writes: SharedLimit,
    pub watches: SharedLimit,
}

impl Limits {
    pub fn new(settings: &LimitSettings) -> Self {
        let places = |set: Option<NonZeroU16>, default: usize| set.map_or(default, |set| set.get().into());
        let writes = places(settings.writes, 256);
        Self {
            requests: Limit::new("requests", places(settings.requests, 2000)),
            writes: Limit::new("writes", writes),
            forwarded_writes: SharedLimit::new(Limit::new("writes", 2 * writes)),
            watches: SharedLimit::new(Limit::new("watches", places(settings.watches, 10_000))),
        }
    }
}
