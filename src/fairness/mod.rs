//! Limits and queues that no single user or project can use up.

mod backlog;
mod flow;
mod limit;

pub use self::backlog::Backlog;
pub use self::flow::{Flow, Party, Shares};
pub use self::limit::{Limit, Permit};
