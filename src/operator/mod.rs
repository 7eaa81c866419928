//! The operator: one process for each control plane, which provides its keys, datastore, endpoint and components.

pub mod assignment;
pub mod certificates;
mod chore;
mod components;
mod datastore;
mod defragment;
mod dial;
mod inside;
pub mod keys;
mod plan;
pub mod policy;
mod provide;
mod reconciler;
mod rejoin;
mod rollout;
pub mod runtime;
mod status;
mod store;
mod unobserved;

pub use provide::layout;
pub use reconciler::run;
pub use rejoin::rejoin;
pub use status::paused;
pub use store::put;

use crate::telemetry::chain;

/// Why a control plane is not what its spec says, in words for a condition.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Problem {
    pub reason: String,
    pub message: String,
}

impl Problem {
    pub fn new(reason: &str, message: impl Into<String>) -> Self {
        Self { reason: reason.to_owned(), message: message.into() }
    }

    pub fn is(&self, reason: Reason) -> bool {
        self.reason == reason.to_string()
    }

    /// Whether nothing may be served from the datastore.
    fn stops_serving(&self) -> bool {
        self.is(Reason::DataLost) || self.is(Reason::PrefixInUse)
    }
}

/// Reasons of a [`Problem`], which stores them as text because manager and operator may be different builds.
#[derive(Clone, Copy, Debug)]
pub enum Reason {
    ComponentFailed,
    DataLost,
    DatastoreUnavailable,
    OperatorUnavailable,
    PrefixInUse,
    Unreadable,
}

impl Reason {
    pub fn because(self, message: impl Into<String>) -> Problem {
        Problem::new(&self.to_string(), message)
    }
}

impl std::fmt::Display for Reason {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, out)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Only a person can put this right.
    #[error("{}", .0.message)]
    Blocked(Problem),
    #[error(transparent)]
    Api(#[from] kube::Error),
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
            Self::Api(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 422) => {
                Some(Problem::new("Refused", without_local_kinds(&status.message)))
            }
            Self::Api(_) | Self::NoAssignment | Self::Timeout(_) => None,
            Self::Pki(_) => Some(Problem::new("InvalidPKI", chain(self))),
            Self::Process(_) | Self::State(_) => Some(Problem::new("RuntimeFailed", chain(self))),
        }
    }
}

/// The path of this program, even if the file has been replaced since it started.
pub fn own_program() -> std::io::Result<std::path::PathBuf> {
    let path = std::env::current_exe()?;
    Ok(path.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map_or_else(|| path.clone(), Into::into))
}

/// A member's message, in the names that users of the hub know.
pub fn without_local_kinds(message: &str) -> String {
    message
        .replace("LocalControlPlane.core.", "ControlPlane.fleet.")
        .replace("localcontrolplanes.core.", "controlplanes.fleet.")
        .replace("LocalControlPlane", "ControlPlane")
        .replace("localcontrolplanes", "controlplanes")
}
