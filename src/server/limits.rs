//! Bounds on the requests that are under way.

use std::num::NonZeroU16;

use serde::Deserialize;

use crate::fairness::{Limit, Shares};

/// How many requests of each class may be under way at once.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct LimitSettings {
    pub requests: Option<NonZeroU16>,
    pub writes: Option<NonZeroU16>,
    pub watches: Option<NonZeroU16>,
}

pub struct Limits {
    /// A request gives its permit up once its answer starts, so slow readers keep no one out.
    /// This also bounds how many wait for any other limit.
    pub requests: Limit,
    pub writes: Limit,
    /// Twice the writes, so that one user can send as many through a standby as to the holder.
    pub forwarded_writes: Limit,
    pub watches: Limit,
}

impl Limits {
    pub fn new(settings: &LimitSettings) -> Self {
        let permits = |set: Option<NonZeroU16>, default: usize| set.map_or(default, |set| set.get().into());
        let limit = |what, permits| Limit::new(what, permits, Shares::DEFAULT);
        let writes = permits(settings.writes, 256);
        Self {
            requests: limit("requests", permits(settings.requests, 2000)),
            writes: limit("writes", writes),
            forwarded_writes: limit("writes", 2 * writes),
            watches: limit("watches", permits(settings.watches, 10_000)),
        }
    }
}
