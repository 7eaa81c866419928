//! Keeping built-in objects as their JSON manifests say, with no write while they do.

use std::collections::BTreeMap;

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

/// Annotation with the fingerprint of the manifest last applied. It reveals fields that have since been dropped.
const APPLIED: &str = "airfield.dev/applied";
const FIELD_MANAGER: &str = "airfield";

/// Sixteen hex digits that stay the same across builds.
pub fn fingerprint(value: &Value) -> String {
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    hex::encode(&digest(&SHA256, sorted.to_string().as_bytes()).as_ref()[..8])
}

/// Applies `manifest` unless the object already has all that it says.
pub async fn ensure(client: &Client, manifest: &Value) -> kube::Result<()> {
    let (api, name) = locate(client, manifest);
    let mut wanted = manifest.clone();
    wanted["metadata"]["annotations"][APPLIED] = fingerprint(manifest).into();
    if !api.get_opt(name).await?.is_some_and(|live| covers(&json!(live), &wanted)) {
        api.patch(name, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(wanted)).await?;
    }
    Ok(())
}

pub async fn ensure_all(client: &Client, manifests: &[Value]) -> kube::Result<()> {
    futures::future::try_join_all(manifests.iter().map(|manifest| ensure(client, manifest))).await.map(drop)
}

/// Deletes the object of `manifest`, if [`ensure`] made it.
pub async fn withdraw(client: &Client, manifest: &Value) -> kube::Result<()> {
    let (api, name) = locate(client, manifest);
    if api.get_opt(name).await?.is_some_and(|live| live.annotations().contains_key(APPLIED)) {
        api.delete(name, &DeleteParams::background()).await?;
    }
    Ok(())
}

/// A Secret's `data`.
pub fn secret_data(texts: &BTreeMap<String, String>) -> Value {
    texts.iter().map(|(key, text)| (key.clone(), BASE64_STANDARD.encode(text))).collect()
}

/// The values of a Secret, as text.
pub fn secret_texts(secret: &Secret) -> BTreeMap<String, String> {
    secret.data.iter().flatten().map(|(key, bytes)| (key.clone(), String::from_utf8_lossy(&bytes.0).into())).collect()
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
fn covers(live: &Value, wanted: &Value) -> bool {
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
