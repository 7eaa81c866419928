//! Why a member cannot be used.

use crate::api::member::CRDS_MISSING;
use crate::telemetry::chain;

/// Keeps what a member says from swelling the Member object and every warning.
const MAX_MESSAGE: usize = 512;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Trouble {
    pub reason: String,
    pub message: String,
}

const UNREACHABLE: &str = "Unreachable";
const FORBIDDEN: &str = "Forbidden";
const TOO_MANY_OBJECTS: &str = "TooManyObjects";

impl Trouble {
    pub fn new(reason: &str, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE));
        Self { reason: reason.to_owned(), message }
    }

    pub fn unreachable(message: impl Into<String>) -> Self {
        Self::new(UNREACHABLE, message)
    }

    pub fn caused_by(error: &dyn std::error::Error) -> Self {
        Self::unreachable(chain(error))
    }

    pub fn too_many(what: &str, limit: usize) -> Self {
        Self::new(TOO_MANY_OBJECTS, format!("it holds more than {limit} {what}"))
    }

    /// The member refused to `action`, which reads like "list projects".
    pub fn refused(code: u16, action: &str) -> Self {
        match code {
            401 => Self::new("Unauthorized", "it does not accept the credentials"),
            403 => Self::new(FORBIDDEN, format!("the credentials may not {action}")),
            404 => Self::new(CRDS_MISSING, format!("cannot {action}: Airfield's CRDs are not installed")),
            _ => Self::unreachable(format!("cannot {action}: it answered with status {code}")),
        }
    }

    /// Whether it concerns one kind, so that the others can still be followed.
    pub fn spares_other_kinds(&self) -> bool {
        [FORBIDDEN, CRDS_MISSING, TOO_MANY_OBJECTS].contains(&self.reason.as_str())
    }

    pub fn is_forbidden(&self) -> bool {
        self.reason == FORBIDDEN
    }

    pub fn is_missing_crd(&self) -> bool {
        self.reason == CRDS_MISSING
    }
}
