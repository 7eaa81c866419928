//! Why work on a backup fails, and how the status says it.

use std::time::Duration;

use crate::api::conditions::Condition;
use crate::api::reason::Reason;
use crate::backup;
use crate::contract::Problem;
use crate::manager::error::Error as ManagerError;
use crate::telemetry::chain;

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

    /// The false condition that reports it. An error of the member is only retried.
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

impl From<ManagerError> for Error {
    fn from(error: ManagerError) -> Self {
        match error {
            ManagerError::Api(error) => Self::Member(error),
            ManagerError::Blocked(problem) => Self::Refused(problem),
            other => Self::refused(Reason::RuntimeFailed, chain(&other)),
        }
    }
}
