//! One replica holds the Lease and serves the resources. The others keep warm views and forward to it.

mod election;
mod forward;
mod last_known;
mod link;
mod progress;
mod timeline;

pub use self::election::{Replicas, Routed, Serving};
pub use self::last_known::{PATH as LAST_KNOWN_PATH, respond as last_known};
