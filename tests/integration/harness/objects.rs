//! Waiting for objects.

use anyhow::ensure;
use serde_json::{Value, json};

use super::{Cluster, eventually, path_of};

pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
}

/// Waits until `kubectl get WORDS` shows an object of which `holds` is true.
pub async fn awaited(cluster: &Cluster, words: &str, holds: impl Fn(&Value) -> bool) -> Value {
    let (http, path) = (cluster.http().await, path_of(words));
    eventually(words, async || {
        let object = http.fetch(&path).await?;
        ensure!(holds(&object), "{object:#}");
        Ok(object)
    })
    .await
}

pub async fn gone(cluster: &Cluster, words: &str) {
    let (http, path) = (cluster.http().await, path_of(words));
    eventually(&format!("{words} to go"), async || {
        let left = http.try_send("GET", &path, None).await?;
        // An API that is not served is a 404 too, but names no object.
        let is_missing = left.code == 404 && left.json["details"]["name"].is_string();
        ensure!(is_missing || left.json["items"] == json!([]), left.text);
        Ok(())
    })
    .await;
}
