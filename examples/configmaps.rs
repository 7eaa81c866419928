//! Writes a greeting into every ConfigMap labelled `example.airfield.dev/greet`, in all project control planes.
//!
//!     cargo run --example configmaps -- external    # KUBECONFIG names the hub
//!     cargo run --example configmaps -- internal    # KUBECONFIG names a member

use airfield::multicluster::{Clusters, Controller, Mode, ProviderConfig, Request};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use kube::runtime::{controller::Action, watcher};
use kube::{Api, ResourceExt};
use serde_json::json;

const LABEL: &str = "example.airfield.dev/greet";

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt().with_ansi(false).init();
    let mode = match std::env::args().nth(1).as_deref() {
        Some("external") => Mode::External,
        Some("internal") => Mode::Internal,
        _ => return Err("usage: configmaps external|internal [PROJECT-SELECTOR]".into()),
    };
    let projects = ProviderConfig::projects(mode, std::env::args().nth(2).as_deref());
    // kube's own error can quote the kubeconfig, token included.
    let config = kube::Config::infer().await.map_err(|_| "cannot load a kubeconfig; check KUBECONFIG")?;
    let clusters = Clusters::discover(vec![projects.build(&config, "default").map_err(|error| error.to_string())?]);
    Controller::new(clusters, watcher::Config::default().labels(LABEL)).run(reconcile).await;
    Ok(())
}

async fn reconcile(request: Request<ConfigMap>) -> Result<Action, kube::Error> {
    let Request { cluster, client, object, .. } = request;
    let greeting = format!("hello from {cluster}");
    if object.data.as_ref().and_then(|data| data.get("greeting")) != Some(&greeting) {
        let maps = Api::<ConfigMap>::namespaced(client, &object.namespace().unwrap_or_default());
        let patch = Patch::Merge(json!({"data": {"greeting": greeting}}));
        maps.patch(&object.name_any(), &PatchParams::default(), &patch).await?;
    }
    Ok(Action::await_change())
}
