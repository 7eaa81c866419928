//! konnectivity's proxy-server, through which the API server beside it dials everything in the hosted cluster.

use kube::config::{AuthInfo, Cluster};
use serde_json::json;

use super::rendered::Rendered;
use crate::operator::certificates::TUNNEL;
use crate::operator::plan::Plan;
use crate::operator::site::Tunnel;
use crate::operator::workload::{ExtraPort, Sidecar};
use crate::pki::single_context;
use crate::reconcile::manifest::{string_map, to_json};

/// Where agents connect to an API server's pod.
pub const PORT: u16 = 8132;
/// The name of the agents' ServiceAccount in `kube-system`.
pub const AGENT: &str = "konnectivity-agent";
pub const AUDIENCE: &str = "system:konnectivity-server";

pub(super) fn add(plan: &Plan, tunnel: &Tunnel, api_server: &mut Rendered) {
    let connection = json!({"proxyProtocol": "GRPC", "transport": {"uds": {"udsName": tunnel.socket}}});
    let egress = json!({
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": connection}],
    });
    // By the Service, so that it admits agents before its own API server is ready. Paths are relative to the file.
    let (file, server) = (|name: &str| Some(name.to_owned()), Some(plan.site.local_url()));
    let cluster = Cluster { server, certificate_authority: file("ca.crt"), ..Cluster::default() };
    let user =
        AuthInfo { client_certificate: file("tunnel.pem"), client_key: file("tunnel.pem"), ..AuthInfo::default() };
    api_server.files.extend(string_map([
        ("egress.json", &egress.to_string()),
        ("tunnel.pem", &plan.certificates.bundle(TUNNEL)),
        ("tunnel.kubeconfig", &to_json(&single_context(TUNNEL, cluster, user)).to_string()),
    ]));
    api_server.flags.extend(string_map([("egress-selector-config-file", "$(FILES)/egress.json")]));
    let flags = [
        ("mode", "grpc"),
        ("uds-name", &tunnel.socket),
        ("server-port", "0"),
        ("agent-port", "$(TUNNEL_PORT)"),
        ("health-bind-address", "127.0.0.1"),
        ("cluster-cert", "$(FILES)/serving.pem"),
        ("cluster-key", "$(FILES)/serving.pem"),
        ("kubeconfig", "$(FILES)/tunnel.kubeconfig"),
        // Each connection of each agent takes a TokenReview.
        ("kubeconfig-qps", "100"),
        ("kubeconfig-burst", "200"),
        ("agent-namespace", "kube-system"),
        ("agent-service-account", AGENT),
        ("authentication-audience", AUDIENCE),
        // A kubelet is reached through the agent on its own node, so nodes need not reach each other.
        ("proxy-strategies", "destHost,default"),
        ("keepalive-time", "30s"),
        // Agents count the Leases, and so learn of a new server at once.
        ("enable-lease-controller", "true"),
        ("server-id", "$(NAME)"),
        ("v", "2"),
    ];
    api_server.extra_ports.push(ExtraPort { variable: "TUNNEL_PORT", in_pod: PORT });
    api_server.sidecars.push(Sidecar {
        name: TUNNEL.to_owned(),
        program: plan.assignment.programs.konnectivity_server.clone(),
        args: flags.map(|(flag, value)| format!("--{flag}={value}")).into(),
    });
}
