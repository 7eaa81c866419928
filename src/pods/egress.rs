//! What an API server may dial. A hosted cluster's administrator chooses that, through webhooks and `nodes/proxy`.

use serde_json::{Value, json};

use super::manifests::{object, selector};
use crate::api::hosting::Component;
use crate::contract::Policy;

/// Where the DNS pods of the usual distributions listen, behind their Service's port 53.
const DNS_PORTS: [u16; 4] = [53, 1053, 5353, 8053];
const DNS_NAMESPACES: [&str; 2] = ["kube-system", "openshift-dns"];
/// A node's own DNS cache has such an address.
const LINK_LOCAL: &str = "169.254.0.0/16";

pub fn of_api_server(namespace: &str, policy: &Policy) -> Value {
    let denied = policy.all_denied_networks().into_iter();
    let (v6, v4): (Vec<_>, Vec<_>) = denied.partition(|network| network.0.addr().is_ipv6());
    let dns = |protocol: &str| DNS_PORTS.map(|port| json!({"port": port, "protocol": protocol}));
    let is_for_dns = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": DNS_NAMESPACES});
    let egress = json!([
        {"to": [{"podSelector": {}}]},
        // A tenant can make it dial only TCP, so UDP may go wherever the member has its DNS.
        {"ports": dns("UDP")},
        {"to": [{"namespaceSelector": {"matchExpressions": [is_for_dns]}}], "ports": dns("TCP")},
        {"to": [{"ipBlock": {"cidr": LINK_LOCAL}}], "ports": [{"port": 53, "protocol": "TCP"}]},
        {"to": [{"ipBlock": {"cidr": "0.0.0.0/0", "except": v4}}, {"ipBlock": {"cidr": "::/0", "except": v6}}]},
    ]);
    let pods = json!({"matchLabels": selector(namespace, Component::ApiServer)});
    let spec = json!({"podSelector": pods, "policyTypes": ["Egress"], "egress": egress});
    object("networking.k8s.io/v1", "NetworkPolicy", namespace, "kube-apiserver-egress", spec)
}
