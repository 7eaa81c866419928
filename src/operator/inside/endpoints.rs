//! Leads the Service `kubernetes` to the control plane's endpoint, or to the proxy on each node.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::node_proxy;
use crate::api::control_plane::ApiEndpoint;
use crate::operator::plan::Plan;
use crate::reconcile::manifest::{delete_if_applied, ensure_all};

/// Annotation: the URL that the addresses came from.
const ENDPOINT: &str = "airfield.dev/endpoint";
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Endpoints {
    endpoint: ApiEndpoint,
    /// Whether the Service's own address is.
    is_ipv6: bool,
}

impl Endpoints {
    pub fn of(plan: &Plan) -> Self {
        let endpoint = if node_proxy::is_wanted(plan) { node_proxy::endpoint(plan) } else { plan.site.dialed() };
        Self { endpoint, is_ipv6: plan.spec.network.is_ipv6() }
    }

    /// Whether the addresses can change while the endpoint stays, as a cloud's load balancer's do.
    pub fn is_named(&self) -> bool {
        self.endpoint.host.parse::<IpAddr>().is_err()
    }

    pub async fn keep(&self, client: &Client) -> kube::Result<()> {
        let (host, mut found) = (self.endpoint.host.as_str(), Vec::new());
        if let Ok(Ok(resolved)) = timeout(LOOKUP_TIMEOUT, tokio::net::lookup_host((host, 0))).await {
            found.extend(resolved);
        } else {
            // This is no failure of the control plane: workers may know a name that the member does not.
            tracing::warn!(host, "cannot resolve the endpoint for the Service kubernetes");
            let slice = Api::<EndpointSlice>::namespaced(client.clone(), "default").get_opt("kubernetes").await?;
            if slice.is_some_and(|it| it.annotations().get(ENDPOINT) == Some(&self.endpoint.url())) {
                return Ok(());
            }
        }
        let addresses = self.usable(found.iter().map(|address| address.ip()));
        let objects = self.objects(&addresses);
        if addresses.is_empty() {
            // Those of an earlier endpoint, as after a restore, would lead to another control plane.
            return futures::future::try_join_all(objects.iter().map(|it| delete_if_applied(client, it)))
                .await
                .map(drop);
        }
        ensure_all(client, &objects).await
    }

    /// Kubernetes refuses the others.
    fn usable(&self, found: impl Iterator<Item = IpAddr>) -> BTreeSet<IpAddr> {
        let is_link_local = |address: &IpAddr| match address {
            IpAddr::V4(address) => address.is_link_local(),
            IpAddr::V6(address) => address.is_unicast_link_local(),
        };
        let is_routable = |it: &IpAddr| !it.is_loopback() && !it.is_unspecified() && !is_link_local(it);
        found.filter(|address| address.is_ipv6() == self.is_ipv6 && is_routable(address)).collect()
    }

    fn objects(&self, addresses: &BTreeSet<IpAddr>) -> [Value; 2] {
        let metadata = |label: &str, value| json!({"name": "kubernetes", "namespace": "default", "labels": {label: value}, "annotations": {ENDPOINT: self.endpoint.url()}});
        let ports = json!([{"name": "https", "port": self.endpoint.port, "protocol": "TCP"}]);
        let each = |entry: fn(&IpAddr) -> Value| Vec::from_iter(addresses.iter().map(entry));
        [
            json!({
                "apiVersion": "v1",
                "kind": "Endpoints",
                "metadata": metadata("endpointslice.kubernetes.io/skip-mirror", "true"),
                "subsets": [{"addresses": each(|ip| json!({"ip": ip})), "ports": ports}],
            }),
            json!({
                "apiVersion": "discovery.k8s.io/v1",
                "kind": "EndpointSlice",
                "metadata": metadata("kubernetes.io/service-name", "kubernetes"),
                "addressType": if self.is_ipv6 { "IPv6" } else { "IPv4" },
                "endpoints": each(|ip| json!({"addresses": [ip], "conditions": {"ready": true}})),
                "ports": ports,
            }),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usable_addresses_of_a_name_go_into_both_objects() {
        let endpoints = Endpoints { endpoint: ApiEndpoint { host: "lb.test".into(), port: 443 }, is_ipv6: false };
        let found = ["192.0.2.2", "127.0.0.1", "fd00::1", "169.254.0.1", "192.0.2.1", "192.0.2.2"];
        let addresses = endpoints.usable(found.iter().map(|address| address.parse().unwrap()));
        assert!(endpoints.is_named());
        crate::golden::assert_golden("endpoints", &endpoints.objects(&addresses));
    }
}
