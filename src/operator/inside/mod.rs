//! What the operator keeps inside the hosted cluster.

mod addons;
mod join;
mod parts;

use std::net::IpAddr;

use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client};
use serde_json::{Value, json};

use self::parts::{cluster_binding, subject};
use super::Error;
use super::certificates::KUBELET_CLIENT;
use super::plan::Plan;
use crate::api::hosting::ADMIN_GROUP;
use crate::reconcile::manifest::{delete_if_applied, ensure_all};

pub struct Objects {
    wanted: Vec<Value>,
    /// Those of add-ons that are turned off.
    unwanted: Vec<Value>,
}

pub fn objects(plan: &Plan) -> Objects {
    let mut wanted = vec![
        cluster_binding(ADMIN_GROUP, "cluster-admin", subject("Group", ADMIN_GROUP)),
        cluster_binding("airfield:kubelet-api", "system:kubelet-api-admin", subject("User", KUBELET_CLIENT)),
    ];
    wanted.extend(api_endpoints(plan));
    wanted.extend(join::objects(plan));
    let mut unwanted = Vec::new();
    let choice = &plan.spec.addons;
    for (enabled, objects) in [(choice.kube_proxy, addons::kube_proxy(plan)), (choice.core_dns, addons::core_dns(plan))]
    {
        if enabled { &mut wanted } else { &mut unwanted }.extend(objects);
    }
    Objects { wanted, unwanted }
}

/// Returns the UID of the cluster's `kube-system` namespace.
pub async fn keep(client: Client, objects: Objects) -> Result<Option<String>, Error> {
    let withdrawn =
        futures::future::try_join_all(objects.unwanted.iter().map(|object| delete_if_applied(&client, object)));
    tokio::try_join!(ensure_all(&client, &objects.wanted), withdrawn)?;
    Ok(Api::<Namespace>::all(client.clone()).get("kube-system").await?.metadata.uid)
}

/// Leads the Service `kubernetes` to the endpoint. Only an IP address that is not loopback can go there.
fn api_endpoints(plan: &Plan) -> Option<Value> {
    let address = plan.site.endpoint.host.parse::<IpAddr>().ok().filter(|address| !address.is_loopback())?;
    Some(json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": "kubernetes", "namespace": "default", "labels": {"kubernetes.io/service-name": "kubernetes"}},
        "addressType": if address.is_ipv4() { "IPv4" } else { "IPv6" },
        "endpoints": [{"addresses": [address], "conditions": {"ready": true}}],
        "ports": [{"name": "https", "port": plan.site.endpoint.port, "protocol": "TCP"}],
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::operator::site::Site;

    #[test]
    fn the_objects_match_their_golden_file() {
        let spec = json!({"version": "v1.34.3", "addons": {"kubeProxy": true, "coreDNS": true}});
        let mut wanted = objects(&Plan::example(spec, json!({}), Site::example())).wanted;
        // It holds the CA, which is new in every run.
        wanted.iter_mut().filter_map(|it| it.pointer_mut("/data/kubeconfig")).for_each(|it| *it = "KUBECONFIG".into());
        crate::golden::assert_golden("inside", &wanted);
    }
}
