//! konnectivity's proxy-agent, on every worker.

use serde_json::{Value, json};

use super::parts::{
    NAMESPACE, account_subject, cluster_binding, grant, host_network_pod, service_account, subject, workload,
};
use crate::contract::route::TUNNEL_PROTOCOL;
use crate::operator::certificates::TUNNEL_USER;
use crate::operator::components::tunnel::{AGENT, AUDIENCE};
use crate::operator::plan::Plan;
use crate::pods::manifests::from_pod;

const HEALTH_PORT: u16 = 8093;
const TOKEN: &str = "/var/run/secrets/konnectivity";

/// With the rights of the servers, too.
pub fn objects(plan: &Plan) -> Vec<Value> {
    let (api, server) = (&plan.site.endpoint, subject("User", TUNNEL_USER));
    let tunnel = plan.site.tunnel.as_ref().map_or(api, |tunnel| &tunnel.endpoint);
    let flags = [
        ("proxy-server-host", &*tunnel.host),
        ("proxy-server-port", &tunnel.port.to_string()),
        ("alpn-proto", TUNNEL_PROTOCOL),
        ("ca-cert", "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"),
        ("service-account-token-path", &format!("{TOKEN}/token")),
        ("agent-identifiers", "host=$(NODE_IP)"),
        ("health-server-host", "127.0.0.1"),
        ("health-server-port", &HEALTH_PORT.to_string()),
        ("admin-bind-address", "127.0.0.1"),
        ("keepalive-time", "1m"),
        ("count-server-leases", "true"),
        // It dials only while it lacks a server, and must find a new one before that is ready.
        ("sync-interval", "250ms"),
        ("sync-interval-cap", "3s"),
        ("v", "2"),
    ];
    let health = |path: &str| json!({"host": "127.0.0.1", "port": HEALTH_PORT, "path": path});
    let container = json!({
        "name": AGENT,
        "image": plan.assignment.programs.konnectivity_agent,
        "args": flags.map(|(flag, value)| format!("--{flag}={value}")),
        "env": [
            from_pod("NODE_IP", "status.hostIP"),
            // So that logs can be read on a node where Services do not work.
            {"name": "KUBERNETES_SERVICE_HOST", "value": api.host},
            {"name": "KUBERNETES_SERVICE_PORT", "value": api.port.to_string()},
        ],
        "readinessProbe": {"httpGet": health("/readyz"), "periodSeconds": 2},
        "volumeMounts": [{"name": "token", "mountPath": TOKEN, "readOnly": true}],
    });
    let token = json!({"serviceAccountToken": {"path": "token", "audience": AUDIENCE}});
    let mut pod = host_network_pod(container, json!({"name": "token", "projected": {"sources": [token]}}));
    pod["serviceAccountName"] = AGENT.into();
    // The first signal only drains it, and its successor needs its ports.
    pod["terminationGracePeriodSeconds"] = 3.into();
    let leases =
        |verbs: &[&str]| json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": verbs});
    let mut objects = vec![
        service_account(AGENT),
        cluster_binding("airfield:konnectivity-server", "system:auth-delegator", server.clone()),
        workload(plan, "DaemonSet", AGENT, AGENT, &Value::Null, pod),
    ];
    let keep = leases(&["get", "list", "watch", "create", "update", "delete"]);
    objects.extend(grant(NAMESPACE, "airfield:konnectivity-server", keep, &[server]));
    objects.extend(grant(
        NAMESPACE,
        "airfield:konnectivity-agent",
        leases(&["list", "watch"]),
        &[account_subject(AGENT)],
    ));
    objects
}
