//! The manager's instruction to run etcd and nothing else, whatever `spec.replicas` says.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::config_map::StoredInConfigMap;
use super::problem::Problem;

/// It holds for as long as it exists. The operator answers in [`Record::maintenance`](super::Record::maintenance).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Maintenance {
    pub since: Timestamp,
    /// What the condition Ready says meanwhile.
    pub why: Problem,
}

impl StoredInConfigMap for Maintenance {
    const NAME: &str = "maintenance";
    const FORMAT: u32 = 1;
}
