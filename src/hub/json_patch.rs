//! JSON patches, as Kubernetes applies them.

use json_patch::{AddOperation, CopyOperation, MoveOperation, Patch, PatchOperation, RemoveOperation, jsonptr};
use serde_json::Value;

use crate::api::error::ApiError;
use crate::reconcile::manifest::to_json;

const MAX_PATCH_OPERATIONS: usize = 10_000;
/// A copy can double an object, so what a patch copies is bounded by itself.
const MAX_COPIED_BYTES: usize = 3 << 20;
const MAX_POINTER_DEPTH: usize = 64;

pub fn patched(mut document: Value, patch: &Patch) -> Result<Value, ApiError> {
    use PatchOperation::{Add, Copy, Move, Remove};
    if patch.len() > MAX_PATCH_OPERATIONS {
        let problem =
            format!("The allowed maximum operations in a JSON patch is {MAX_PATCH_OPERATIONS}, got {}", patch.len());
        return Err(ApiError::TooLarge(problem));
    }
    let mut copied = 0;
    for (index, operation) in patch.iter().enumerate() {
        let failed = |path: &jsonptr::Pointer, why: &dyn std::fmt::Display| {
            ApiError::Unprocessable(format!("operation {index} of the JSON patch failed at {path}: {why}"))
        };
        let (mut steps, mut nesting) = (Vec::new(), operation.path().count());
        if let Move(MoveOperation { from, path }) | Copy(CopyOperation { from, path }) = operation {
            let from = counted_forward(&document, from, false);
            let value = document.pointer(from.as_str()).cloned().ok_or_else(|| failed(&from, &"path is invalid"))?;
            copied += value.to_string().len();
            nesting += depth(&value);
            // In two steps, because the target counts in what the removal leaves.
            steps.extend(matches!(operation, Move(_)).then_some(Remove(RemoveOperation { path: from })));
            steps.push(Add(AddOperation { path: path.clone(), value }));
        } else {
            steps.push(operation.clone());
        }
        if copied > MAX_COPIED_BYTES {
            return Err(ApiError::TooLarge(format!("a JSON patch may copy or move at most {MAX_COPIED_BYTES} bytes")));
        }
        if nesting > MAX_POINTER_DEPTH {
            return Err(ApiError::BadRequest(format!("operation {index} of the JSON patch nests too deeply")));
        }
        for step in steps {
            let step = as_kubernetes_reads(&document, step);
            json_patch::patch_unsafe(&mut document, step.as_slice())
                .map_err(|error| failed(&error.path, &error.kind))?;
        }
    }
    if document.is_object() {
        Ok(document)
    } else {
        Err(ApiError::Unprocessable("the patch leaves no object".to_owned()))
    }
}

/// Kubernetes is more lenient than RFC 6902: a negative index counts from the end, an absent key can be replaced,
/// and it equals null. `None` is a test that has passed.
fn as_kubernetes_reads(document: &Value, mut operation: PatchOperation) -> Option<PatchOperation> {
    let (path, inserts) = match &mut operation {
        PatchOperation::Add(add) => (&mut add.path, true),
        PatchOperation::Remove(remove) => (&mut remove.path, false),
        PatchOperation::Replace(replace) => (&mut replace.path, false),
        PatchOperation::Test(test) => (&mut test.path, false),
        PatchOperation::Move(_) | PatchOperation::Copy(_) => return Some(operation),
    };
    *path = counted_forward(document, path, inserts);
    let parent = path.parent().and_then(|parent| document.pointer(parent.as_str()));
    let absent = parent.is_some_and(Value::is_object) && document.pointer(path.as_str()).is_none();
    match operation {
        PatchOperation::Test(test) if absent && test.value.is_null() => None,
        PatchOperation::Replace(it) if absent => {
            Some(PatchOperation::Add(AddOperation { path: it.path, value: it.value }))
        }
        other => Some(other),
    }
}

/// A path that `inserts` names a place between items, of which there is one more.
fn counted_forward(document: &Value, path: &jsonptr::Pointer, inserts: bool) -> jsonptr::PointerBuf {
    let (mut forward, mut at, last) = (jsonptr::PointerBuf::new(), Some(document), path.count());
    for (token, number) in path.tokens().zip(1..) {
        let places = at.and_then(Value::as_array).map(|items| items.len() + usize::from(inserts && number == last));
        let back = token.decoded().parse::<isize>().ok().filter(|index| *index < 0);
        let token = places
            .zip(back)
            .and_then(|(places, back)| places.checked_add_signed(back))
            .map_or(token.into_owned(), Into::into);
        at = at.and_then(|value| value.pointer(&format!("/{}", token.encoded())));
        forward.push_back(token);
    }
    forward
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// A JSON patch that turns `before` into `after` by its top-level fields.
pub fn rewrite(before: &Value, after: Value) -> Value {
    let path = |field: &str| jsonptr::PointerBuf::from_tokens([field]);
    let add =
        |field: &str, value: &Value| PatchOperation::Add(AddOperation { path: path(field), value: value.clone() });
    let dropped = before.as_object().into_iter().flatten().filter(|(field, _)| after.get(field).is_none());
    // Adding first keeps a field that is gone already from failing the patch, which should be a conflict.
    let dropped = dropped.flat_map(|(field, _)| {
        [add(field, &Value::Object(Default::default())), PatchOperation::Remove(RemoveOperation { path: path(field) })]
    });
    let kept = after.as_object().into_iter().flatten().map(|(field, value)| add(field, value));
    to_json(&Patch(dropped.chain(kept).collect()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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

    #[test]
    fn a_move_counts_its_target_without_its_source() {
        let moved = |path: &str| {
            let patch = serde_json::from_value(json!([{"op": "move", "from": "/l/0", "path": path}])).unwrap();
            patched(json!({"l": [1, 2, []]}), &patch).unwrap()["l"].to_string()
        };
        assert_eq!([moved("/l/-1"), moved("/l/-2"), moved("/l/-1/-1")], ["[2,[],1]", "[2,1,[]]", "[2,[1]]"]);
    }
}
