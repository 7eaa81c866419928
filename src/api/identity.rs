//! What an object was first. A member gives each object that it stores a new UID and creation time, so one that has
//! moved carries its first ones along.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde::{Deserialize, Serialize};

/// Annotation, as JSON. The hub and deploy/member/moves.yaml keep tenants from writing it.
pub const IDENTITY: &str = "airfield.dev/identity";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub uid: String,
    pub created: Timestamp,
    /// For a project, the number of the decision in the backup target that made this copy the owner.
    #[serde(default)]
    pub term: u64,
}

impl Identity {
    pub fn of(object: &impl Resource) -> Self {
        Self::carried(object.annotations()).unwrap_or_else(|| Self {
            uid: object.uid().unwrap_or_default(),
            created: object.creation_timestamp().map(|time| time.0).unwrap_or_default(),
            term: 0,
        })
    }

    pub fn carried(annotations: &BTreeMap<String, String>) -> Option<Self> {
        serde_json::from_str(annotations.get(IDENTITY)?).ok()
    }

    pub fn text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

/// The UID by which the hub and the backups know `object`.
pub fn first_uid(object: &impl Resource) -> String {
    Identity::of(object).uid
}
