//! Why work on a backup fails, and how the status says it.

use std::time::Duration;

use crate::api::conditions::Condition;
use crate::api::reason::Reason;
use crate::contract::Problem;
use crate::telemetry::chain;
use crate::{backup, manager};

/// The wait after a failure that the status reports.
pub const RETRY: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.message)]
    Refused(Problem),
    #[error(transparent)]
    Backup(#[from] backup::Error),
    #[error(transparent)]
    Member(#[from] kube::Error),
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Refused(problem)
    }
}

impl Error {
    pub fn refused(reason: Reason, message: impl Into<String>) -> Self {
        Self::Refused(Problem::new(reason, message))
    }

    /// The false condition that reports it. Trouble with the member is only retried.
    pub fn condition(self, type_: &str) -> kube::Result<Condition> {
        let reason = match self {
            Self::Member(error) => return Err(error),
            Self::Refused(ref problem) => problem.reason.clone(),
            Self::Backup(backup::Error::Damaged { .. } | backup::Error::Unreadable(_)) => Reason::BackupDamaged,
            Self::Backup(backup::Error::Etcd(_)) => Reason::DatastoreFailed,
            Self::Backup(_) => Reason::TargetFailed,
        };
        Ok(Condition::new(type_, false, reason, chain(&self)))
    }
}

impl From<crate::etcd::Error> for Error {
    fn from(error: crate::etcd::Error) -> Self {
        Self::Backup(error.into())
    }
}

impl From<manager::error::Error> for Error {
    fn from(error: manager::error::Error) -> Self {
        match error {
            manager::error::Error::Api(error) => Self::Member(error),
            manager::error::Error::Blocked(problem) => Self::Refused(problem),
            other => Self::refused(Reason::RuntimeFailed, chain(&other)),
        }
    }
}
