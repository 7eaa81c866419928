//! A project's move to another member, as each of the two records it on its copy.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::identity::IDENTITY;

/// The RBAC verb on `projects` that changing `spec.member` needs.
pub const MOVE_VERB: &str = "move";
/// Condition of a project: how far its move is, or how the last one ended.
pub const MOVING: &str = "Moving";
/// Annotation (`"true"`) of a project: it may move even if control planes then get new addresses.
pub const ACCEPT_NEW_ADDRESS: &str = "airfield.dev/accept-new-address";
/// Annotation of a project: its [`Move`], as JSON.
pub const MOVE: &str = "airfield.dev/move";
/// Annotation of a copy that must never serve again: the [`Side`] that has the project now, as JSON.
pub const REPLACED_BY: &str = "airfield.dev/replaced-by";
/// The annotations that only Airfield writes. They are about one copy, so no backup holds them.
pub const PROTECTED: [&str; 3] = [IDENTITY, MOVE, REPLACED_BY];
/// Label (`"true"`) of a project's namespace while its objects are being copied and must not change.
pub const PROJECT_LEAVING_LABEL: &str = "airfield.dev/project-leaving";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    pub id: String,
    pub from: Side,
    pub to: Side,
    /// The fingerprint of the backup target that decides it.
    pub target: String,
    /// Whether Shared control planes keep their host names.
    pub keeps_hosts: bool,
    pub stage: Stage,
}

/// A member.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Side {
    pub name: String,
    pub uid: String,
}

/// What one copy is doing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    /// The source, until it knows the decision.
    Leaving,
    /// The source after the switch. It is stopped, and keeps its data.
    Left,
    /// The destination, until it knows the decision.
    Arriving,
    /// The destination after the switch.
    Arrived,
    /// The destination has served and been backed up.
    Settled,
    /// The copy that lost is being deleted.
    Clearing,
}

impl Move {
    pub fn of(annotations: &BTreeMap<String, String>) -> Option<Self> {
        serde_json::from_str(annotations.get(MOVE)?).ok()
    }

    /// The annotation of this move at `stage`.
    pub fn at(&self, stage: Stage) -> String {
        serde_json::to_string(&Self { stage, ..self.clone() }).unwrap_or_default()
    }
}

/// Whether this copy is deleted only because another member has the project.
pub fn is_clearing(annotations: &BTreeMap<String, String>) -> bool {
    Move::of(annotations).is_some_and(|it| it.stage == Stage::Clearing)
}

pub fn replaced_by(annotations: &BTreeMap<String, String>) -> Option<Side> {
    serde_json::from_str(annotations.get(REPLACED_BY)?).ok()
}

/// What a member may do with its copy of a project.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tenure {
    /// Everything.
    #[default]
    Owner,
    /// It serves, but its objects stay as they are.
    Leaving,
    /// It loads the data, and serves nothing.
    Arriving,
    /// Nothing runs, and nothing is written to the backup target.
    Former,
}

impl Tenure {
    pub fn of(annotations: &BTreeMap<String, String>) -> Self {
        match Move::of(annotations).map(|it| it.stage) {
            _ if annotations.contains_key(REPLACED_BY) => Self::Former,
            None | Some(Stage::Arrived | Stage::Settled) => Self::Owner,
            Some(Stage::Leaving) => Self::Leaving,
            Some(Stage::Arriving) => Self::Arriving,
            Some(Stage::Left | Stage::Clearing) => Self::Former,
        }
    }

    pub fn serves(self) -> bool {
        matches!(self, Self::Owner | Self::Leaving)
    }
}
