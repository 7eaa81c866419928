//! Takes one step. A write to a member that is away is left out, and the step comes again.

use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::plan::{self, Obstacle, Step};
use crate::api::claim::{Claim, ClaimChange};
use crate::api::identity::{IDENTITY, Identity};
use crate::api::names::{PROJECT_DELETING_LABEL, PROJECT_LABEL, PROJECT_UID_LABEL};
use crate::api::project::LocalProject;
use crate::api::project_move::{MOVE, Move, PROJECT_LEAVING_LABEL, Side, Stage};
use crate::api::reason::Reason;
use crate::hub::secrets;
use crate::hub::state::Hub;

const FIELD_MANAGER: &str = "airfield";
/// What a manager on the hub puts on a project's namespace. It leaves a claim's Namespace alone when its copy goes.
const MANAGER_LABELS: [&str; 4] = [PROJECT_LABEL, PROJECT_UID_LABEL, PROJECT_LEAVING_LABEL, PROJECT_DELETING_LABEL];

pub async fn take(hub: &Hub, name: &str, claim: &Claim, step: Step) -> kube::Result<()> {
    tracing::debug!(project = name, ?step, "taking a step of a move");
    let project = Project { hub, name, claim };
    let assign = |to: &Side, uid: Option<&str>| ClaimChange::assign(&to.name, &to.uid, uid, Timestamp::now());
    let annotated = |value: Option<String>| json!({"metadata": {"annotations": {MOVE: value}}});
    match step {
        Step::Announce { other } => project.reclaim(ClaimChange::default().with_other_member(Some(&other))).await,
        Step::Invite(moving) => project.invite(&moving).await,
        Step::Cancel(moving, obstacle) => project.cancel(&moving, obstacle).await,
        Step::Flip(Move { from, to, .. }, _) => {
            tracing::info!(project = name, from = from.name, to = to.name, "giving the name to the destination");
            project.reclaim(assign(&to, claim.project_uid.as_deref()).with_other_member(Some(&from.uid))).await
        }
        Step::Clear(moving) => project.patch(&moving.from, &moving, annotated(Some(moving.at(Stage::Clearing)))).await,
        Step::Forget { other } => project.forget(&other).await,
        Step::Finish(moving) => project.patch(&moving.to, &moving, annotated(None)).await,
        Step::Transfer { to, project_uid } => {
            tracing::warn!(project = name, to = to.name, "giving the name of a replaced copy to its successor");
            let former = claim.supersedes.iter().chain(&claim.project_uid).filter(|uid| **uid != project_uid);
            let (former, change) = (Vec::from_iter(former.cloned()), assign(&to, Some(&project_uid)));
            let change = if former.is_empty() { change } else { change.superseding(&former) };
            project.reclaim(change.with_other_member(None)).await
        }
    }
}

fn resource() -> ApiResource {
    ApiResource::erase::<LocalProject>(&())
}

struct Project<'a> {
    hub: &'a Hub,
    name: &'a str,
    claim: &'a Claim,
}

impl Project<'_> {
    /// Untyped, so that fields which this build does not know travel too.
    fn api(&self, member_uid: &str) -> Option<Api<DynamicObject>> {
        Some(Api::all_with(self.hub.members.link(member_uid).ok()?.client(), &resource()))
    }

    /// One side's copy as its member has it now, if it is still part of this move.
    async fn read(&self, side: &Side, moving: &Move) -> kube::Result<Option<(DynamicObject, Stage)>> {
        let Some(api) = self.api(&side.uid) else { return Ok(None) };
        Ok(api.get_opt(self.name).await?.and_then(|copy| {
            let stage = Move::of(copy.annotations()).filter(|its| its.id == moving.id)?.stage;
            Some((copy, stage))
        }))
    }

    async fn reclaim(&self, change: ClaimChange) -> kube::Result<()> {
        self.hub.change_claim(self.name, self.claim, change, &[]).await
    }

    async fn patch(&self, side: &Side, moving: &Move, mut patch: Value) -> kube::Result<()> {
        let (Some(api), Some((copy, _))) = (self.api(&side.uid), self.read(side, moving).await?) else { return Ok(()) };
        patch["metadata"]["resourceVersion"] = copy.resource_version().into();
        let options = PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
        api.patch(self.name, &options, &Patch::Merge(patch)).await.map(drop)
    }

    async fn invite(&self, moving: &Move) -> kube::Result<()> {
        let Some(api) = self.api(&moving.to.uid) else { return Ok(()) };
        let Some((source, Stage::Leaving)) = self.read(&moving.from, moving).await? else { return Ok(()) };
        let mut copy = DynamicObject::new(self.name, &resource()).data(json!({"spec": source.data["spec"]}));
        // A cancel may have come meanwhile, and may still lose to the switch.
        json_patch::merge(&mut copy.data, &json!({"spec": {"member": moving.to.name}}));
        let annotations = [(IDENTITY, Identity::of(&source).text()), (MOVE, moving.at(Stage::Arriving))];
        copy.annotations_mut().extend(annotations.map(|(key, value)| (key.to_owned(), value)));
        let options = PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PostParams::default() };
        match api.create(&options, &copy).await {
            Err(kube::Error::Api(status)) if [400, 403, 422].contains(&status.code) => {
                tracing::warn!(project = self.name, member = moving.to.name, "cannot move: {}", status.message);
                self.cancel(moving, Obstacle::Refused).await
            }
            created => created.map(drop),
        }
    }

    async fn cancel(&self, moving: &Move, obstacle: Obstacle) -> kube::Result<()> {
        let Some((_, Stage::Leaving)) = self.read(&moving.from, moving).await? else { return Ok(()) };
        self.patch(&moving.from, moving, json!({"spec": {"member": moving.from.name}})).await?;
        let shown = plan::project_on(&self.hub.view.read(), &moving.from.uid, self.name).cloned();
        if let Some(project) = shown {
            let message = format!("The move is cancelled, because member {} {obstacle}", moving.to.name);
            self.hub.events.warning_about_any(&secrets::reference(&project), Reason::MoveCancelled, &message).await;
        }
        Ok(())
    }

    async fn forget(&self, other: &str) -> kube::Result<()> {
        let (is_member, is_the_hub, is_known) = {
            let fleet = self.hub.view.read();
            let is_known = plan::project_on(&fleet, other, self.name).is_some();
            (fleet.has_member(other), fleet.names().hub_uid() == other, is_known)
        };
        if is_member && !is_known {
            // The view may not have a project that was made a moment ago.
            let Some(api) = self.api(other) else { return Ok(()) };
            if api.get_opt(self.name).await?.is_some() {
                return Ok(());
            }
        }
        let labels: &[&str] = if is_the_hub && is_member && !is_known { &MANAGER_LABELS } else { &[] };
        self.hub.change_claim(self.name, self.claim, ClaimChange::default().with_other_member(None), labels).await
    }
}
