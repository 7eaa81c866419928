//! Leads the Service `kubernetes` to the gateway, through an HAProxy on each node.
//!
//! A pod dials that Service by its address, so it sends no server name. HAProxy puts the name in a PROXY protocol
//! header, before the untouched TLS stream.

use serde_json::{Value, json};

use super::parts::{NAMESPACE, config_map, host_network_pod, workload};
use crate::api::control_plane::ApiEndpoint;
use crate::api::hosting::API_SERVER_PORT;
use crate::operator::plan::Plan;
use crate::pods::manifests::from_pod;

pub const NAME: &str = "apiserver-proxy";

/// A gateway that is dialed without its name is on loopback, where no worker reaches it.
pub fn is_wanted(plan: &Plan) -> bool {
    plan.site.shared.as_ref().is_some_and(|shared| shared.gateway.address.is_none())
}

pub fn objects(plan: &Plan) -> Vec<Value> {
    let ApiEndpoint { host, port } = &plan.site.endpoint;
    let family = if plan.spec.network.service_cidr.contains(':') { "ipv6" } else { "ipv4" };
    // The API servers keep the Service's target port equal to their own.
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
    bind "$NODE_IP:{API_SERVER_PORT}"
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
        "env": [from_pod("NODE_IP", "status.podIP")],
        "volumeMounts": [{"name": "config", "mountPath": "/etc/haproxy"}],
    });
    let mut pod = host_network_pod(container, json!({"name": "config", "configMap": {"name": NAME}}));
    pod["automountServiceAccountToken"] = false.into();
    let mut set = workload(plan, "DaemonSet", NAME, NAME, &files, pod);
    // Two can listen on one port, so a node is never without.
    set["spec"]["updateStrategy"] = json!({"rollingUpdate": {"maxSurge": "25%", "maxUnavailable": 0}});
    vec![set, config_map(NAMESPACE, NAME, files)]
}
