//! The samples of `deploy/samples`, loaded through the fleet API as a user would.

use anyhow::{Context, Result, ensure};
use kube::{Client, ResourceExt};
use serde_json::Value;

use super::progress::progress;
use super::service::wait_for;
use crate::api::names::MEMBER_LABEL;
use crate::install::{self, manifests};

const TIPS: &str = "  kubectl get members\n  kubectl get projects,controlplanes --all-namespaces\n";
const SAMPLE_TIPS: &str = "  kubectl describe controlplane staging --namespace shop

Each user sees only their own projects:

  kubectl get projects --as shop-auditor
  kubectl get projects --as billing-admin
";

/// Applies the samples, and waits until their projects and control planes are ready.
pub async fn load(hub: &Client, kubernetes: &str) -> Result<()> {
    progress("loading the samples");
    for mut sample in manifests::samples() {
        // The fleet's own version is the one that is sure to be at hand.
        if let Some(version) = sample.data.pointer_mut("/spec/version") {
            *version = kubernetes.into();
        }
        install::apply(hub, std::slice::from_ref(&sample)).await?;
        if ["Project", "ControlPlane"].contains(&manifests::kind(&sample)) {
            let (api, name) = (install::api_of(hub, &sample)?, install::describe(&sample));
            wait_for(&name, || async { require_ready(&api.get(&sample.name_any()).await?.data) }).await?;
            progress(&format!("{name} is ready"));
        }
    }
    Ok(())
}

/// Commands worth trying on this fleet.
pub async fn tips(hub: &Client, can_move: bool) -> Result<String> {
    let mut tips = TIPS.to_owned();
    if let Some(plane) = manifests::samples().iter().find(|sample| manifests::kind(sample) == "ControlPlane")
        && let Ok(plane) = install::api_of(hub, plane)?.get(&plane.name_any()).await
    {
        tips += SAMPLE_TIPS;
        if can_move {
            let other = if plane.labels().get(MEMBER_LABEL).is_some_and(|it| it == "member-2") { 1 } else { 2 };
            tips += &format!("\nMove a project while it runs:\n\n  airfield move shop --to member-{other}\n");
        }
    }
    Ok(tips)
}

/// Fails, with the reason, unless the object's condition `Ready` is true.
pub fn require_ready(object: &Value) -> Result<()> {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    let ready = conditions.find(|condition| condition["type"] == "Ready").context("it has no status yet")?;
    ensure!(ready["status"] == "True", "{}: {}", ready["reason"], ready["message"]);
    Ok(())
}
