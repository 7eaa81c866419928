//! Writes that touch only what they own, only the object that was seen, and nothing if nothing changed.

use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde_json::Value;

use super::cache::Watched;
use super::patch::{MetadataPatch, StatusPatch};

pub fn is_deleting(object: &impl Resource) -> bool {
    object.meta().deletion_timestamp.is_some()
}

pub fn has_finalizer(object: &impl Resource, finalizer: &str) -> bool {
    object.finalizers().iter().any(|present| present == finalizer)
}

/// Fails with a conflict if `object` is out of date.
pub async fn add_finalizer<K: Watched>(api: &Api<K>, object: &K, finalizer: &str) -> kube::Result<()> {
    if has_finalizer(object, finalizer) {
        return Ok(());
    }
    set_finalizers(api, object, object.finalizers().iter().map(String::as_str).chain([finalizer]).collect()).await
}

/// Fails with a conflict if `object` is out of date. It may be gone.
pub async fn remove_finalizer<K: Watched>(api: &Api<K>, object: &K, finalizer: &str) -> kube::Result<()> {
    if !has_finalizer(object, finalizer) {
        return Ok(());
    }
    let rest = object.finalizers().iter().map(String::as_str).filter(|other| *other != finalizer).collect();
    unless_gone(set_finalizers(api, object, rest).await)
}

async fn set_finalizers<K: Watched>(api: &Api<K>, object: &K, finalizers: Vec<&str>) -> kube::Result<()> {
    let patch = MetadataPatch::at_version(object.resource_version()).by("airfield-manager");
    patch.finalizers(finalizers.into_iter().map(str::to_owned).collect()).send(api, &object.name_any()).await.map(drop)
}

/// Creates `object`, or replaces the version of it that it was made from.
pub async fn put<K: Watched + Serialize>(api: &Api<K>, object: &K) -> kube::Result<K> {
    match object.resource_version() {
        None => api.create(&PostParams::default(), object).await,
        Some(_) => api.replace(&object.name_any(), &PostParams::default(), object).await,
    }
}

/// Deletes `object` and its dependents, but never a later object of the same name. It may be gone.
pub async fn delete_exactly<K: Watched>(api: &Api<K>, object: &impl Resource) -> kube::Result<()> {
    if is_deleting(object) {
        return Ok(());
    }
    let params = DeleteParams::background().preconditions(Preconditions { uid: object.uid(), resource_version: None });
    unless_gone(api.delete(&object.name_any(), &params).await.map(drop))
}

/// Whether a write was refused because its object has changed or gone since it was seen.
pub fn is_outdated(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if matches!(status.code, 404 | 409))
}

/// The conflict that a write would get, for a reader that finds its cache behind.
pub fn outdated(why: &str) -> kube::Error {
    kube::Error::Api(kube::core::Status::failure(why, "Conflict").with_code(409).boxed())
}

fn unless_gone(result: kube::Result<()>) -> kube::Result<()> {
    match result {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        other => other,
    }
}

/// Makes `status` the fields of the object's status that `field_manager` owns, by server-side apply.
///
/// Returns whether it wrote: it does not if `object` shows exactly that already, or is gone.
pub async fn apply_status<K: Watched + Serialize>(
    api: &Api<K>,
    object: &K,
    field_manager: &str,
    status: &impl Serialize,
) -> kube::Result<bool> {
    if is_status_applied(object, field_manager, status) {
        return Ok(false);
    }
    let patch = StatusPatch::new::<K>(object.meta(), status);
    let stored_bytes = serde_json::to_vec(object).map_or(0, |json| json.len());
    super::pace::turn(super::Key::of(object).project(), stored_bytes).await;
    match api.patch_status(&object.name_any(), &PatchParams::apply(field_manager).force(), &Patch::Apply(patch)).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(false),
        other => other.map(|_| true),
    }
}

/// Whether [`apply_status`] would have nothing to write.
pub fn is_status_applied(object: &(impl Resource + Serialize), field_manager: &str, status: &impl Serialize) -> bool {
    let Ok(status) = serde_json::to_value(status) else { return false };
    let entry = object.managed_fields().iter().find(|entry| {
        entry.manager.as_deref() == Some(field_manager) && entry.subresource.as_deref() == Some("status")
    });
    match entry.and_then(|entry| entry.fields_v1.as_ref()) {
        Some(fields) => serde_json::to_value(object)
            .is_ok_and(|current| is_applied(&status, &current["status"], &fields.0["f:status"])),
        None => status.as_object().is_some_and(|fields| fields.is_empty()),
    }
}

/// Whether the part of `current` that the managed-fields tree `owned` marks is exactly `wanted`.
fn is_applied(wanted: &Value, current: &Value, owned: &Value) -> bool {
    let Some(owned) = owned.as_object() else { return false };
    let children: Vec<_> = owned.iter().filter(|(path, _)| *path != ".").collect();
    match wanted {
        Value::Object(fields) if !children.is_empty() => {
            fields.len() == children.len()
                && fields.iter().all(|(name, value)| {
                    owned.get(&format!("f:{name}")).is_some_and(|owned| is_applied(value, &current[name], owned))
                })
        }
        Value::Array(items) if !children.is_empty() => {
            items.len() == children.len()
                && children.iter().all(|(path, owned)| match (item_at(path, wanted), item_at(path, current)) {
                    (Some(wanted), Some(current)) => is_applied(wanted, current, owned),
                    _ => false,
                })
        }
        _ => wanted == current,
    }
}

/// The item that a managed-fields path element names: `k:{"type":"Ready"}` or `v:"value"`.
fn item_at<'a>(path: &str, list: &'a Value) -> Option<&'a Value> {
    let (form, id) = path.split_once(':')?;
    let id: Value = serde_json::from_str(id).ok()?;
    list.as_array()?.iter().find(|item| match (form, &id) {
        ("k", Value::Object(keys)) => keys.iter().all(|(key, value)| item[key] == *value),
        _ => **item == id,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_status_is_settled_when_the_owned_part_matches_whatever_others_wrote() {
        let ready = json!({"type": "Ready", "status": "True"});
        let current = json!({"count": 1, "theirs": 2, "conditions": [{"type": "Other", "status": "False"}, ready]});
        let condition = json!({".": {}, "f:type": {}, "f:status": {}});
        let owned = json!({"f:count": {}, "f:conditions": {r#"k:{"type":"Ready"}"#: condition}});
        let settled = |wanted| is_applied(&wanted, &current, &owned);
        assert!(settled(json!({"count": 1, "conditions": [ready]})));
        assert!(!settled(json!({"count": 2, "conditions": [ready]})));
        assert!(!settled(json!({"conditions": [ready]})), "a field must be given up");
        assert!(!settled(json!({"count": 1, "theirs": 2, "conditions": [ready]})), "a field must be taken");
        assert!(!settled(json!({"count": 1, "conditions": [{"type": "Ready", "status": "False"}]})));
        assert!(!settled(json!({"count": 1, "conditions": []})));
    }
}
