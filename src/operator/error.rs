//! Why a pass of the operator stops short.

use crate::api::reason::Reason;
use crate::contract::Problem;
use crate::telemetry::chain;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Only a person can put this right.
    #[error("{}", .0.message)]
    Blocked(Problem),
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error(transparent)]
    Etcd(#[from] crate::etcd::Error),
    #[error(transparent)]
    Pki(#[from] crate::pki::Error),
    #[error(transparent)]
    Process(#[from] crate::process::Error),
    #[error("cannot use the state directory")]
    State(#[from] std::io::Error),
    #[error("the ConfigMap assignment is missing")]
    NoAssignment,
    #[error("no answer in time")]
    Timeout(#[from] tokio::time::error::Elapsed),
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Blocked(problem)
    }
}

impl Error {
    /// What to tell the control plane's owner. `None` for what a retry is likely to cure.
    pub fn problem(&self) -> Option<Problem> {
        match self {
            Self::Blocked(problem) => Some(problem.clone()),
            Self::Api(error) => Problem::of_request(error),
            Self::Etcd(_) | Self::NoAssignment | Self::Timeout(_) => None,
            Self::Pki(_) => Some(Problem::new(Reason::InvalidPKI, chain(self))),
            Self::Process(_) | Self::State(_) => Some(Problem::new(Reason::RuntimeFailed, chain(self))),
        }
    }
}
