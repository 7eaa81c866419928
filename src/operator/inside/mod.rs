//! What the operator keeps inside the hosted cluster.

mod addons;
mod agent;
mod dns_service;
mod endpoints;
mod join;
mod kubelet_certificates;
mod node_proxy;
mod parts;
mod workers;

use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client};
use serde_json::{Value, json};

use self::addons::CUSTOM_ZONES_ADVICE;
use self::endpoints::Endpoints;
use self::parts::{NAMESPACE, cluster_binding, config_map, subject};
pub use self::workers::Workers;
use super::Error;
use super::certificates::KUBELET_CLIENT;
use super::plan::Plan;
use crate::api::level::Level;
use crate::api::names::OPERATOR_FIELD_MANAGER;
use crate::api::reason::Reason;
use crate::reconcile::EventRecorder;
use crate::reconcile::manifest::{delete_if_applied, revert};

pub struct Objects {
    wanted: Vec<Value>,
    /// Those of add-ons that are turned off.
    unwanted: Vec<Value>,
    endpoints: Endpoints,
}

impl Objects {
    pub fn without(mut self, unwanted: Option<Value>) -> Self {
        self.unwanted.extend(unwanted);
        self
    }
}

pub fn objects(plan: &Plan) -> Objects {
    let mut wanted = Vec::from_iter(Level::ALL.into_iter().flat_map(level_bindings));
    wanted.push(cluster_binding("airfield:kubelet-api", "system:kubelet-api-admin", subject("User", KUBELET_CLIENT)));
    wanted.extend(join::objects(plan));
    let mut unwanted = Vec::new();
    let choice = &plan.spec.addons;
    // For others that dial kubelets, such as metrics-server.
    let kubelet_ca = config_map(NAMESPACE, "kubelet-ca", json!({"ca.crt": plan.kubelet_cas()}));
    for (enabled, objects) in [
        (choice.kube_proxy, addons::kube_proxy(plan)),
        (choice.core_dns, addons::core_dns(plan)),
        (plan.site.tunnel.is_some(), agent::objects(plan)),
        (node_proxy::is_wanted(plan), node_proxy::objects(plan)),
        (plan.verifies_kubelets, vec![kubelet_ca]),
    ] {
        if enabled { &mut wanted } else { &mut unwanted }.extend(objects);
    }
    Objects { wanted, unwanted, endpoints: Endpoints::of(plan) }
}

fn level_bindings(level: Level) -> Vec<Value> {
    let Some(group) = level.group() else { return Vec::new() };
    // Only the controller-manager gathers these into the roles view and edit, and it may be turned off.
    let parts: &[&str] = match level {
        Level::Edit => &["aggregate-to-edit", "aggregate-to-view"],
        Level::View => &["aggregate-to-view"],
        Level::ClusterAdmin | Level::User => &[],
    };
    let bind = |name: &str, role: &str| cluster_binding(name, role, subject("Group", group));
    let of_parts = parts.iter().map(|part| bind(&format!("{group}:{part}"), &format!("system:{part}")));
    [bind(group, level.name())].into_iter().chain(of_parts).collect()
}

/// How often to [`keep`] them.
pub fn resync(plan: &Plan) -> Duration {
    Duration::from_secs(if Endpoints::of(plan).is_named() { 30 } else { 120 })
}

/// Returns the UID of the cluster's `kube-system` namespace.
pub async fn keep(client: Client, objects: Objects) -> Result<Option<String>, Error> {
    let withdrawn =
        futures::future::try_join_all(objects.unwanted.iter().map(|object| delete_if_applied(&client, object)));
    let kept = futures::future::try_join_all(objects.wanted.iter().map(|object| keep_one(&client, object)));
    tokio::try_join!(kept, withdrawn, objects.endpoints.keep(&client))?;
    Ok(Api::<Namespace>::all(client.clone()).get("kube-system").await?.metadata.uid)
}

async fn keep_one(client: &Client, manifest: &Value) -> kube::Result<()> {
    if manifest["kind"] == "Service" && !dns_service::may_be_applied(client).await? {
        return Ok(());
    }
    if let Some(edited) = revert(client, manifest).await? {
        let advice = if manifest["data"]["Corefile"].is_string() { CUSTOM_ZONES_ADVICE } else { "" };
        let message = format!("Airfield keeps this object, and has undone an edit. {advice}");
        let events = EventRecorder::new(client.clone(), OPERATOR_FIELD_MANAGER);
        events.warning_about_any(&edited, Reason::Reverted, message.trim_end()).await;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::operator::site::Site;

    #[test]
    fn the_objects_match_their_golden_file() {
        let spec = json!({"version": "v1.34.3", "addons": {"kubeProxy": true, "coreDNS": true}});
        let mut wanted = objects(&Plan::example(spec, json!({}), Site::shared_example())).wanted;
        // It holds the CA, which is new in every run.
        wanted.iter_mut().filter_map(|it| it.pointer_mut("/data/kubeconfig")).for_each(|it| *it = "KUBECONFIG".into());
        crate::golden::assert_golden("inside", &wanted);
    }
}
