//! One replica holds the Lease, numbers the events and writes. The others follow its log, and serve reads from it.

mod election;
mod follow;
mod forward;
mod frames;
mod in_sync;
mod link;
mod send;
mod standbys;
mod state;
mod timeline;

pub use self::forward::{HOLDER_TIMEOUT, Routed};
pub use self::frames::PATH as LOG_PATH;
pub use self::state::{Need, Replicas, Serving, stopped_serving};
