//! Keeps each project's claim, its memory of that claim, and its RBAC objects right.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::Api;
use kube::api::{PartialObjectMeta, Patch, PatchParams};
use serde_json::json;
use tokio::time::timeout;

use super::Hub;
use super::claims::superseded;
use super::members::Link;
use super::rbac::bindings::{self, Access};
use crate::api::kinds::Kind;
use crate::api::names::CLAIM_OUTCOME;
use crate::api::project::LocalProject;
use crate::reconcile::{self, Next};
use crate::view::{Claim, Fleet, Key, Object, Outcome};

const WORKERS: usize = 8;
const RECONCILE_TIMEOUT: Duration = Duration::from_secs(30);
/// A create whose reply was lost may still land. Its claim stays until the member has been
/// ready for this long since, which is more than the time that a member is given for a write.
const CREATE_MAY_LAND: Duration = Duration::from_secs(40);
/// How long a claim outlives its project while the view still shows contents.
const CONTENTS_MAY_LAG: Duration = Duration::from_secs(1);
const LOOK_AGAIN: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub(super) enum UpkeepError {
    #[error("a request failed")]
    Request(#[from] kube::Error),
    #[error("no answer in time")]
    Timeout(#[from] tokio::time::error::Elapsed),
}

/// What the view says of one name.
struct Facts {
    claim: Option<Claim>,
    holder: Option<Arc<str>>,
    project: Option<Arc<Object>>,
    /// The projects of this name that remember something else than they should.
    misremembered: Vec<(Arc<str>, String, Outcome)>,
    /// The members and UIDs of the old copies of a recovered project.
    superseded: Vec<(Arc<str>, String)>,
}

impl Facts {
    fn of(fleet: &Fleet, name: &str) -> Self {
        let (claim, holder) = (fleet.claim(name).cloned(), fleet.holder(name).cloned());
        let project = fleet.store().get(Kind::Project, &Key::new("", name)).cloned();
        let settled = claim.as_ref().filter(|claim| claim.project_uid.is_some());
        let misremembered = fleet.contenders(name).iter().filter_map(|contender| {
            let outcome = match *settled?.member_uid == *contender.member_uid {
                true => Outcome::Won { member_uid: holder.as_ref()?.to_string() },
                false => Outcome::Lost { hub_uid: fleet.hub_uid().to_owned() },
            };
            let wrong = contender.outcome.as_ref() != Some(&outcome);
            wrong.then(|| (contender.member_uid.clone(), contender.project_uid.clone(), outcome))
        });
        let superseded = (fleet.contenders(name).iter())
            .filter(|contender| settled.is_some_and(|claim| claim.supersedes.contains(&contender.project_uid)))
            .map(|contender| (contender.member_uid.clone(), contender.project_uid.clone()));
        Self { misremembered: misremembered.collect(), superseded: superseded.collect(), claim, holder, project }
    }
}

impl Hub {
    pub(super) async fn keep_projects(&self) {
        let reconcile = |key: reconcile::Key| async move {
            let _name = self.locks.lock(&key.name).await;
            timeout(RECONCILE_TIMEOUT, self.reconcile(&key.name)).await?
        };
        let tell = |key: reconcile::Key| async move { timeout(RECONCILE_TIMEOUT, self.tell_members(&key.name)).await? };
        let (queue, outcomes) = (self.queue.open(), self.outcomes.open());
        self.rbac.queue_managed();
        tokio::join!(self.queue_changed_projects(), queue.run(WORKERS, reconcile), outcomes.run(WORKERS, tell));
    }

    async fn queue_changed_projects(&self) {
        let (mut logged, mut cursor) = (self.view.subscribe(Kind::Project), 0);
        loop {
            {
                let fleet = self.view.read();
                let push = |name: &str| self.queue.push(name);
                match fleet.store().events_after(Kind::Project, cursor) {
                    Ok(events) => events.for_each(|event| push(event.object.origin.name())),
                    // A term starts here too, because no event of an earlier one is kept.
                    Err(_) => {
                        fleet.claims().map(|(name, _)| name).chain(fleet.contested_names()).for_each(|it| push(it))
                    }
                }
                cursor = fleet.store().version();
            }
            let _ = logged.changed().await;
        }
    }

    /// The caller holds the name's lock.
    pub(super) async fn reconcile(&self, name: &str) -> Result<Next, UpkeepError> {
        let mut facts = Facts::of(&self.view.read(), name);
        let unrecorded = |claim: &Claim| !claim.terminating && (!claim.recorded || claim.project_uid.is_none());
        if let Some((project, holder)) = facts.project.as_ref().zip(facts.holder.as_ref())
            && facts.claim.as_ref().is_none_or(unrecorded)
        {
            // The view may be behind while the member is away, so nothing is claimed on its word.
            let Ok(member) = self.members.link(holder) else { return Ok(Next::After(LOOK_AGAIN)) };
            self.write_claim(name, facts.claim.as_ref(), &member, Some(&project.uid)).await?;
            facts = Facts::of(&self.view.read(), name);
        }
        if !facts.misremembered.is_empty() || !facts.superseded.is_empty() {
            self.outcomes.push(name);
        }
        if let Some((claim, project)) = facts.claim.as_ref().zip(facts.project.as_ref())
            && (claim.suspended || self.members.records_suspension(&claim.member_uid, &project.uid))
        {
            self.records.push(&claim.member_uid);
        }
        Ok(match (&facts.claim, &facts.project) {
            (Some(claim), Some(project)) => {
                bindings::sync(self, name, Some(Access::of(claim, project))).await?;
                Next::OnChange
            }
            (Some(claim), None) => self.tend_empty_claim(name, claim).await?,
            (None, _) => {
                bindings::sync(self, name, None).await?;
                Next::OnChange
            }
        })
    }

    /// These writes have workers of their own, so that a slow member holds up nobody's change of access.
    async fn tell_members(&self, name: &str) -> Result<Next, UpkeepError> {
        let (facts, mut next) = (Facts::of(&self.view.read(), name), Next::OnChange);
        for (member_uid, project_uid) in &facts.superseded {
            let Ok(member) = self.members.link(member_uid) else { continue };
            let pause = superseded::pause(member.client(), name, project_uid);
            member.broken.run_until_cancelled(pause).await.transpose()?;
        }
        for (member_uid, project_uid, outcome) in &facts.misremembered {
            let Ok(member) = self.members.link(member_uid) else {
                next = Next::After(LOOK_AGAIN);
                continue;
            };
            let patch = json!({"metadata": {"uid": project_uid, "annotations": {CLAIM_OUTCOME: outcome.to_string()}}});
            let options = PatchParams { field_manager: Some("airfield".to_owned()), ..PatchParams::default() };
            member
                .broken
                .run_until_cancelled(projects(&member).patch(name, &options, &Patch::Merge(patch)))
                .await
                .transpose()?;
        }
        Ok(next)
    }

    /// A claim whose project the view does not show is released only on its member's word.
    async fn tend_empty_claim(&self, name: &str, claim: &Claim) -> Result<Next, UpkeepError> {
        if claim.suspended {
            bindings::sync(self, name, Some(Access::withdrawn(claim))).await?;
        }
        if claim.terminating || !claim.recorded {
            return Ok(Next::OnChange);
        }
        let Ok(member) = self.members.link(&claim.member_uid) else { return Ok(Next::After(LOOK_AGAIN)) };
        let attempted = Duration::try_from(Timestamp::now().duration_since(claim.attempted)).unwrap_or_default();
        let quiet = attempted.min(member.since.elapsed());
        if claim.project_uid.is_none() && quiet < CREATE_MAY_LAND {
            return Ok(Next::After(CREATE_MAY_LAND - quiet));
        }
        let Some(found) = member.broken.run_until_cancelled(projects(&member).get_opt(name)).await.transpose()? else {
            return Ok(Next::After(LOOK_AGAIN));
        };
        if found.is_some_and(|project| claim.project_uid.is_none() || project.metadata.uid == claim.project_uid) {
            return Ok(Next::After(LOOK_AGAIN));
        }
        bindings::sync(self, name, Some(Access::withdrawn(claim))).await?;
        // Deletions still on their way would otherwise show under a qualified name.
        let emptied = self.view.until(|fleet| (!fleet.has_any(&claim.member_uid, name)).then_some(()));
        let _ = timeout(CONTENTS_MAY_LAG, emptied).await;
        self.release_claim(name, claim).await?;
        Ok(Next::OnChange)
    }
}

fn projects(member: &Link) -> Api<PartialObjectMeta<LocalProject>> {
    Api::all(member.client())
}
