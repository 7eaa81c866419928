//! Replacing and patching.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::exchange::is_outdated;
use super::json_patch::{patched, rewrite};
use super::verb::{APPLY, JSON_PATCH, MERGE_PATCH, PUT};
use super::{Reply, Route, finalizers, inbound, scale_of};
use crate::api::error::ApiError;
use crate::api::kinds::{Kind, Subresource};
use crate::hub::members::Link;
use crate::view::Object;

/// How long a JSON patch is tried again while others keep changing the object.
const PATCH_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
enum Form {
    Whole,
    Applied,
    Patch,
}

impl Route<'_> {
    pub(super) async fn replace(&self, mut object: Value) -> Result<Reply, ApiError> {
        self.check_names(&object)?;
        let (current, member) = self.current()?;
        let pinned = self.prepare(&mut object, &current, Form::Whole)?;
        self.restore_owners(&mut object, &current);
        self.check_change(&member, &current, &mut object, Form::Whole).await?;
        self.change((&current, &member), &PUT, &object, pinned).await
    }

    pub(super) async fn merge_patch(&self, mut patch: Value) -> Result<Reply, ApiError> {
        let (current, member) = self.current()?;
        let pinned = self.prepare(&mut patch, &current, Form::Patch)?;
        self.check_change(&member, &current, &mut patch, Form::Patch).await?;
        self.change((&current, &member), &MERGE_PATCH, &patch, pinned).await
    }

    pub(super) async fn apply(&self, mut config: Value, may_create: bool) -> Result<Reply, ApiError> {
        let (current, member) = match self.current() {
            Err(ApiError::NotFound { .. }) if may_create => match self.create(config.clone(), true).await {
                // Someone else's create came first.
                Err(ApiError::AlreadyExists { .. }) => self.current()?,
                created => return created,
            },
            found => found?,
        };
        let pinned = self.prepare(&mut config, &current, Form::Applied)?;
        self.check_change(&member, &current, &mut config, Form::Applied).await?;
        // With a UID the member never creates, which this caller may not be allowed to.
        if let Some(metadata) = inbound::section(&mut config, &["metadata"]) {
            inbound::fill(metadata, "uid", &current.uid);
        }
        self.change((&current, &member), &APPLY, &config, pinned).await
    }

    /// The patch speaks of the object as it is served, so it is applied here. The member gets the result,
    /// pinned to the version that it came from.
    pub(super) async fn json_patch(&self, patch: &json_patch::Patch) -> Result<Reply, ApiError> {
        let deadline = Instant::now() + PATCH_TIMEOUT;
        loop {
            let (current, member) = self.current()?;
            let before = if self.is_scale() { scale_of(&current) } else { current.value() };
            let mut after = patched(before.clone(), patch)?;
            if let Some(metadata) = inbound::metadata(&mut after) {
                inbound::fill(metadata, "resourceVersion", &current.version.to_string());
            }
            self.prepare(&mut after, &current, Form::Patch)?;
            self.restore_owners(&mut after, &current);
            self.check_change(&member, &current, &mut after, Form::Whole).await?;
            // A refusal has waited for the view already, but the view may be further behind.
            let may_pass =
                |error: &ApiError| error.to_string().ends_with(inbound::MODIFIED) || self.has_moved_on(&current);
            match self.change((&current, &member), &JSON_PATCH, &rewrite(&before, after), true).await {
                Err(error) if is_outdated(&error) && Instant::now() < deadline && may_pass(&error) => {}
                outcome => return outcome,
            }
        }
    }

    fn has_moved_on(&self, from: &Object) -> bool {
        !self.hub.find(self.kind, self.namespace, self.name).is_ok_and(|now| now.version == from.version)
    }

    fn is_scale(&self) -> bool {
        self.subresource == Some(Subresource::Scale)
    }

    /// Translates a body about `current`, and returns whether it names a version.
    fn prepare(&self, document: &mut Value, current: &Object, form: Form) -> Result<bool, ApiError> {
        if !self.is_scale() {
            inbound::translate(self.kind, self.name, document)?;
        }
        if self.kind == Kind::Project && self.subresource.is_none() {
            let project = current.value();
            // The member's own rule cannot judge a value that is set for the first time.
            if project["spec"]["member"].is_null()
                && document["spec"]["member"].as_str().is_some_and(|member| member != current.member())
            {
                let why = format!("field is immutable: the project lives on {}", current.member());
                return Err(ApiError::invalid(self.kind, self.name, "spec.member", why));
            }
            match form {
                Form::Whole => inbound::keep_recorded(document, &project, |_| true),
                Form::Applied => {
                    // Only what its manager would otherwise drop, or every applier would come to own these.
                    let manager = self.caller.options.iter().find(|(option, _)| option == "fieldManager");
                    let owned = inbound::applied_by(&project, manager.map_or("", |(_, name)| name));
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
        if inbound::version_pointer(self.kind).is_none() || self.subresource == Some(Subresource::Status) {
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

    fn restore_owners(&self, document: &mut Value, current: &Object) {
        if !self.is_scale() {
            inbound::restore_owners(document, current);
        }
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
