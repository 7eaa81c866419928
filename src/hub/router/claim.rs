//! A new project's member is chosen, and its name claimed on the hub, before the project is sent.

use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt};
use serde_json::Value;
use tokio::time::timeout;

use super::mutation::Changes;
use super::verb::Verb;
use super::{Reply, Route, hub_failure, inbound};
use crate::api::claim::{Claim, HubName};
use crate::api::error::ApiError;
use crate::api::kinds::Kind;
use crate::api::names::{CLAIM_OUTCOME, CREATOR};
use crate::api::namespace_request::NamespaceRequest;
use crate::hub::admission::Review;
use crate::hub::members::Link;
use crate::hub::placement::{self, Arrival, Candidate, Constraints};
use crate::hub::resource_quotas::Hold;
use crate::hub::state::UpkeepError;
use crate::reconcile::is_outdated;
use crate::view::{Fleet, Key, Outcome};

/// How long a create waits for an earlier project's claim to go, and for the hub to take its own.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(25);
/// A manager that has just been installed may have to outwait its predecessor's Lease.
const MANAGER_TIMEOUT: Duration = Duration::from_secs(20);
const UPKEEP_TIMEOUT: Duration = Duration::from_secs(10);

/// What the hub has under a name that no project has.
#[derive(Default)]
struct Vacancy {
    /// The claim of a create that never finished.
    unfinished: Option<Claim>,
    request: Option<NamespaceRequest>,
}

impl Vacancy {
    /// The UID and version of the Namespace.
    fn namespace(&self) -> Option<(String, String)> {
        let claimed =
            self.unfinished.as_ref().map(|claim| (claim.namespace_uid.clone(), claim.namespace_version.clone()));
        claimed.or(self.request.as_ref().map(|request| (request.uid.clone(), request.version.clone())))
    }
}

impl Route<'_> {
    /// Also returns what webhooks changed for the sake of the project's own control plane.
    pub(super) async fn claim_and_send(
        &self,
        verb: &Verb,
        mut project: Value,
        review: Option<&Review<'_>>,
    ) -> Result<(Reply, Changes), ApiError> {
        *self.report.name.lock() = Some(self.name.to_owned());
        let _ = timeout(MANAGER_TIMEOUT, self.await_manager(&Constraints::of(&project))).await;
        let _name = self.hub.locks.lock(self.name).await;
        let _arrival = Arrival(&self.hub.arrivals, self.name);
        let slow =
            |_| ApiError::conflict(self.kind, self.name, "the hub has not freed or claimed the name yet; try again");
        let (member, changes, _hold) =
            timeout(CLAIM_TIMEOUT, self.claim(verb, &mut project, review)).await.map_err(slow)??;
        // From here on the claim stays, even on an error: the member may have made the project all the same.
        let reply = self.send_new(&member, verb, &project).await?;
        if !self.caller.dry_run && !matches!(timeout(UPKEEP_TIMEOUT, self.hub.reconcile(self.name)).await, Ok(Ok(_))) {
            self.report.warn("the project's access is not in place yet; it will be shortly".to_owned());
        }
        Ok((reply, changes))
    }

    async fn await_manager(&self, constraints: &Constraints) {
        let mut changed = self.hub.view.subscribe(Kind::Member);
        let is_awaited = || {
            let sources = self.hub.members.all();
            let candidates: Vec<_> = sources.iter().map(|source| Candidate::of(source, 0)).collect();
            placement::awaits_manager(constraints, &candidates)
        };
        while self.hub.find(self.kind, "", self.name).is_err() && is_awaited() {
            let _ = changed.changed().await;
        }
    }

    /// Chooses the member, has it check the project, and claims the name for it unless this is a dry run.
    async fn claim(
        &self,
        verb: &Verb,
        project: &mut Value,
        review: Option<&Review<'_>>,
    ) -> Result<(Link, Changes, Hold), ApiError> {
        let constraints = Constraints::of(project);
        loop {
            let (seen, vacancy) = (self.hub.namespaces.get(self.name), self.free_name().await?);
            let member = self.place(&constraints, &vacancy)?;
            let (mut placed, mut changes, mut hold) = (project.clone(), Changes::default(), None);
            self.record(&mut placed, &member);
            self.check_version_is_full(&member, &placed)?;
            if self.judges_own_plane() {
                (changes, hold) = Box::pin(self.admit_own_plane(&member, &Value::Null, &placed)).await?;
                changes.apply_to(&mut placed);
            }
            // A project that the member or the hub would refuse must not tie its name up.
            let result = self.preview(&member, verb, &placed, None).await?;
            if let Some(review) = review {
                self.validate(review, &result).await?;
            }
            let (uid, version) = vacancy.namespace().unzip();
            match self.check_namespace_is_free(&member, uid).await {
                // Where the hub is the member, that may be a Namespace that has just asked for this project.
                Err(_) if vacancy.request.is_none() && self.is_requested(self.name).await => continue,
                checked => checked?,
            }
            if !self.caller.dry_run {
                match self.hub.write_claim(self.name, version, &member, None).await {
                    Err(error) if is_outdated(&error) => {
                        self.catch_up(|_| self.hub.namespaces.get(self.name) != seen).await;
                        continue;
                    }
                    claimed => claimed.map_err(|error| hub_failure("claim the name", &error))?,
                }
            }
            *project = placed;
            return Ok((member, changes, hold));
        }
    }

    /// Waits out the claim of a deleted project.
    async fn free_name(&self) -> Result<Vacancy, ApiError> {
        let name = self.name;
        let taken = |why: &str| Err(ApiError::invalid(self.kind, name, "metadata.name", why));
        let exists = || Err(ApiError::AlreadyExists { kind: self.kind, name: name.to_owned() });
        loop {
            let (reserved, is_shown, on_hub) = {
                let fleet = self.hub.view.read();
                let is_shown = fleet.store().get(self.kind, &Key::new("", name)).is_some();
                (fleet.names().is_reserved(name), is_shown, fleet.names().hub_name(name).cloned())
            };
            let request = self.hub.open_request(name);
            let claim = match (on_hub, &request) {
                _ if reserved => return taken("the name is reserved"),
                _ if is_shown => return exists(),
                // The Namespace went, or got its project, since it was looked at.
                (_, None) if self.caller.is_server() => return exists(),
                (_, Some(_)) if !self.may_complete().await? => {
                    return taken("the hub already has a namespace of this name");
                }
                (Some(HubName::Claimed(claim)), _) if claim.recorded || claim.terminating => claim,
                (Some(HubName::Foreign), Some(asked))
                    if !self.caller.dry_run && self.claim_for_existing(asked).await? =>
                {
                    return exists();
                }
                (Some(HubName::Foreign), Some(_)) if self.caller.dry_run || self.reconcile_name().await? => {
                    return Ok(Vacancy { unfinished: None, request });
                }
                (Some(_), None) => return taken("the hub already has a namespace of this name"),
                // An earlier project's bindings must not reach this one, even for a moment.
                (None, None) if self.caller.dry_run || self.reconcile_name().await? => return Ok(Vacancy::default()),
                (on_hub, _) => {
                    self.catch_up(|fleet| fleet.names().hub_name(name) != on_hub.as_ref()).await;
                    continue;
                }
            };
            if !claim.terminating {
                let claimed = |why| ApiError::Unavailable(format!("the name {name:?} is claimed, and {why}"));
                self.hub.members.link(&claim.member_uid).map_err(claimed)?;
                if claim.project_uid.is_none() {
                    return Ok(Vacancy { unfinished: Some(claim), request });
                }
                self.reconcile_name().await?;
            }
            self.catch_up(|fleet| fleet.names().claim(name) != Some(&claim)).await;
        }
    }

    /// Removes what an earlier project left on the hub. `false` if the view was behind, and must be read again.
    async fn reconcile_name(&self) -> Result<bool, ApiError> {
        match self.hub.reconcile(self.name).await {
            Ok(_) => Ok(true),
            Err(UpkeepError::Request(error)) if is_outdated(&error) => Ok(false),
            Err(error) => Err(hub_failure("free the name", &error)),
        }
    }

    /// After an unfinished create only the same member may be tried, so that no second copy can arise.
    fn place(&self, constraints: &Constraints, vacancy: &Vacancy) -> Result<Link, ApiError> {
        let (mut sources, unfinished) = (self.hub.members.all(), vacancy.unfinished.as_ref());
        if let Some(request) = &vacancy.request {
            self.narrow(request, constraints, &mut sources)?;
        }
        sources.retain(|source| unfinished.is_none_or(|claim| source.uid.as_deref() == Some(&claim.member_uid)));
        let (mut arrivals, fleet) = (self.hub.arrivals.lock(), self.hub.view.read());
        arrivals.remove(self.name);
        let arriving = |uid: &str| {
            arrivals.iter().filter(|(name, to)| ***to == *uid && fleet.member(uid).under(name).next().is_none()).count()
        };
        let candidates: Vec<Candidate> = (sources.iter())
            .map(|source| Candidate::of(source, source.uid.as_ref().map_or(0, |uid| load(&fleet, uid) + arriving(uid))))
            .collect();
        let chosen = placement::place(self.name, constraints, &candidates).map_err(|error| match unfinished {
            Some(claim) => {
                let why = format!("an earlier create may still finish on {}; try again in a minute", claim.member);
                ApiError::conflict(self.kind, self.name, why)
            }
            None => error,
        })?;
        let member = sources[chosen].link().map_err(|failure| ApiError::Unavailable(failure.reason.to_string()))?;
        arrivals.extend((!self.caller.dry_run).then(|| (self.name.to_owned(), member.uid.clone())));
        Ok(member.clone())
    }

    /// Writes down the member, the won name and the creator, so that one request stores them with the project.
    fn record(&self, project: &mut Value, member: &Link) {
        if let Some(spec) = inbound::section(project, &["spec"]) {
            inbound::fill(spec, "member", &member.name);
        }
        if let Some(annotations) = inbound::section(project, &["metadata", "annotations"]) {
            let won = Outcome::Won { member_uid: member.uid.to_string() };
            annotations.insert(CLAIM_OUTCOME.to_owned(), won.to_string().into());
        }
        self.record_creator(project);
    }

    pub(super) fn record_creator(&self, project: &mut Value) {
        // An empty value declines the role.
        if let Some(annotations) = inbound::section(project, &["metadata", "annotations"])
            && annotations.get(CREATOR).is_none_or(|creator| creator != "")
            && !self.caller.is_server()
        {
            annotations.insert(CREATOR.to_owned(), self.caller.name().into());
        }
    }

    /// `own` is the UID of the name's Namespace on the hub, which may be the member too.
    pub(super) async fn check_namespace_is_free(&self, member: &Link, own: Option<String>) -> Result<(), ApiError> {
        let found = Api::<Namespace>::all(member.client()).get_opt(self.name).await;
        let found = found.map_err(|_| ApiError::Unavailable(format!("member {} cannot be read", member.name)))?;
        match found {
            Some(namespace) if namespace.uid() != own && !is_going_with_its_project(&namespace) => {
                let why = format!("member {} already has a namespace of this name", member.name);
                Err(ApiError::invalid(self.kind, self.name, "metadata.name", why))
            }
            _ => Ok(()),
        }
    }
}

fn is_going_with_its_project(namespace: &Namespace) -> bool {
    namespace.metadata.deletion_timestamp.is_some()
        && namespace.labels().contains_key(crate::api::names::PROJECT_UID_LABEL)
}

fn load(fleet: &Fleet, member_uid: &str) -> usize {
    fleet.member(member_uid).count(Kind::Project) + fleet.member(member_uid).count(Kind::ControlPlane)
}
