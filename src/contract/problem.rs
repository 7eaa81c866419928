//! What manager and operator both write in a control plane's conditions.

use serde::{Deserialize, Serialize};

use crate::api::conditions::{Condition, ConditionStatus};
use crate::api::control_plane::PAUSED;
use crate::api::fleet_terms::in_fleet_terms;
use crate::api::reason::Reason;

/// Why a control plane is not what its spec says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
}

impl Problem {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    /// `None` for an error that a retry is likely to cure.
    pub fn of_request(error: &kube::Error) -> Option<Self> {
        let kube::Error::Api(status) = error else { return None };
        matches!(status.code, 400 | 403 | 422).then(|| Self::new(Reason::Refused, in_fleet_terms(&status.message)))
    }

    /// Whether nothing may be served from the datastore.
    pub fn stops_serving(&self) -> bool {
        matches!(self.reason, Reason::DataLost | Reason::PrefixInUse)
    }

    pub fn condition(&self, type_: &str, status: impl Into<ConditionStatus>) -> Condition {
        Condition::new(type_, status, self.reason.clone(), &self.message)
    }
}

pub fn paused(paused: bool) -> Condition {
    match paused {
        true => Condition::new(PAUSED, true, Reason::Paused, "spec.paused is set: nothing is started or changed"),
        false => Condition::new(PAUSED, false, Reason::NotPaused, "spec.paused is not set"),
    }
}
