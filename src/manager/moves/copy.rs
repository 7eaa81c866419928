//! This member's copy of a project that is moving.

use std::sync::Arc;

use jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::api::conditions::{self, Condition};
use crate::api::control_plane::LocalControlPlane;
use crate::api::identity::Identity;
use crate::api::project::{LocalProject, ProjectStatus};
use crate::api::project_move::{MOVE, MOVING, Move, Stage};
use crate::api::reason::Reason;
use crate::backup::{Archive, Decision};
use crate::manager::Context;
use crate::manager::backup::{Error, OwnNamespace, archive};
use crate::reconcile::{Key, apply_status, is_outdated, outdated};
use crate::telemetry::chain;

pub const FIELD_MANAGER: &str = "airfield-move";

pub fn params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() }
}

pub struct Copy<'a> {
    pub cx: &'a Context,
    pub project: &'a LocalProject,
    pub moving: Move,
    archive: OnceCell<Archive>,
}

impl<'a> Copy<'a> {
    pub fn new(cx: &'a Context, project: &'a LocalProject, moving: Move) -> Self {
        Self { cx, project, moving, archive: OnceCell::new() }
    }

    /// Another target, or a volume that is not mounted, would show no decision where one has been made.
    pub async fn archive(&self) -> Result<&Archive, Error> {
        let open = async || {
            let (archive, is_open) =
                (archive(self.cx).await?, matches!(self.moving.stage, Stage::Leaving | Stage::Arriving));
            if is_open && !archive.had_fingerprint(&self.moving.target).await? {
                let message = "The member no longer has the backup target and key that the move began with";
                return Err(Error::refused(Reason::TargetFailed, message));
            }
            Ok(archive)
        };
        self.archive.get_or_try_init(open).await
    }

    pub fn name(&self) -> String {
        self.project.name_any()
    }

    /// The control planes that have a namespace.
    pub fn homes(&self) -> Vec<(Arc<LocalControlPlane>, OwnNamespace<'a>)> {
        let planes = self.cx.control_planes.in_namespace(&self.name()).into_iter();
        planes.filter_map(|plane| OwnNamespace::of(self.cx, &plane).map(|home| (plane, home))).collect()
    }

    /// The decision that ends this move, with its number.
    pub async fn decision(&self) -> Result<Option<(u64, Decision)>, Error> {
        let (name, identity) = (self.name(), Identity::of(self.project));
        let (term, found) = self.archive().await?.decision(&name, &identity, |it| it.ends(&self.moving.id)).await?;
        Ok(found.map(|decision| (term, decision)))
    }

    /// Returns the decision that holds, which may be the other side's.
    pub async fn propose(&self, proposal: Decision) -> Result<(u64, Decision), Error> {
        let (name, identity) = (self.name(), Identity::of(self.project));
        Ok(self.archive().await?.decide(&name, &identity, |it| it.ends(&self.moving.id), proposal).await?)
    }

    pub fn cancellation(&self, why: impl Into<String>) -> Decision {
        Decision::Cancelled { move_id: self.moving.id.clone(), why: why.into() }
    }

    pub fn is_switch(&self, decision: &Decision) -> bool {
        matches!(decision, Decision::Switched { move_id, .. } if *move_id == self.moving.id)
    }

    /// Fails if the cache, by which a step was chosen, is behind the member in this move.
    pub async fn current(&self) -> kube::Result<LocalProject> {
        let now = Api::<LocalProject>::all(self.cx.client.clone()).get(&self.name()).await?;
        if now.uid() != self.project.uid() || Move::of(now.annotations()).as_ref() != Some(&self.moving) {
            return Err(outdated("the move has gone on"));
        }
        Ok(now)
    }

    /// Moves to `stage`, or with `None` forgets the move, in one write with the merge patch `more`.
    pub async fn enter(&self, stage: Option<Stage>, mut more: Value) -> kube::Result<()> {
        more["metadata"]["resourceVersion"] = self.current().await?.resource_version().into();
        more["metadata"]["annotations"][MOVE] = stage.map(|stage| self.moving.at(stage)).into();
        Api::<LocalProject>::all(self.cx.client.clone()).patch(&self.name(), &params(), &Patch::Merge(more)).await?;
        tracing::info!(project = self.name(), id = self.moving.id, ?stage, "the move has gone on");
        Ok(())
    }

    pub async fn report(&self, reason: Reason, message: impl Into<String>) -> kube::Result<()> {
        report(self.cx, self.project, Condition::new(MOVING, true, reason, message)).await
    }

    pub async fn report_trouble(&self, error: &Error) {
        if matches!(error, Error::Member(error) if is_outdated(error)) {
            return;
        }
        let latest = self.cx.projects.get(&Key::of(self.project));
        let before = latest.as_ref().and_then(|it| conditions::find(&it.status.as_ref()?.conditions, MOVING).cloned());
        let (message, is_going) =
            (format!("It is held up: {}", chain(error)), |it: &Condition| it.status == true.into());
        if before.as_ref().is_none_or(|before| before.message != message) {
            tracing::warn!(project = self.name(), error = chain(error), "a step of a move failed");
        }
        // If this fails too, the next attempt reports it.
        let _ = self.report(before.filter(is_going).map_or(Reason::Copying, |it| it.reason), message).await;
    }
}

/// Also records an Event when the reason changes.
pub async fn report(cx: &Context, project: &LocalProject, moving: Condition) -> kube::Result<()> {
    let Some(project) = cx.projects.get(&Key::of(project)).filter(|now| now.uid() == project.uid()) else {
        return Ok(());
    };
    let before = project.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let conditions = vec![moving.clone().following(before, project.metadata.generation, Timestamp::now())];
    let status = ProjectStatus { conditions, ..ProjectStatus::default() };
    if apply_status(&Api::all(cx.client.clone()), &*project, FIELD_MANAGER, &status).await?
        && conditions::find(before, MOVING).is_none_or(|then| then.reason != moving.reason)
    {
        cx.events.normal(&*project, moving.reason, &moving.message).await;
    }
    Ok(())
}
