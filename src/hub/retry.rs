//! Retries a request without which the server cannot go on.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{Patch, PatchParams};
use tokio::time::sleep;

use crate::reconcile::manifest::named;
use crate::telemetry::chain;

pub async fn retry_forever<T, F: Future<Output = kube::Result<T>>>(what: &str, request: impl Fn() -> F) -> T {
    loop {
        match tokio::time::timeout(Duration::from_secs(30), request()).await {
            Ok(Ok(answer)) => return answer,
            Ok(Err(error)) => tracing::warn!(error = chain(&error), "cannot {what}; retrying"),
            Err(_) => tracing::warn!("cannot {what} in time; retrying"),
        }
        sleep(Duration::from_secs(1)).await;
    }
}

/// Makes the server's ConfigMap `name` hold exactly `data`.
pub async fn store_config_map(api: &Api<ConfigMap>, name: &str, data: &BTreeMap<String, String>) {
    let object = ConfigMap { metadata: named("", name), data: Some(data.clone()), ..ConfigMap::default() };
    let (options, patch) = (PatchParams::apply("airfield").force(), Patch::Apply(object));
    retry_forever(&format!("write the ConfigMap {name}"), || api.patch(name, &options, &patch)).await;
}
