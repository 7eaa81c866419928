//! Why a member cannot be used.

use crate::api::reason::Reason;
use crate::telemetry::chain;

/// Keeps what a member says from swelling the Member object and every warning.
const MAX_MESSAGE: usize = 512;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub reason: Reason,
    pub message: String,
}

impl Failure {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE));
        Self { reason, message }
    }

    pub fn unreachable(message: impl Into<String>) -> Self {
        Self::new(Reason::Unreachable, message)
    }

    pub fn caused_by(error: &dyn std::error::Error) -> Self {
        Self::unreachable(chain(error))
    }

    pub fn too_many(what: &str, limit: usize) -> Self {
        Self::new(Reason::TooManyObjects, format!("it holds more than {limit} {what}"))
    }

    /// The member refused to `action`, which reads like "list projects".
    pub fn refused(code: u16, action: &str) -> Self {
        match code {
            401 => Self::new(Reason::Unauthorized, "it does not accept the credentials"),
            403 => Self::new(Reason::Forbidden, format!("the credentials may not {action}")),
            404 => Self::new(Reason::CRDsMissing, format!("cannot {action}: Airfield's CRDs are not installed")),
            _ => Self::unreachable(format!("cannot {action}: it answered with status {code}")),
        }
    }

    /// Whether it concerns one kind, so that the others can still be followed.
    pub fn spares_other_kinds(&self) -> bool {
        [Reason::Forbidden, Reason::CRDsMissing, Reason::TooManyObjects].contains(&self.reason)
    }

    /// A member without Airfield's CRDs still answers, and its foreign objects are current.
    pub fn makes_stale(&self, has_own_objects: bool) -> bool {
        !self.is_missing_crd() || has_own_objects
    }

    pub fn is_forbidden(&self) -> bool {
        self.reason == Reason::Forbidden
    }

    pub fn is_missing_crd(&self) -> bool {
        self.reason == Reason::CRDsMissing
    }
}
