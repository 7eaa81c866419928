//! Leads the Service `kubernetes` to the control plane's endpoint, or to the proxy on each node.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::node_proxy;
use crate::api::control_plane::ApiEndpoint;
use crate::operator::plan::Plan;
use crate::reconcile::manifest::{delete_if_applied, ensure, ensure_all, was_last_applied};

/// Annotation: the URL that the addresses came from.
const ENDPOINT: &str = "airfield.dev/endpoint";
const CONTROLLERS_SLICES: &str =
    "kubernetes.io/service-name=kubernetes,endpointslice.kubernetes.io/managed-by=endpointslice-controller.k8s.io";
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Endpoints {
    endpoint: ApiEndpoint,
    /// Whether the Service's own address is.
    is_ipv6: bool,
    is_proxied: bool,
}

impl Endpoints {
    pub fn of(plan: &Plan) -> Self {
        let is_ipv6 = plan.spec.network.service_cidr.contains(':');
        Self { endpoint: plan.site.dialed(), is_ipv6, is_proxied: node_proxy::is_wanted(plan) }
    }

    /// Whether the addresses can change while the endpoint stays, as a cloud's load balancer's do.
    pub fn is_named(&self) -> bool {
        !self.is_proxied && self.endpoint.host.parse::<IpAddr>().is_err()
    }

    pub async fn keep(&self, client: &Client) -> kube::Result<()> {
        let proxied = service(json!({"selector": {"k8s-app": node_proxy::NAME}, "internalTrafficPolicy": "Local"}));
        let (plain, live) =
            (service(json!({})), Api::<Service>::namespaced(client.clone(), "default").get_opt("kubernetes").await?);
        let has = |manifest| live.as_ref().is_some_and(|live| was_last_applied(live, manifest));
        if self.is_proxied {
            if !has(&proxied) {
                self.withdraw(client).await?;
            }
            return ensure(client, &proxied).await;
        } else if has(&proxied) || has(&plain) {
            ensure(client, &plain).await?;
            // Kubernetes leaves its slices behind when a Service loses its selector.
            let left = ListParams::default().labels(CONTROLLERS_SLICES);
            Api::<EndpointSlice>::namespaced(client.clone(), "default")
                .delete_collection(&DeleteParams::default(), &left)
                .await?;
        }
        self.keep_addresses(client).await
    }

    async fn withdraw(&self, client: &Client) -> kube::Result<()> {
        let objects = self.objects(&BTreeSet::new());
        futures::future::try_join_all(objects.iter().map(|it| delete_if_applied(client, it))).await.map(drop)
    }

    async fn keep_addresses(&self, client: &Client) -> kube::Result<()> {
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
        if addresses.is_empty() {
            // Those of an earlier endpoint, as after a restore, would lead to another control plane.
            return self.withdraw(client).await;
        }
        ensure_all(client, &self.objects(&addresses)).await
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

/// The fields of the Service that are the operator's. The API servers make it, and keep the rest.
fn service(spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "kubernetes", "namespace": "default"}, "spec": spec})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usable_addresses_of_a_name_go_into_both_objects() {
        let endpoints = Endpoints {
            endpoint: ApiEndpoint { host: "lb.test".into(), port: 443 },
            is_ipv6: false,
            is_proxied: false,
        };
        let found = ["192.0.2.2", "127.0.0.1", "fd00::1", "169.254.0.1", "192.0.2.1", "192.0.2.2"];
        let addresses = endpoints.usable(found.iter().map(|address| address.parse().unwrap()));
        assert!(endpoints.is_named());
        crate::golden::assert_golden("endpoints", &endpoints.objects(&addresses));
    }
}
