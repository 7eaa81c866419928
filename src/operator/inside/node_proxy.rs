//! Leads the Service `kubernetes` to the gateway, through an HAProxy on each node.
//!
//! A pod dials that Service by its address, so it sends no server name. HAProxy puts the name in a PROXY protocol
//! header, before the untouched TLS stream.

use serde_json::{Value, json};

use super::parts::{NAMESPACE, config_map, host_network_pod, workload};
use crate::api::control_plane::ApiEndpoint;
use crate::api::hosting::API_SERVER_PORT;
use crate::operator::plan::Plan;

const NAME: &str = "apiserver-proxy";
/// Every node has the same address on its loopback interface. No network routes these, and Endpoints may hold them.
const IPV4: &str = "250.0.64.43";
const IPV6: &str = "fd61:6972:6669::6443";

/// A gateway that is dialed without its name is on loopback, where no worker reaches it.
pub fn is_wanted(plan: &Plan) -> bool {
    plan.site.shared.as_ref().is_some_and(|shared| shared.gateway.address.is_none())
}

/// Where the proxy of any node listens.
pub fn endpoint(plan: &Plan) -> ApiEndpoint {
    ApiEndpoint { host: if plan.spec.network.is_ipv6() { IPV6 } else { IPV4 }.into(), port: API_SERVER_PORT.into() }
}

pub fn objects(plan: &Plan) -> Vec<Value> {
    let ApiEndpoint { host, port } = &plan.site.endpoint;
    let (address, family) = (endpoint(plan).host, if plan.spec.network.is_ipv6() { "ipv6" } else { "ipv4" });
    let configuration = format!(
        r#"global
    maxconn 8000
    nbthread 1
resolvers node
    parse-resolv-conf
    hold nx 1h
    hold refused 1h
    hold timeout 1h
    hold other 1h
    timeout resolve 10s
listen kubernetes
    mode tcp
    bind {address}:{API_SERVER_PORT}
    option tcpka
    timeout connect 5s
    timeout client 24h
    timeout server 24h
    unique-id-format {host}
    server gateway {host}:{port} resolvers node resolve-prefer {family} init-addr libc,none send-proxy-v2 proxy-v2-options unique-id
"#
    );
    let files = json!({"haproxy.cfg": configuration});
    let container = json!({
        "name": NAME,
        "image": plan.assignment.programs.haproxy,
        "command": ["haproxy", "-W", "-db", "-f", "/etc/haproxy/haproxy.cfg"],
        "volumeMounts": [{"name": "config", "mountPath": "/etc/haproxy"}],
    });
    let mut pod = host_network_pod(container, json!({"name": "config", "configMap": {"name": NAME}}));
    pod["automountServiceAccountToken"] = false.into();
    let mut add_address = json!({
        "name": "add-address",
        "image": plan.assignment.programs.haproxy,
        "command": ["ip", "address", "replace", address, "scope", "host", "dev", "lo"],
        "resources": pod["containers"][0]["resources"],
        "securityContext": pod["containers"][0]["securityContext"],
    });
    add_address["securityContext"]["runAsUser"] = 0.into();
    add_address["securityContext"]["capabilities"]["add"] = json!(["NET_ADMIN"]);
    pod["initContainers"] = json!([add_address]);
    let mut set = workload(plan, "DaemonSet", NAME, NAME, &files, pod);
    // Two can listen on one port, so a node is never without.
    set["spec"]["updateStrategy"] = json!({"rollingUpdate": {"maxSurge": "25%", "maxUnavailable": 0}});
    vec![set, config_map(NAMESPACE, NAME, files)]
}
