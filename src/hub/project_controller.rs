//! Keeps each project's claim, the outcome that is noted on the project, and its RBAC objects right.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::Api;
use kube::api::PartialObjectMeta;
use tokio::time::timeout;

use super::bindings;
use super::claims::superseded;
use super::members::Link;
use super::moves;
use super::rbac::bindings::Access;
use super::state::{Hub, UpkeepError};
use crate::api::claim::Claim;
use crate::api::identity::first_uid;
use crate::api::kinds::Kind;
use crate::api::names::CLAIM_OUTCOME;
use crate::api::project::LocalProject;
use crate::reconcile::{self, MetadataPatch, Next};
use crate::view::{Fleet, Key, Object, Outcome};

const WORKERS: usize = 8;
const RECONCILE_TIMEOUT: Duration = Duration::from_secs(30);
/// A create whose reply was lost may still land. Its claim stays until the member has been
/// ready for this long since, which is more than the time that a member is given for a write.
const CREATE_GRACE_PERIOD: Duration = Duration::from_secs(40);
/// How long a claim outlives its project while the view still shows contents.
const CONTENTS_MAY_LAG: Duration = Duration::from_secs(1);
const RECHECK: Duration = Duration::from_secs(5);

/// What the view says of one name.
struct NameState {
    claim: Option<Claim>,
    holder: Option<Arc<str>>,
    project: Option<Arc<Object>>,
    /// The projects of this name whose outcome annotation is wrong.
    wrong_outcomes: Vec<(Arc<str>, String, Outcome)>,
    /// The members and stored UIDs of the old copies of a recovered project.
    superseded: Vec<(Arc<str>, String)>,
}

impl NameState {
    fn of(fleet: &Fleet, name: &str) -> Self {
        let (claim, holder) = (fleet.names().claim(name).cloned(), fleet.names().holder(name).cloned());
        let project = fleet.store().get(Kind::Project, &Key::new("", name)).cloned();
        let settled = claim.as_ref().filter(|claim| claim.project_uid.is_some());
        // The other copy of a move has not lost: a rebuilt hub may have to give it the name.
        let shown = fleet.names().contenders(name).iter().filter(|it| !fleet.names().is_hidden(name, &it.member_uid));
        let wrong_outcomes = shown.filter_map(|contender| {
            let outcome = match *settled?.member_uid == *contender.member_uid {
                true => Outcome::Won { member_uid: holder.as_ref()?.to_string() },
                false => Outcome::Lost { hub_uid: fleet.names().hub_uid().to_owned() },
            };
            let wrong = contender.outcome.as_ref() != Some(&outcome);
            wrong.then(|| (contender.member_uid.clone(), contender.stored_uid.clone(), outcome))
        });
        let superseded = (fleet.names().contenders(name).iter())
            .filter(|contender| settled.is_some_and(|claim| claim.supersedes.contains(&contender.project_uid)))
            .map(|contender| (contender.member_uid.clone(), contender.stored_uid.clone()));
        Self { wrong_outcomes: wrong_outcomes.collect(), superseded: superseded.collect(), claim, holder, project }
    }
}

impl Hub {
    pub(super) async fn reconcile_projects(&self) {
        let reconcile = |key: reconcile::Key| async move {
            let _name = self.locks.lock(&key.name).await;
            timeout(RECONCILE_TIMEOUT, self.reconcile(&key.name)).await?
        };
        let write =
            |key: reconcile::Key| async move { timeout(RECONCILE_TIMEOUT, self.write_outcomes(&key.name)).await? };
        let (queue, outcomes) = (self.queue.open("claims"), self.outcomes.open("claims"));
        self.rbac.queue_managed();
        tokio::join!(self.queue_changed_projects(), queue.run(WORKERS, reconcile), outcomes.run(WORKERS, write));
    }

    async fn queue_changed_projects(&self) {
        let (mut logged, mut cursor) = (self.view.subscribe(Kind::Project), 0);
        loop {
            {
                let fleet = self.view.read();
                let push = |name: &str| self.queue.push(name);
                match fleet.store().events_after(Kind::Project, cursor) {
                    Ok(events) => events.for_each(|event| push(event.object.origin.name())),
                    // The first round starts here too, because version 0 has always expired.
                    Err(_) => fleet
                        .names()
                        .claims()
                        .map(|(name, _)| name)
                        .chain(fleet.names().contested_names())
                        .for_each(|it| push(it)),
                }
                cursor = fleet.store().version();
            }
            let _ = logged.changed().await;
        }
    }

    /// The caller holds the name's lock.
    pub(super) async fn reconcile(&self, name: &str) -> Result<Next, UpkeepError> {
        let mut facts = NameState::of(&self.view.read(), name);
        let unrecorded = |claim: &Claim| !claim.terminating && (!claim.recorded || claim.project_uid.is_none());
        if let Some((project, holder)) = facts.project.as_ref().zip(facts.holder.as_ref())
            && facts.claim.as_ref().is_none_or(unrecorded)
        {
            // The view may be stale while the member is unreachable, so no claim is written until it is ready.
            let Ok(member) = self.members.link(holder) else { return Ok(Next::After(RECHECK)) };
            let version = facts.claim.as_ref().map(|claim| claim.namespace_version.clone());
            self.write_claim(name, version, &member, Some(&project.uid)).await?;
            facts = NameState::of(&self.view.read(), name);
        }
        if !facts.wrong_outcomes.is_empty() || !facts.superseded.is_empty() {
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
            (Some(claim), None) => self.reconcile_empty_claim(name, claim).await?,
            (None, _) => {
                bindings::sync(self, name, None).await?;
                Next::OnChange
            }
        })
    }

    /// These writes have workers of their own, so that a slow member holds up nobody's change of access.
    async fn write_outcomes(&self, name: &str) -> Result<Next, UpkeepError> {
        let (facts, mut next) = (NameState::of(&self.view.read(), name), Next::OnChange);
        for (member_uid, project_uid) in &facts.superseded {
            let Ok(member) = self.members.link(member_uid) else { continue };
            let pause = superseded::pause(member.client(), name, project_uid);
            member.broken.run_until_cancelled(pause).await.transpose()?;
        }
        for (member_uid, project_uid, outcome) in &facts.wrong_outcomes {
            let Ok(member) = self.members.link(member_uid) else {
                next = Next::After(RECHECK);
                continue;
            };
            let patch = MetadataPatch::for_uid(Some(project_uid.clone())).by("airfield");
            let patch = patch.annotation(CLAIM_OUTCOME, Some(&outcome.to_string()));
            member.broken.run_until_cancelled(patch.send(&projects(&member), name)).await.transpose()?;
        }
        Ok(next)
    }

    /// A claim whose project the view does not show is released only after its member has confirmed that the project is gone.
    async fn reconcile_empty_claim(&self, name: &str, claim: &Claim) -> Result<Next, UpkeepError> {
        if claim.suspended {
            bindings::sync(self, name, Some(Access::withdrawn(claim))).await?;
        }
        // A Namespace that asked for its project may hold its user's Secrets, so the create is tried again instead.
        if claim.terminating || !claim.recorded || (claim.requested && claim.project_uid.is_none()) {
            return Ok(Next::OnChange);
        }
        if moves::needs_claim(&self.view.read(), name, claim) {
            return Ok(Next::After(RECHECK));
        }
        let Ok(member) = self.members.link(&claim.member_uid) else { return Ok(Next::After(RECHECK)) };
        if let Some(rest) = time_left_for_create(claim, member.since.elapsed(), Timestamp::now()) {
            return Ok(Next::After(rest));
        }
        let Some(found) = member.broken.run_until_cancelled(projects(&member).get_opt(name)).await.transpose()? else {
            return Ok(Next::After(RECHECK));
        };
        if found.is_some_and(|project| claim.project_uid.is_none() || Some(first_uid(&project)) == claim.project_uid) {
            return Ok(Next::After(RECHECK));
        }
        bindings::sync(self, name, Some(Access::withdrawn(claim))).await?;
        // Deletions still on their way would otherwise show under a qualified name.
        let emptied =
            self.view.until(|fleet| (fleet.member(&claim.member_uid).under(name).next().is_none()).then_some(()));
        let _ = timeout(CONTENTS_MAY_LAG, emptied).await;
        self.release_claim(name, claim).await?;
        Ok(Next::OnChange)
    }
}

fn projects(member: &Link) -> Api<PartialObjectMeta<LocalProject>> {
    Api::all(member.client())
}

/// For how long a create whose reply was lost may still arrive on a member that has been `ready_for` this long.
fn time_left_for_create(claim: &Claim, ready_for: Duration, now: Timestamp) -> Option<Duration> {
    let attempted = Duration::try_from(now.duration_since(claim.attempted)).unwrap_or_default();
    let rest = CREATE_GRACE_PERIOD.saturating_sub(attempted.min(ready_for));
    (claim.project_uid.is_none() && !rest.is_zero()).then_some(rest)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::claim::HubName;
    use crate::view::Draft;

    /// Members `a` and `b` each have a project `shop`, with these outcomes.
    fn facts(claim: Claim, outcomes: [&str; 2]) -> NameState {
        let mut fleet = Fleet::new("hub".into(), Default::default());
        fleet.set_hub_name("shop", Some(HubName::Claimed(claim)));
        for (member, outcome) in ["a", "b"].into_iter().zip(outcomes) {
            let metadata =
                json!({"name": "shop", "uid": format!("on-{member}"), "annotations": {CLAIM_OUTCOME: outcome}});
            fleet.join(member, member);
            fleet.upsert(member, Draft::parse(Kind::Project, &json!({"metadata": metadata}).to_string()).unwrap());
        }
        NameState::of(&fleet, "shop")
    }

    fn claim(project_uid: Option<&str>) -> Claim {
        Claim { member_uid: "a".into(), project_uid: project_uid.map(str::to_owned), ..Claim::default() }
    }

    #[test]
    fn outcomes_are_written_only_for_a_settled_claim_and_only_where_they_are_wrong() {
        let written = |claim, outcomes| -> Vec<_> {
            facts(claim, outcomes)
                .wrong_outcomes
                .iter()
                .map(|(member, _, outcome)| format!("{member} {outcome}"))
                .collect()
        };
        assert_eq!(written(claim(None), ["", ""]), [""; 0]);
        assert_eq!(written(claim(Some("on-a")), ["", "won:b"]), ["a won:a", "b lost:hub"]);
        assert_eq!(written(claim(Some("on-a")), ["won:a", "lost:hub"]), [""; 0]);
        assert_eq!(written(claim(Some("earlier")), ["", "lost:hub"]), [""; 0], "a later project has not won");
    }

    #[test]
    fn only_the_copy_that_was_recovered_is_superseded() {
        let recovered = Claim { supersedes: vec!["on-b".into()], ..claim(Some("on-a")) };
        assert_eq!(facts(recovered, ["", ""]).superseded, [("b".into(), "on-b".to_owned())]);
        assert_eq!(facts(claim(Some("on-a")), ["", ""]).superseded, []);
    }

    #[test]
    fn an_empty_claim_waits_from_the_later_of_its_create_and_its_members_return() {
        let left = |project_uid, ready_for, now| {
            let now = Timestamp::from_second(now).unwrap();
            time_left_for_create(&claim(project_uid), Duration::from_secs(ready_for), now).map(|it| it.as_secs())
        };
        assert_eq!([left(None, 99, 10), left(None, 10, 99), left(None, 40, 40)], [Some(30), Some(30), None]);
        assert_eq!(left(Some("deleted"), 0, 0), None);
    }
}
