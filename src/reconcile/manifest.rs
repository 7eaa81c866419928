//! Keeping built-in objects as their manifests say, with no write while they do.

use std::collections::BTreeMap;

use aws_lc_rs::digest::{SHA256, digest};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ObjectMeta, Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde_json::Value;

use crate::text;

/// Annotation with the fingerprint of the manifest last applied. It reveals fields that have since been dropped.
const APPLIED: &str = "airfield.dev/applied";
const FIELD_MANAGER: &str = "airfield";

/// `value` as JSON. Every type here has string keys, so this cannot fail.
pub fn to_json(value: &impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}

/// Sixteen hex digits that stay the same across builds.
pub fn fingerprint(value: &impl Serialize) -> String {
    let mut sorted = to_json(value);
    sorted.sort_all_objects();
    hex::encode(&digest(&SHA256, sorted.to_string().as_bytes()).as_ref()[..8])
}

/// Applies `manifest` unless the object already has all that it says.
pub async fn ensure(client: &Client, manifest: &impl Serialize) -> kube::Result<()> {
    revert(client, manifest).await.map(drop)
}

/// As [`ensure`]. Returns the object if that undid somebody else's edit.
pub async fn revert(client: &Client, manifest: &impl Serialize) -> kube::Result<Option<DynamicObject>> {
    let manifest = to_json(manifest);
    let (api, name) = locate(client, &manifest);
    let mut wanted = manifest.clone();
    wanted["metadata"]["annotations"][APPLIED] = fingerprint(&manifest).into();
    let live = api.get_opt(name).await?;
    if live.as_ref().is_some_and(|live| covers(&to_json(live), &wanted)) {
        return Ok(None);
    }
    let applied = api.patch(name, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(wanted)).await?;
    Ok(live.filter(|live| was_last_applied(live, &manifest) && live.resource_version() != applied.resource_version()))
}

pub async fn ensure_all(client: &Client, manifests: &[impl Serialize]) -> kube::Result<()> {
    futures::future::try_join_all(manifests.iter().map(|manifest| ensure(client, manifest))).await.map(drop)
}

/// Whether `manifest` is the last that [`ensure`] applied to `live`.
pub fn was_last_applied(live: &impl Resource, manifest: &impl Serialize) -> bool {
    live.annotations().get(APPLIED) == Some(&fingerprint(manifest))
}

/// Deletes the object of `manifest`, if [`ensure`] made it.
pub async fn delete_if_applied(client: &Client, manifest: &impl Serialize) -> kube::Result<()> {
    let manifest = to_json(manifest);
    let (api, name) = locate(client, &manifest);
    if api.get_opt(name).await?.is_some_and(|live| live.annotations().contains_key(APPLIED)) {
        api.delete(name, &DeleteParams::background()).await?;
    }
    Ok(())
}

/// An empty `namespace` is none.
pub fn named(namespace: &str, name: &str) -> ObjectMeta {
    let namespace = (!namespace.is_empty()).then(|| namespace.to_owned());
    ObjectMeta { name: Some(name.to_owned()), namespace, ..ObjectMeta::default() }
}

/// Labels, annotations, or the data of a ConfigMap.
pub fn string_map<const N: usize>(entries: [(&str, &str); N]) -> BTreeMap<String, String> {
    entries.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// A Secret's `data`.
pub fn secret_data(texts: &BTreeMap<String, String>) -> BTreeMap<String, ByteString> {
    texts.iter().map(|(key, text)| (key.clone(), ByteString(text.clone().into()))).collect()
}

/// The keys and certificates of a Secret, as text.
pub fn secret_texts(secret: &Secret) -> BTreeMap<String, String> {
    secret.data.iter().flatten().map(|(key, bytes)| (key.clone(), text::decode_key_file(&bytes.0))).collect()
}

fn locate<'a>(client: &Client, manifest: &'a Value) -> (Api<DynamicObject>, &'a str) {
    let text = |pointer| manifest.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let (group, version) = text("/apiVersion").rsplit_once('/').unwrap_or(("", text("/apiVersion")));
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, text("/kind")));
    let api = match text("/metadata/namespace") {
        "" => Api::all_with(client.clone(), &resource),
        namespace => Api::namespaced_with(client.clone(), namespace, &resource),
    };
    (api, text("/metadata/name"))
}

/// Whether `live` has every value of `wanted`. The server adds defaults and drops what is empty.
pub fn covers(live: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Null => true,
        Value::Object(fields) => fields.iter().all(|(name, wanted)| {
            // Most switches that are absent are on, but a Deployment never shows that it is not paused.
            covers(&live[name], wanted) || (name == "paused" && *wanted == false && live[name].is_null())
        }),
        Value::Array(items) => {
            live.as_array().map_or(0, Vec::len) == items.len()
                && items.iter().enumerate().all(|(index, wanted)| covers(&live[index], wanted))
        }
        _ => live == wanted,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn defaults_are_no_drift_but_changes_are() {
        let wanted = json!({"replicas": 1, "args": ["a"], "ports": [{"port": 1}], "tolerations": []});
        let mut live = json!({"replicas": 1, "args": ["a"], "ports": [{"port": 1, "protocol": "TCP"}], "more": 1});
        assert!(covers(&live, &wanted));
        live["args"] = json!(["a", "b"]);
        assert!(!covers(&live, &wanted));
        assert!(
            covers(&json!({}), &json!({"paused": false}))
                && !covers(&json!({"paused": true}), &json!({"paused": false}))
        );
    }
}
