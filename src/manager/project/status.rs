//! A project's status, as a function of what was seen.

use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;

use crate::api::conditions::{self, Condition, READY};
use crate::api::control_plane::{AVAILABLE, LocalControlPlane};
use crate::api::names::PROJECT_UID_LABEL;
use crate::api::project::{LocalProject, NAMESPACE_TAKEN, ProjectStatus};
use crate::reconcile::is_deleting;

/// Reason of `Ready=False` while something keeps a project or a control plane from being deleted.
pub const DELETION_BLOCKED: &str = "DeletionBlocked";

pub enum State {
    Active,
    Reserved,
    Foreign,
    ClaimedByAnother,
    LeftBehind,
    NamespaceGoing,
    /// The member's admission refused the namespace, with this message.
    Refused(String),
    /// Being deleted; this many objects are left.
    Emptying(usize),
    /// Being deleted, but this control plane is protected.
    Blocked(String),
    /// Being deleted, but the member refuses a step, with this message.
    DeletionRefused(String),
}

impl State {
    pub fn ready(&self, project: &LocalProject) -> Condition {
        let name = project.name_any();
        let (reason, message) = match self {
            Self::Active => ("Active", format!("namespace {name} is ready on the member")),
            Self::Reserved => (NAMESPACE_TAKEN, format!("the name {name} is reserved on the member")),
            Self::Foreign => (NAMESPACE_TAKEN, format!("the member has a namespace {name} that Airfield did not make")),
            Self::ClaimedByAnother => (NAMESPACE_TAKEN, format!("namespace {name} is claimed by another project")),
            Self::LeftBehind => (
                NAMESPACE_TAKEN,
                format!(
                    "namespace {name} on the member belongs to an earlier project; its administrator can delete it, \
                     or hand it over with the label {PROJECT_UID_LABEL}={}",
                    project.uid().unwrap_or_default()
                ),
            ),
            Self::NamespaceGoing => {
                ("NamespaceTerminating", format!("namespace {name} is being deleted; a fresh one will follow"))
            }
            Self::Refused(why) => ("NamespaceRefused", why.clone()),
            Self::Emptying(left) => ("Deleting", format!("deleting the project's contents: {left} left")),
            Self::Blocked(plane) => {
                (DELETION_BLOCKED, format!("control plane {plane} has spec.deletionProtection; nothing is deleted"))
            }
            Self::DeletionRefused(why) => (DELETION_BLOCKED, why.clone()),
        };
        Condition::new(READY, matches!(self, Self::Active), reason, message)
    }
}

/// `planes` are those in the namespace of the project's name. They count only if it is the project's.
pub fn of(project: &LocalProject, state: &State, planes: &[Arc<LocalControlPlane>], now: Timestamp) -> ProjectStatus {
    let owned = matches!(state, State::Active | State::Emptying(_) | State::Blocked(_) | State::DeletionRefused(_));
    // A protected control plane outlives the deletion of its namespace, and still protects the project.
    let planes = if owned || matches!(state, State::NamespaceGoing) { planes } else { &[] };
    let count =
        |holds: fn(&LocalControlPlane) -> bool| planes.iter().filter(|plane| holds(plane)).count().try_into().ok();
    let previous = project.status.as_ref().map_or(&[][..], |status| &status.conditions);
    ProjectStatus {
        observed_generation: project.metadata.generation,
        namespace: owned.then(|| project.name_any()),
        control_planes: count(|_| true),
        ready_control_planes: count(is_serving),
        protected_control_planes: count(is_protected),
        conditions: vec![state.ready(project).following(previous, project.metadata.generation, now)],
    }
}

/// `Ready` is false while an upgrade waits or runs, though clients are served.
fn is_serving(plane: &LocalControlPlane) -> bool {
    let holds = |type_| plane.status.as_ref().is_some_and(|status| conditions::is_true(&status.conditions, type_));
    holds(AVAILABLE) || holds(READY)
}

pub fn is_protected(plane: &LocalControlPlane) -> bool {
    plane.spec.deletion_protection && !is_deleting(plane)
}
