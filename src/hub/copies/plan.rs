//! What becomes of one copy. No I/O.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use crate::api::sources::{COPIED_FROM, Source};

const CONTENT: [&str; 3] = ["type", "data", "binaryData"];

#[derive(Debug, PartialEq)]
pub enum Step {
    Keep,
    Put(Box<DynamicObject>),
    /// The original is gone from the very namespace that had it. On a rebuilt hub, that is another one.
    RemoveIfDeleted,
}

/// For an object that is named. `origin` is the UID of the hub's namespace.
pub fn step(kind: Source, original: Option<&DynamicObject>, copy: Option<&DynamicObject>, origin: &str) -> Step {
    let is_from_here = copy.is_some_and(|copy| copy.labels().get(COPIED_FROM).is_some_and(|from| from == origin));
    let Some(original) = original else { return if is_from_here { Step::RemoveIfDeleted } else { Step::Keep } };
    let wanted = copy_of(kind, original, origin);
    match copy {
        Some(copy) if is_from_here && CONTENT.iter().all(|field| copy.data[field] == wanted.data[field]) => Step::Keep,
        _ => Step::Put(Box::new(wanted)),
    }
}

/// Only the content. A label, an annotation or a type could make a controller on the member fill it or act on it.
fn copy_of(kind: Source, original: &DynamicObject, origin: &str) -> DynamicObject {
    let mut content: Value =
        CONTENT.into_iter().filter_map(|field| Some((field, original.data.get(field)?.clone()))).collect();
    if kind == Source::Secret && !content["type"].as_str().is_some_and(|it| it.starts_with("kubernetes.io/docker")) {
        content["type"] = "Opaque".into();
    }
    let mut copy = DynamicObject::new(&original.name_any(), &kind.resource()).data(content);
    copy.labels_mut().insert(COPIED_FROM.to_owned(), origin.to_owned());
    copy
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_namespace_that_had_the_original_can_take_its_copy_away() {
        let token = json!({
            "metadata": {"name": "a", "annotations": {"kubernetes.io/service-account.name": "default"}},
            "type": "kubernetes.io/service-account-token", "data": {"k": "dg=="},
        });
        let original: DynamicObject = serde_json::from_value(token).unwrap();
        let Step::Put(copy) = step(Source::Secret, Some(&original), None, "first") else { panic!("it was not copied") };
        assert_eq!((&copy.data, copy.annotations().len()), (&json!({"type": "Opaque", "data": {"k": "dg=="}}), 0));
        let next = |original, origin| step(Source::Secret, original, Some(&copy), origin);
        assert_eq!(next(Some(&original), "first"), Step::Keep);
        assert_eq!(next(None, "first"), Step::RemoveIfDeleted);
        assert_eq!(next(None, "rebuilt"), Step::Keep);
        assert!(matches!(next(Some(&original), "rebuilt"), Step::Put(_)));
    }
}
