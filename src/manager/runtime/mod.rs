//! How control planes run on this member. No other part of the manager knows which runtime it has.

mod interface;
mod pods;
mod processes;

pub use interface::{OperatorProgram, Runtime};
pub use pods::Pods;
pub use processes::Processes;
