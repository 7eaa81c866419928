//! Turns discovered clusters into members: one for each cluster, however many sources lead to it.

pub(super) mod cordons;
mod describe;
mod failure;
mod feed;
mod identity;
mod link;
mod manager;
mod metrics;
mod record;
mod registry;
pub(super) mod roster;
mod session;
mod source;
mod supervise;
mod unfound;
mod versions;
mod warm;
mod write_limit;

pub use self::failure::Failure;
pub use self::link::{Home, Link};
pub use self::record::Record;
pub use self::registry::Members;
pub use self::source::{Cordons, Source};
pub use self::versions::Offered;
