//! The exec credential plugin's parts: the caller's own login to a hub, client-go's protocol, and the cache.

pub mod cache;
pub mod exec;
mod find;
mod hand_over;

pub use find::{Login, hub_url};
