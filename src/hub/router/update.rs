//! Replacing and patching.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::exchange::{APPLY, JSON_PATCH, MERGE_PATCH, PUT, is_outdated};
use super::{Reply, Route, inbound, scale_of};
use crate::api::error::ApiError;
use crate::api::kinds::{Kind, Subresource};
use crate::view::Object;

/// How long a JSON patch is tried again while others keep changing the object.
const PATCH_PATIENCE: Duration = Duration::from_secs(20);
const MAX_PATCH_OPERATIONS: usize = 10_000;
/// A copy can double an object, so what a patch copies is bounded by itself.
const MAX_COPIED_BYTES: usize = 3 << 20;
const MAX_POINTER_DEPTH: usize = 64;

impl Route<'_> {
    pub(super) async fn replace(&self, mut object: Value) -> Result<Reply, ApiError> {
        self.check_names(&object)?;
        let (current, member) = self.current()?;
        let pinned = self.prepare(&mut object, &current, true)?;
        self.restore_owners(&mut object, &current);
        self.change((&current, &member), &PUT, &object, pinned).await
    }

    pub(super) async fn merge_patch(&self, mut patch: Value) -> Result<Reply, ApiError> {
        let (current, member) = self.current()?;
        let pinned = self.prepare(&mut patch, &current, false)?;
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
        let pinned = self.prepare(&mut config, &current, true)?;
        // With a UID the member never creates, which this caller may not be allowed to.
        if let Some(metadata) = inbound::section(&mut config, &["metadata"]) {
            inbound::fill(metadata, "uid", &current.uid);
        }
        self.change((&current, &member), &APPLY, &config, pinned).await
    }

    /// The patch speaks of the object as it is served, so it is applied here. The member gets the result,
    /// pinned to the version that it came from.
    pub(super) async fn json_patch(&self, patch: &json_patch::Patch) -> Result<Reply, ApiError> {
        let deadline = Instant::now() + PATCH_PATIENCE;
        loop {
            let (current, member) = self.current()?;
            let before = if self.is_scale() { scale_of(&current) } else { current.value() };
            let mut after = patched(before.clone(), patch)?;
            if let Some(metadata) = inbound::metadata(&mut after) {
                inbound::fill(metadata, "resourceVersion", &current.version.to_string());
            }
            self.prepare(&mut after, &current, false)?;
            self.restore_owners(&mut after, &current);
            match self.change((&current, &member), &JSON_PATCH, &rewrite(&before, after), true).await {
                Err(error) if is_outdated(&error) && Instant::now() < deadline && self.has_moved_on(&current) => {}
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
    /// `declared` says that the body is all that the user wants, as in a file.
    fn prepare(&self, document: &mut Value, current: &Object, declared: bool) -> Result<bool, ApiError> {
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
            if declared {
                inbound::keep_recorded(document, &project);
            } else {
                inbound::spare_recorded(document);
            }
        }
        inbound::translate_precondition(inbound::metadata(document), current)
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

fn patched(mut document: Value, patch: &json_patch::Patch) -> Result<Value, ApiError> {
    use json_patch::PatchOperation::{Copy, Move};
    if patch.len() > MAX_PATCH_OPERATIONS {
        let problem =
            format!("The allowed maximum operations in a JSON patch is {MAX_PATCH_OPERATIONS}, got {}", patch.len());
        return Err(ApiError::TooLarge(problem));
    }
    let mut copied = 0;
    for (index, operation) in patch.iter().enumerate() {
        let source = match operation {
            Copy(copy) => document.pointer(copy.from.as_str()),
            Move(moved) => document.pointer(moved.from.as_str()),
            _ => None,
        };
        copied += source.map_or(0, |source| source.to_string().len());
        if copied > MAX_COPIED_BYTES {
            return Err(ApiError::TooLarge(format!("a JSON patch may copy or move at most {MAX_COPIED_BYTES} bytes")));
        }
        if operation.path().count() + source.map_or(0, depth) > MAX_POINTER_DEPTH {
            return Err(ApiError::BadRequest(format!("operation {index} of the JSON patch nests too deeply")));
        }
        json_patch::patch_unsafe(&mut document, std::slice::from_ref(operation)).map_err(|error| {
            ApiError::Unprocessable(format!(
                "operation {index} of the JSON patch failed at {}: {}",
                error.path, error.kind
            ))
        })?;
    }
    if document.is_object() {
        Ok(document)
    } else {
        Err(ApiError::Unprocessable("the patch leaves no object".to_owned()))
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// A JSON patch that turns `before` into `after` by its top-level fields.
fn rewrite(before: &Value, after: Value) -> Value {
    let path = |field: &str| format!("/{}", field.replace('~', "~0").replace('/', "~1"));
    let add = |field: &str, value: &Value| json!({"op": "add", "path": path(field), "value": value});
    let dropped = before.as_object().into_iter().flatten().filter(|(field, _)| after.get(field).is_none());
    // Adding first keeps a field that is gone already from failing the patch, which should be a conflict.
    let dropped = dropped.flat_map(|(field, _)| [add(field, &json!({})), json!({"op": "remove", "path": path(field)})]);
    dropped.chain(after.as_object().into_iter().flatten().map(|(field, value)| add(field, value))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_cannot_grow_an_object_without_bound() {
        let refused = |operation: Value| {
            let patch = serde_json::from_value(json!(vec![operation; 1000])).unwrap();
            patched(json!({"a": {"list": ["x".repeat(100)]}}), &patch).unwrap_err().code()
        };
        assert_eq!(refused(json!({"op": "copy", "from": "/a/list", "path": "/a/list/-"})), 413);
        assert_eq!(refused(json!({"op": "copy", "from": "/a", "path": "/a/a"})), 400);
    }
}
