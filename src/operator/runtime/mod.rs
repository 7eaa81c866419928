//! A runtime turns workloads into running instances, and reports them.

mod interface;
pub mod pods;
pub mod processes;

pub(crate) use interface::{EtcdState, Runtime};
