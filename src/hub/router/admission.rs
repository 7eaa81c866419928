//! Puts a write before the hub's policies and webhooks.
//!
//! Mutating webhooks change the client's document. The rest judge the member's answer to a dry run of it, and the
//! write is pinned to the version that they saw.

use serde_json::{Value, json};

use super::mutation::{self, Changes};
use super::verb::{MERGE_PATCH, Verb};
use super::{Body, Reply, Route, inbound, outbound, scale_of};
use crate::api::error::ApiError;
use crate::api::kinds::Kind;
use crate::api::namespace_request::is_placeholder;
use crate::hub::admission::{Operation, Request, Review};
use crate::hub::members::Link;
use crate::view::Object;

/// The manager adds its finalizer and its status at the same time.
const DISOWN_ATTEMPTS: usize = 8;

impl<'a> Route<'a> {
    /// `None` if no rule of the hub's matches. `options` are those of a delete.
    pub(super) fn review(&self, operation: Operation, current: Option<&Object>, options: &Value) -> Option<Review<'a>> {
        if !self.hub.admission.concerns(self.kind) {
            return None;
        }
        let old = current.map_or(Value::Null, |current| self.as_served(current));
        // To its user, the first write to a project that a Namespace asked for is its create.
        let completes = operation == Operation::Update && self.kind == Kind::Project && self.subresource.is_none();
        let (operation, old) =
            if completes && is_placeholder(&old) { (Operation::Create, Value::Null) } else { (operation, old) };
        let mut options = options.as_object().cloned().unwrap_or_default();
        for name in ["fieldManager", "fieldValidation"] {
            options.extend(self.caller.option(name).map(|value| (name.to_owned(), value.into())));
        }
        options.retain(|name, value| name != "kind" && *value != json!([]));
        options.extend(self.caller.dry_run.then(|| ("dryRun".to_owned(), json!(["All"]))));
        let request = Request {
            operation,
            kind: self.kind,
            subresource: self.subresource,
            namespace: self.namespace.to_owned(),
            name: self.name.to_owned(),
            user: self.caller.user.clone(),
            dry_run: self.caller.dry_run,
            options: options.into(),
            old,
        };
        let namespace = self.kind.info().namespaced.then(|| self.hub.namespaces.of_project(self.namespace));
        self.hub.admission.review(request, namespace)
    }

    pub(super) fn as_served(&self, object: &Object) -> Value {
        if self.is_scale() { scale_of(object) } else { object.value() }
    }

    /// What the webhooks change in `object`, which is in the fleet's terms.
    pub(super) async fn mutate(&self, review: &Review<'_>, mut object: Value) -> Result<Changes, ApiError> {
        if let Some(metadata) = inbound::metadata(&mut object).filter(|_| self.kind.info().namespaced) {
            inbound::fill(metadata, "namespace", self.namespace);
        }
        let object = if self.is_scale() { object } else { mutation::with_defaults(self.kind, object) };
        let mutated = Box::pin(review.mutate(object.clone(), &|warning| self.report.warn(warning))).await?;
        Ok(Changes::between(&object, &mutated))
    }

    pub(super) async fn validate(&self, review: &Review<'_>, object: &Value) -> Result<(), ApiError> {
        Box::pin(review.validate(object, &|warning| self.report.warn(warning))).await
    }

    /// The object that sending `body` would store, in the fleet's terms.
    pub(super) async fn preview(
        &self,
        member: &Link,
        verb: &Verb,
        body: &Value,
        current: Option<&Object>,
    ) -> Result<Value, ApiError> {
        let answer = match self.send(member, verb, body, true).await {
            Ok(answer) => answer.body,
            Err(error) => return Err(self.after_catching_up(error, current, true).await),
        };
        let mut object = match self.is_scale() {
            true => outbound::with_first_identity(serde_json::from_slice(&answer).unwrap_or_default(), current),
            false => self.as_shown(member, &answer, current)?.value(),
        };
        let Some(metadata) = inbound::metadata(&mut object) else {
            return Err(ApiError::BadRequest("the object is nested too deeply for the hub's admission".to_owned()));
        };
        metadata.extend(current.map(|current| ("resourceVersion".to_owned(), current.version.to_string().into())));
        Ok(object)
    }

    /// Takes from an applier the fields that only a webhook set, or its next apply would remove them.
    pub(super) async fn disown(&self, paths: &[Vec<String>], applied: Reply) -> Reply {
        if paths.is_empty() || self.caller.dry_run || self.subresource.is_some() {
            return applied;
        }
        let route = Route { caller: &self.caller.with_options([]), ..self.clone() };
        let attempt = async || {
            let (current, member) = self.current()?;
            let mut entries = current.value()["metadata"]["managedFields"].take();
            let is_own =
                |it: &&mut Value| inbound::is_applied_by(it, self.caller.option("fieldManager").unwrap_or_default());
            for entry in entries.as_array_mut().into_iter().flatten().filter(is_own) {
                paths.iter().for_each(|path| mutation::disown(&mut entry["fieldsV1"], path));
            }
            let mut patch =
                json!({"metadata": {"managedFields": entries, "resourceVersion": current.version.to_string()}});
            inbound::translate(self.kind, self.name, &mut patch)?;
            inbound::translate_precondition(inbound::metadata(&mut patch), &current)?;
            route.change((&current, &member), &MERGE_PATCH, &patch, true).await
        };
        for _ in 0..DISOWN_ATTEMPTS {
            match Box::pin(attempt()).await {
                Ok(Reply { body: body @ Body::Object(_), .. }) => return Reply { body, ..applied },
                Err(error) if error.code() == 409 => {}
                _ => break,
            }
        }
        applied
    }
}
