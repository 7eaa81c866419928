//! Providers, the multi-cluster controller, the examples and foreign control planes.

mod controller;
mod examples;
mod members;
mod providers;

use airfield::multicluster::{Clusters, ProviderConfig};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::Cluster;

/// The namespace whose sources give clusters of their own name.
const HOME: &str = "default";

async fn discover(hub: &Cluster, provider: &str) -> Clusters {
    let provider: ProviderConfig = serde_saphyr::from_str(provider).unwrap();
    Clusters::discover(vec![provider.build(&hub.config().await, HOME).unwrap()])
}

/// Installs a CRD that takes any content, status included.
async fn install_crd(cluster: &Cluster, api_version: &str, kind: &str, scope: &str) {
    let (group, version) = api_version.split_once('/').unwrap();
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{plural}.{group}"),
            "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"},
        },
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    });
    cluster.apply(crd).await;
    cluster.established(&format!("{plural}.{group}")).await;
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
