//! Why a reconcile of a control plane stops short.

use crate::api::reason::Reason;
use crate::contract::Problem;
use crate::telemetry::chain;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Only a person, or time, can put this right.
    #[error("{}", .0.message)]
    Blocked(Problem),
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error(transparent)]
    Process(#[from] crate::process::Error),
    #[error("cannot use the state directory")]
    State(#[from] std::io::Error),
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
            Self::Process(_) | Self::State(_) => Some(Problem::new(Reason::RuntimeFailed, chain(self))),
        }
    }
}
