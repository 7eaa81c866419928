//! Providers, the multi-cluster controller, the examples and foreign control planes.

mod controller;
mod examples;
mod members;
mod milo;
mod providers;

use airfield::multicluster::{Clusters, ProviderConfig};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::Cluster;

/// The namespace whose sources give clusters of their own name.
const HOME: &str = "default";

pub async fn discover(hub: &Cluster, provider: &str) -> Clusters {
    let provider: ProviderConfig = serde_saphyr::from_str(provider).unwrap();
    Clusters::discover(vec![provider.build(&hub.config().await, HOME).unwrap()])
}

fn secret(namespace: &str, name: &str, labels: Value, data: &[(&str, &[u8])]) -> Value {
    let data: Value = data.iter().map(|(key, value)| (*key, BASE64_STANDARD.encode(value))).collect();
    let metadata = json!({"namespace": namespace, "name": name, "labels": labels});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})
}

fn kubeconfig_of(cluster: &Cluster) -> Value {
    serde_saphyr::from_str(&cluster.kubeconfig_text()).unwrap()
}

fn condition(type_: &str, holds: bool) -> Value {
    json!([{"type": type_, "status": if holds { "True" } else { "False" }}])
}
