//! Replacing and patching.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::exchange::is_outdated;
use super::inbound::Form;
use super::mutation::Changes;
use super::verb::{APPLY, JSON_PATCH, MERGE_PATCH, PUT, Verb};
use super::{Reply, Route, finalizers, inbound, moves, own_plane, protected};
use crate::api::error::ApiError;
use crate::api::kinds::{Kind, Subresource};
use crate::api::names::BOOTSTRAP_FINALIZER;
use crate::api::namespace_request::is_placeholder;
use crate::hub::admission::{Operation, Review};
use crate::hub::json_patch::{patched, rewrite};
use crate::hub::members::Link;
use crate::view::Object;

/// How long a write that the server has pinned is tried again while others keep changing the object.
const RETRY_TIMEOUT: Duration = Duration::from_secs(20);

pub enum Edit {
    Replace(Value),
    Merge(Value),
    /// It speaks of the object as it is served, so it is applied here. The member gets the result.
    Json(json_patch::Patch),
    Apply(Value),
    /// The create of a project that has a placeholder, as a merge patch.
    Complete(Value),
}

impl Edit {
    fn form(&self) -> Form {
        match self {
            Self::Replace(_) | Self::Json(_) => Form::Whole,
            Self::Merge(_) | Self::Complete(_) => Form::Patch,
            Self::Apply(_) => Form::Applied,
        }
    }

    fn verb(&self) -> &'static Verb {
        match self {
            Self::Replace(_) => &PUT,
            Self::Json(_) => &JSON_PATCH,
            Self::Merge(_) | Self::Complete(_) => &MERGE_PATCH,
            Self::Apply(_) => &APPLY,
        }
    }
}

/// The object to change, and its member.
type Target<'a> = (&'a Object, &'a Link);

impl Route<'_> {
    pub(super) async fn update(&self, edit: &Edit) -> Result<Reply, ApiError> {
        let started = Instant::now();
        loop {
            let (current, member) = self.current()?;
            let (target, mut document) = ((&*current, &member), self.document(edit, &current)?);
            let review = self.review(Operation::Update, Some(&current), &Value::Null);
            let has_own_plane =
                || current.mentions(r#""controlPlane""#) || document["spec"]["controlPlane"].is_object();
            let judges_own_plane = self.judges_own_plane() && has_own_plane();
            let is_judged = review.is_some() || judges_own_plane;
            let may_move = self.is_about_project() && moves::other_member(&current, &document).is_some();
            if !may_move {
                self.check_not_frozen()?;
            }
            let mut pin = || inbound::pin(inbound::section(&mut document, &["metadata"]), &current);
            // Whether the version that the member gets is the server's choice, and not the client's.
            let may_retry = match edit {
                Edit::Json(_) => {
                    pin() || document["metadata"]["resourceVersion"].as_str() == Some(&current.version.to_string())
                }
                Edit::Complete(_) => pin(),
                // The member refuses it unless it names a version itself.
                Edit::Replace(_) if !self.is_scale() => false,
                _ => (is_judged || may_move) && pin(),
            };
            let outcome = if is_judged {
                Box::pin(self.send_judged(edit, target, document, review, judges_own_plane)).await
            } else {
                let (body, pinned) = self.body(edit, target, document).await?;
                self.change(target, edit.verb(), &body, pinned).await
            };
            if !(may_retry && self.was_overtaken(&outcome, &current, started)) {
                return outcome;
            }
        }
    }

    /// Whether a write that was pinned to `current` may pass on a later state, and there is time to try.
    pub(super) fn was_overtaken(&self, outcome: &Result<Reply, ApiError>, current: &Object, started: Instant) -> bool {
        // A refusal has waited for the view already, but the view may be further behind.
        let may_pass = |error: &ApiError| error.to_string().contains("modified") || self.has_moved_on(current);
        started.elapsed() < RETRY_TIMEOUT && outcome.as_ref().is_err_and(|error| is_outdated(error) && may_pass(error))
    }

    /// What the client asks for, in the fleet's terms.
    fn document(&self, edit: &Edit, current: &Object) -> Result<Value, ApiError> {
        let mut document = match edit {
            Edit::Json(patch) => patched(self.as_served(current), patch)?,
            Edit::Replace(it) | Edit::Merge(it) | Edit::Apply(it) | Edit::Complete(it) => it.clone(),
        };
        if self.is_about_project() {
            let project = current.value();
            own_plane::drop_forged_metadata(&mut document, &project);
            if is_placeholder(&project) && !(matches!(edit, Edit::Merge(_)) && moves::is_bare(current, &document)) {
                self.check_placement(current, &document)?;
                self.record_creator(&mut document);
            } else if matches!(edit, Edit::Complete(_)) {
                return Err(ApiError::AlreadyExists { kind: self.kind, name: self.name.to_owned() });
            }
        }
        Ok(document)
    }

    /// What the member is sent, and whether that names a version.
    async fn body(
        &self,
        edit: &Edit,
        (current, member): Target<'_>,
        mut document: Value,
    ) -> Result<(Value, bool), ApiError> {
        let form = edit.form();
        let pinned =
            self.prepare(&mut document, current, if matches!(edit, Edit::Json(_)) { Form::Patch } else { form })?;
        if form == Form::Whole && !self.is_scale() {
            inbound::restore_owners(&mut document, current);
        }
        if self.subresource.is_none() {
            protected::keep(&mut document, current, form, self.caller.option("fieldManager").unwrap_or_default());
        }
        if self.is_about_project() {
            Box::pin(self.admit_move(member, current, &mut document, form)).await?;
        }
        self.check_change(member, current, &mut document, form).await?;
        // With a UID the member never creates, which this caller may not be allowed to.
        if form == Form::Applied
            && let Some(metadata) = inbound::section(&mut document, &["metadata"])
        {
            inbound::fill(metadata, "uid", current.stored_uid());
        }
        Ok((if matches!(edit, Edit::Json(_)) { rewrite(&self.as_served(current), document) } else { document }, pinned))
    }

    async fn result(&self, edit: &Edit, target: Target<'_>, document: &Value) -> Result<Value, ApiError> {
        let (body, _) = self.body(edit, target, document.clone()).await?;
        self.preview(target.1, edit.verb(), &body, Some(target.0)).await
    }

    async fn send_judged(
        &self,
        edit: &Edit,
        target: Target<'_>,
        mut document: Value,
        review: Option<Review<'_>>,
        judges_own_plane: bool,
    ) -> Result<Reply, ApiError> {
        let (form, asked, mut added) = (edit.form(), document.clone(), Vec::new());
        // The dry run of `document`, while that is unchanged.
        let mut result = None;
        let mut amend = |document: &mut Value, changes: &Changes| {
            match form {
                Form::Patch => changes.append_to(document),
                _ => changes.apply_to(document),
            }
            if form == Form::Applied {
                if let Some(path) = changes.beyond(&asked, true).first() {
                    let why =
                        format!("a webhook removes {}, which an apply cannot do unless it names it", path.join("."));
                    return Err(ApiError::forbidden(self.kind, self.name, why));
                }
                added.extend(changes.beyond(&asked, false));
            }
            Ok(())
        };
        // The first dry run of an apply shows the client's own conflicts. A webhook's changes have none.
        let mut forcing = self.caller.clone();
        if form == Form::Applied {
            forcing.options.retain(|(name, _)| name != "force");
            forcing.options.push(("force".to_owned(), "true".to_owned()));
            result = Some(Box::pin(self.result(edit, target, &document)).await?);
        }
        let route = Route { caller: &forcing, ..self.clone() };
        if let Some(review) = review.as_ref().filter(|review| review.mutates()) {
            let mut object = result.clone().unwrap_or_else(|| document.clone());
            if form == Form::Patch {
                object = self.as_served(target.0);
                json_patch::merge(&mut object, &document);
            }
            let changes = self.mutate(review, object).await?;
            amend(&mut document, &changes)?;
            result = result.filter(|_| changes.is_empty());
        }
        let mut _hold = None;
        if judges_own_plane {
            let after = match result {
                Some(known) => known,
                None => Box::pin(route.result(edit, target, &document)).await?,
            };
            let changes;
            (changes, _hold) = Box::pin(self.admit_own_plane(target.1, &target.0.value(), &after)).await?;
            amend(&mut document, &changes)?;
            result = changes.is_empty().then_some(after);
        }
        if let Some(review) = review.as_ref().filter(|review| review.validates()) {
            let after = match result {
                Some(known) => known,
                None => Box::pin(route.result(edit, target, &document)).await?,
            };
            self.validate(review, &after).await?;
        }
        // A webhook may have dropped the version.
        let version = Value::from_iter([("resourceVersion", asked["metadata"]["resourceVersion"].clone())]);
        json_patch::merge(&mut document, &Value::from_iter([("metadata", version)]));
        let (body, pinned) = route.body(edit, target, document).await?;
        let reply = route.change(target, edit.verb(), &body, pinned).await?;
        Ok(self.disown(&added, reply).await)
    }

    fn has_moved_on(&self, from: &Object) -> bool {
        !self.hub.find(self.kind, self.namespace, self.name).is_ok_and(|now| now.version == from.version)
    }

    fn is_about_project(&self) -> bool {
        self.kind == Kind::Project && self.subresource.is_none()
    }

    pub(super) fn is_scale(&self) -> bool {
        self.subresource == Some(Subresource::Scale)
    }

    /// Translates a body about `current`, and returns whether it names a version.
    fn prepare(&self, document: &mut Value, current: &Object, form: Form) -> Result<bool, ApiError> {
        if !self.is_scale() {
            inbound::translate(self.kind, self.name, document)?;
        }
        if self.is_about_project() {
            let project = current.value();
            match form {
                Form::Whole => inbound::keep_recorded(document, &project, |_| true),
                Form::Applied => {
                    // Only what its manager would otherwise drop, or every applier would come to own these.
                    let owned = inbound::applied_by(&project, self.caller.option("fieldManager").unwrap_or_default());
                    inbound::keep_recorded(document, &project, |path| {
                        !path.iter().fold(owned, |set, field| &set[format!("f:{field}")]).is_null()
                    });
                }
                Form::Patch => inbound::spare_recorded(document, &project),
            }
        }
        inbound::translate_precondition(inbound::metadata(document), current)
    }

    /// Judges the object that `document` would leave, and keeps the manager's finalizers in it.
    async fn check_change(
        &self,
        member: &Link,
        current: &Object,
        document: &mut Value,
        form: Form,
    ) -> Result<(), ApiError> {
        let has_checks = inbound::version_pointer(self.kind).is_some() || current.mentions(BOOTSTRAP_FINALIZER);
        if !has_checks || self.subresource == Some(Subresource::Status) {
            return Ok(());
        }
        let before = current.value();
        let mut after = before.clone();
        match form {
            // A Scale leaves out a count of 0.
            Form::Whole if self.is_scale() => {
                after["spec"]["replicas"] = document["spec"]["replicas"].as_i64().unwrap_or(0).into()
            }
            Form::Whole => after = document.clone(),
            Form::Applied | Form::Patch => json_patch::merge(&mut after, document),
        }
        if form == Form::Applied {
            self.apply_rotation(&before, document, &mut after);
        }
        // An apply removes only the finalizers of its own field manager.
        let sets_finalizers = match form {
            Form::Whole => true,
            Form::Patch => document["metadata"].get("finalizers").is_some(),
            Form::Applied => false,
        };
        if sets_finalizers && !self.is_scale() {
            let refuse = |why: finalizers::StillFinalizing| ApiError::forbidden(self.kind, self.name, why.to_string());
            finalizers::keep(document, &before).map_err(refuse)?;
        }
        self.admit(member, &before, &after).await
    }

    /// A body must be about the object that the URL names, since only the URL was authorized.
    pub(super) fn check_names(&self, document: &Value) -> Result<(), ApiError> {
        let field = |field: &str| document["metadata"][field].as_str().unwrap_or_default();
        if self.kind.info().namespaced && !["", self.namespace].contains(&field("namespace")) {
            let problem = "the namespace of the provided object does not match the namespace sent on the request";
            return Err(ApiError::BadRequest(problem.to_owned()));
        }
        match (field("name"), self.name) {
            (sent, url) if !url.is_empty() && sent != url => Err(ApiError::BadRequest(format!(
                "the name of the object ({sent}) does not match the name on the URL ({url})"
            ))),
            _ => Ok(()),
        }
    }
}
