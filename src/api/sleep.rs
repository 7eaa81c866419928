//! What a control plane's spec and status say of sleeping.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::interval;

/// Condition of a control plane with `spec.sleep`.
pub const SLEEPING: &str = "Sleeping";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sleep {
    /// For how long it must have had no client, such as 30m or 1d; at least 10s.
    #[schemars(length(max = 20), extend("x-kubernetes-validations" = interval::rules()))]
    pub after: String,
}

impl Sleep {
    pub fn idle_time(&self) -> Option<Duration> {
        interval::parse(&self.after)
    }
}
