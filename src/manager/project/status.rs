//! A project's status, as a function of what was seen.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;

use crate::api::conditions::{self, Condition, READY, RECONCILING, STALLED};
use crate::api::control_plane::{AVAILABLE, LocalControlPlane};
use crate::api::identity::first_uid;
use crate::api::member::INFO_MINOR_VERSIONS;
use crate::api::names::{MEMBER_INFO_VERSIONS, PROJECT_UID_LABEL};
use crate::api::own_control_plane::agrees;
use crate::api::project::{CONTROL_PLANE_READY, LocalProject, OWN_CONTROL_PLANE, ProjectStatus};
use crate::api::reason::Reason;
use crate::reconcile::is_deleting;

pub enum State {
    Active,
    Reserved,
    Foreign,
    ClaimedByAnother,
    LeftBehind,
    NamespaceTerminating,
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
            Self::Active => (Reason::Active, format!("namespace {name} is ready on the member")),
            Self::Reserved => (Reason::NamespaceTaken, format!("the name {name} is reserved on the member")),
            Self::Foreign => {
                (Reason::NamespaceTaken, format!("the member has a namespace {name} that Airfield did not make"))
            }
            Self::ClaimedByAnother => {
                (Reason::NamespaceTaken, format!("namespace {name} is claimed by another project"))
            }
            Self::LeftBehind => (
                Reason::NamespaceTaken,
                format!(
                    "namespace {name} on the member belongs to an earlier project; its administrator can delete it, \
                     or hand it over with the label {PROJECT_UID_LABEL}={}",
                    first_uid(project)
                ),
            ),
            Self::NamespaceTerminating => {
                (Reason::NamespaceTerminating, format!("namespace {name} is being deleted; a fresh one will follow"))
            }
            Self::Refused(why) => (Reason::NamespaceRefused, why.clone()),
            Self::Emptying(left) => (Reason::Deleting, format!("deleting the project's contents: {left} left")),
            Self::Blocked(plane) => (
                Reason::DeletionBlocked,
                format!("control plane {plane} has spec.deletionProtection; nothing is deleted"),
            ),
            Self::DeletionRefused(why) => (Reason::DeletionBlocked, why.clone()),
        };
        Condition::new(READY, matches!(self, Self::Active), reason, message)
    }
}

/// `planes` are those in the namespace of the project's name. They count only if it is the project's.
pub fn of(
    project: &LocalProject,
    state: &State,
    planes: &[Arc<LocalControlPlane>],
    member_info: Option<&ConfigMap>,
    now: Timestamp,
) -> ProjectStatus {
    let owned = matches!(state, State::Active | State::Emptying(_) | State::Blocked(_) | State::DeletionRefused(_));
    // A protected control plane outlives the deletion of its namespace, and still protects the project.
    let planes = if owned || matches!(state, State::NamespaceTerminating) { planes } else { &[] };
    let count =
        |holds: fn(&LocalControlPlane) -> bool| planes.iter().filter(|plane| holds(plane)).count().try_into().ok();
    let previous = project.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let offered = |key: &str| {
        let list = member_info.and_then(|info| info.data.as_ref()?.get(key));
        list.into_iter().flat_map(|list| list.split_terminator(',')).map(str::to_owned).collect()
    };
    ProjectStatus {
        offered_versions: offered(MEMBER_INFO_VERSIONS),
        offered_minor_versions: offered(INFO_MINOR_VERSIONS),
        observed_generation: project.metadata.generation,
        namespace: owned.then(|| project.name_any()),
        control_planes: count(|_| true),
        ready_control_planes: count(is_serving),
        protected_control_planes: count(is_protected),
        conditions: ([state.ready(project)].into_iter().chain(unfinished(project, state, planes, previous)))
            .map(|condition| condition.following(previous, project.metadata.generation, now))
            .collect(),
    }
}

/// Stalled or Reconciling. `Ready` speaks only of the namespace, and GitOps tools must wait for the control plane too.
fn unfinished(
    project: &LocalProject,
    state: &State,
    planes: &[Arc<LocalControlPlane>],
    previous: &[Condition],
) -> Option<Condition> {
    let named = match state {
        State::Active => project.spec.control_plane.as_ref()?,
        State::NamespaceTerminating | State::Emptying(_) => return None,
        _ => return Some(state.ready(project).implies(STALLED)),
    };
    let is_refusal =
        |it: &&Condition| it.reason == Reason::Refused && it.observed_generation == project.metadata.generation;
    let own =
        planes.iter().find(|it| it.name_any() == OWN_CONTROL_PLANE && !is_deleting(&***it) && agrees(named, &it.spec));
    let holds = |type_| {
        let is_current = |it: &&Condition| it.observed_generation == own.and_then(|plane| plane.metadata.generation);
        own.filter(|plane| plane.is_true(type_))?.condition(type_).filter(is_current)
    };
    let refused = conditions::find(previous, CONTROL_PLANE_READY).filter(is_refusal).filter(|_| own.is_none());
    // One that is stopped on purpose will not become Ready.
    let is_stopped = own.is_some_and(|plane| plane.spec.paused || plane.spec.replicas == 0);
    let waiting = || Condition::new(RECONCILING, true, Reason::Progressing, "Waiting for the project's control plane");
    refused
        .or(holds(STALLED))
        .map(|fault| fault.implies(STALLED))
        .or_else(|| (holds(READY).is_none() && !is_stopped).then(waiting))
}

/// `Ready` is false while an upgrade waits or runs, though clients are served.
fn is_serving(plane: &LocalControlPlane) -> bool {
    plane.is_true(AVAILABLE) || plane.is_true(READY)
}

pub fn is_protected(plane: &LocalControlPlane) -> bool {
    plane.spec.deletion_protection && !is_deleting(plane)
}
