//! The write that starts or cancels a move, and the freeze on all others meanwhile.

use serde::Deserialize;
use serde_json::Value;

use super::inbound::Form;
use super::preflight::{self, Proposal, Refusal};
use super::{Route, inbound};
use crate::api::control_plane::LocalControlPlane;
use crate::api::error::ApiError;
use crate::api::kinds::Kind;
use crate::api::names::{FLEET_GROUP, LAST_APPLIED, MEMBER_LABEL};
use crate::api::project_move::{ACCEPT_NEW_ADDRESS, MOVE, MOVE_VERB, Move, Side, Stage};
use crate::hub::admission::may;
use crate::hub::members::Link;
use crate::view::Object;

/// The member that `document` asks for, unless the project names that one already.
pub fn other_member(project: &Object, document: &Value) -> Option<String> {
    let asked = document["spec"]["member"].as_str().filter(|asked| !asked.is_empty())?;
    (project.value()["spec"]["member"].as_str().unwrap_or(project.member()) != asked).then(|| asked.to_owned())
}

/// Whether a merge patch asks for a move and nothing more, unlike one that stands for the project's create.
pub fn is_bare(project: &Object, patch: &Value) -> bool {
    patch["spec"].as_object().is_some_and(|spec| spec.len() == 1)
        && patch["metadata"]["annotations"][LAST_APPLIED].is_null()
        && other_member(project, patch).is_some()
}

/// The labels and the spec, apart from the member.
fn substance(mut project: Value) -> [Value; 2] {
    [(&["metadata", "labels"][..], MEMBER_LABEL), (&["spec"], "member")].map(|(path, member)| {
        let mut fields = inbound::section(&mut project, path).map(std::mem::take).unwrap_or_default();
        fields.remove(member);
        fields.into()
    })
}

impl Route<'_> {
    pub(super) fn check_not_frozen(&self) -> Result<(), ApiError> {
        let project = if self.kind.info().namespaced { self.namespace } else { self.name };
        if !self.hub.view.read().names().is_frozen(project) {
            return Ok(());
        }
        let why = format!("project {project} is moving to another member; try again when it has arrived");
        Err(ApiError::conflict(self.kind, self.name, why))
    }

    /// Judges a change of `spec.member`, and records in `document` the move that it starts.
    pub(super) async fn admit_move(
        &self,
        source: &Link,
        current: &Object,
        document: &mut Value,
        form: Form,
    ) -> Result<(), ApiError> {
        let Some(asked) = other_member(current, document) else { return self.check_not_frozen() };
        self.authorize_move().await?;
        let (before, mut after) = (current.value(), document.clone());
        if form != Form::Whole {
            after = before.clone();
            json_patch::merge(&mut after, document);
        }
        let annotations = Deserialize::deserialize(&before["metadata"]["annotations"]).unwrap_or_default();
        let (claim, begun) = (self.hub.view.read().names().claim(self.name).cloned(), Move::of(&annotations));
        let conflict = |why: &str| Err(ApiError::conflict(self.kind, self.name, why));
        match begun {
            // The switch may come first, and would then lose any other change.
            Some(begun) if begun.stage == Stage::Leaving && begun.from.name == asked => {
                return match substance(before) == substance(after) {
                    true => Ok(()),
                    false => conflict("a write that cancels a move may change nothing but spec.member"),
                };
            }
            Some(begun) => return conflict(&format!("its move to {} is not over", begun.to.name)),
            None if claim.as_ref().is_some_and(|claim| claim.other_member_uid.is_some()) => {
                return conflict("its last move is not over: the other member still has a copy");
            }
            // The member has had another name.
            None if asked == *source.name => return Ok(()),
            None => {}
        }
        let destination = self.destination(&asked).map_err(|refusal| self.cannot_move(&asked, &refusal))?;
        let accepts_new_address = document["metadata"]["annotations"][ACCEPT_NEW_ADDRESS] == "true";
        let (target, keeps_hosts) = self.preflight(source, &destination, &after, accepts_new_address).await?;
        self.check_namespace_is_free(&destination, claim.map(|claim| claim.namespace_uid)).await?;

        let side = |member: &Link| Side { name: member.name.to_string(), uid: member.uid.to_string() };
        let (id, from, to) = (uuid::Uuid::new_v4().to_string(), side(source), side(&destination));
        let begun = Move { id, from, to, target, keeps_hosts, stage: Stage::Leaving };
        let Some(annotations) = inbound::section(document, &["metadata", "annotations"]) else {
            return Err(ApiError::BadRequest("metadata.annotations must be a map".to_owned()));
        };
        annotations.insert(MOVE.to_owned(), begun.at(Stage::Leaving).into());
        match form {
            Form::Patch => annotations.insert(ACCEPT_NEW_ADDRESS.to_owned(), Value::Null),
            Form::Whole | Form::Applied => annotations.remove(ACCEPT_NEW_ADDRESS),
        };
        Ok(())
    }

    async fn authorize_move(&self) -> Result<(), ApiError> {
        let project = [FLEET_GROUP, Kind::Project.info().plural, "", self.name];
        if may(&self.hub.client, &self.caller.user, MOVE_VERB, project).await.map_err(ApiError::Unavailable)? {
            return Ok(());
        }
        let user = self.caller.name();
        let why = format!(
            "User {user:?} cannot {MOVE_VERB} resource \"projects\" in API group {FLEET_GROUP:?}, which a change of \
             spec.member needs"
        );
        Err(ApiError::forbidden(self.kind, self.name, why))
    }

    fn destination(&self, name: &str) -> Result<Link, Refusal> {
        let found = self.hub.members.all().into_iter().find(|source| source.cluster.name() == name);
        let source = found.ok_or(Refusal::UnknownMember)?;
        match source.failure().map_or_else(|| source.link().cloned(), Err) {
            Err(failure) => Err(Refusal::NotReady(failure.reason)),
            Ok(_) if source.is_cordoned() => Err(Refusal::Cordoned),
            Ok(link) => Ok(link),
        }
    }

    /// Returns the target's fingerprint, and whether Shared control planes keep their host names.
    async fn preflight(
        &self,
        source: &Link,
        destination: &Link,
        project: &Value,
        accepts_new_address: bool,
    ) -> Result<(String, bool), ApiError> {
        let (members, view) = (&self.hub.members, &self.hub.view);
        let (from, to) = tokio::join!(members.offered_now(source), members.offered_now(destination));
        let refuse = |refusal: Refusal| self.cannot_move(&destination.name, &refusal);
        let read = |plane: &Object| {
            serde_json::from_str::<LocalControlPlane>(&plane.json())
                .map_err(|_| refuse(Refusal::Unreadable(plane.key.name().to_owned())))
        };
        let planes = view.contents(Kind::ControlPlane, self.name);
        let planes = planes.iter().map(|plane| read(plane)).collect::<Result<Vec<_>, _>>()?;
        let fleet = view.read();
        let mut objects = fleet.member(&source.uid).under(self.name).filter(|object| object.kind != Kind::Backup);
        let deleting = objects.find(|object| object.is_deleting());
        let proposal = Proposal {
            from: &from,
            to: &to,
            name_is_taken: fleet.member(&destination.uid).under(self.name).next().is_some(),
            deleting: deleting.map(|object| format!("{} {}", object.kind.info().singular, object.key.name())),
            planes: &planes,
            own_version: project["spec"]["controlPlane"]["version"].as_str(),
            accepts_new_address,
        };
        drop(objects);
        drop(fleet);
        let keeps_hosts = preflight::check(&proposal).map_err(refuse)?;
        Ok((from.target.clone().unwrap_or_default(), keeps_hosts))
    }

    fn cannot_move(&self, to: &str, refusal: &Refusal) -> ApiError {
        ApiError::invalid(self.kind, self.name, "spec.member", format!("cannot move to {to}: {refusal}"))
    }
}
