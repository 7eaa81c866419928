//! The Services and NetworkPolicies of a control plane, and the addresses that follow from them.

use std::net::{IpAddr, SocketAddr};

use k8s_openapi::api::core::v1::Service;
use serde_json::{Value, json};

use super::manifests::{DATA, ETCD_PEER_PORT};
use crate::api::control_plane::{ApiEndpoint, ControlPlaneSpec, ServiceType};
use crate::api::hosting::{API_SERVER_PORT, Component};
use crate::api::names::SYSTEM_NAMESPACE;
use crate::api::reason::Reason;
use crate::contract::addresses::pods::{TUNNEL_SERVICE, etcd_host, port};
use crate::contract::{Policy, Problem, ServiceAddress};
use crate::operator::components::tunnel;
use crate::operator::networking::Networking;
use crate::operator::site::{EtcdMember, Site, Tunnel};
use crate::pods::egress;
use crate::pods::manifests::{object, selector};

const EXTERNAL_DNS: &str = "external-dns.alpha.kubernetes.io";

/// The Service in front of the API servers, at the `former` address if there is one.
pub fn endpoint(namespace: &str, networking: &Networking, former: Option<&ServiceAddress>) -> Value {
    let (service_type, pods) = (networking.service_type, selector(namespace, Component::ApiServer));
    let mut ports = vec![json!({"name": "https", "port": API_SERVER_PORT})];
    if networking.tunnel && !has_tunnel_service(networking) {
        ports.push(json!({"name": "tunnel", "port": tunnel::PORT}));
    }
    let mut spec = json!({"type": service_type, "selector": pods, "ports": ports});
    if let Some(former) = former {
        spec["clusterIP"] = json!(former.cluster_ip);
        if let Some(node_port) = former.node_port.filter(|_| service_type != ServiceType::ClusterIP) {
            spec["ports"][0]["nodePort"] = json!(node_port);
        }
    }
    let mut service = object("v1", "Service", namespace, Component::ApiServer.name(), spec);
    if let Some((host, target)) =
        networking.shared.as_ref().and_then(|it| Some((&it.host, it.gateway.dns_target.as_ref()?)))
    {
        service["metadata"]["annotations"] =
            json!({format!("{EXTERNAL_DNS}/hostname"): host, format!("{EXTERNAL_DNS}/target"): target});
    }
    service
}

/// A second load balancer would cost money, so there the tunnel is a port of the first.
pub fn has_tunnel_service(networking: &Networking) -> bool {
    networking.tunnel && networking.service_type != ServiceType::LoadBalancer
}

pub fn tunnel_service(namespace: &str, networking: &Networking) -> Value {
    let spec = json!({
        "type": networking.service_type,
        // Agents must be connected by the time that a new API server gets requests.
        "publishNotReadyAddresses": true,
        "selector": selector(namespace, Component::ApiServer),
        "ports": [{"name": "tunnel", "port": tunnel::PORT}],
    });
    object("v1", "Service", namespace, TUNNEL_SERVICE, spec)
}

/// The other Services, and who may connect to what.
pub fn others(namespace: &str, networking: &Networking, settings: &Policy) -> Vec<Value> {
    let pods = |component| json!({"matchLabels": selector(namespace, component)});
    let from = |component| json!({"podSelector": pods(component)});
    let system = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": SYSTEM_NAMESPACE}}});
    let policy = |name, pods, ingress| {
        let spec = json!({"podSelector": pods, "policyTypes": ["Ingress"], "ingress": ingress});
        object("networking.k8s.io/v1", "NetworkPolicy", namespace, name, spec)
    };
    let etcd = json!({
        "clusterIP": "None",
        // Members must find each other before any is ready.
        "publishNotReadyAddresses": true,
        "selector": selector(namespace, Component::Etcd),
        "ports": [{"name": "client", "port": port(Component::Etcd)}, {"name": "peer", "port": ETCD_PEER_PORT}],
    });
    let to_etcd = json!([
        {"from": [from(Component::ApiServer), from(Component::Operator), from(Component::Etcd), system], "ports": [{"port": port(Component::Etcd)}]},
        {"from": [from(Component::Etcd)], "ports": [{"port": ETCD_PEER_PORT}]},
    ]);
    let open = [API_SERVER_PORT].into_iter().chain(networking.tunnel.then_some(tunnel::PORT));
    let to_api_server = json!([{"ports": Vec::from_iter(open.map(|port| json!({"port": port})))}]);
    let mut objects = vec![
        object("v1", "Service", namespace, Component::Etcd.name(), etcd),
        policy("default-deny", json!({}), json!([])),
        policy(Component::ApiServer.name(), pods(Component::ApiServer), to_api_server),
        policy(Component::Etcd.name(), pods(Component::Etcd), to_etcd),
        egress::of_api_server(namespace, settings),
    ];
    objects.extend(has_tunnel_service(networking).then(|| tunnel_service(namespace, networking)));
    objects
}

/// `for_tunnel` is the Service that has the tunnel's port, if that is wanted.
pub fn site(
    namespace: &str,
    spec: &ControlPlaneSpec,
    service: &Service,
    for_tunnel: Option<&Service>,
    node: Option<&String>,
) -> Result<Site, Problem> {
    let (endpoint, local) = addresses(service, API_SERVER_PORT, node)?;
    let tunnel = for_tunnel.map(|service| addresses(service, tunnel::PORT, node)).transpose()?;
    let (cluster_ip, node) = (local.ip().to_string(), node.filter(|node| **node == endpoint.host).cloned());
    let member = |ordinal| EtcdMember {
        name: format!("etcd-{ordinal}"),
        host: etcd_host(&format!("etcd-{ordinal}"), namespace),
        client_port: port(Component::Etcd),
        peer_port: ETCD_PEER_PORT,
    };
    Ok(Site {
        internal: endpoint.host == cluster_ip,
        local,
        shared: None,
        tunnel: tunnel.map(|(endpoint, local)| Tunnel { endpoint, local, socket: format!("{DATA}/tunnel.sock") }),
        names: vec![cluster_ip.clone(), format!("{}.{namespace}.svc", Component::ApiServer.name())],
        service: Some(ServiceAddress { cluster_ip, node_port: node_port(service, API_SERVER_PORT), node }),
        endpoint,
        etcd: (0..spec.datastore.replicas).map(member).collect(),
        logs_url: None,
        drain_seconds: 5,
    })
}

/// Where a port of `service` is reached from outside the member, if it is, and from inside.
fn addresses(service: &Service, port: u16, node: Option<&String>) -> Result<(ApiEndpoint, SocketAddr), Problem> {
    let waiting = |what: &str| Problem::new(Reason::WaitingForAddress, format!("The Service has no {what} yet"));
    let declared = service.spec.clone().unwrap_or_default();
    let cluster_ip: IpAddr = declared.cluster_ip.and_then(|it| it.parse().ok()).ok_or_else(|| waiting("ClusterIP"))?;
    let (host, outer_port) = match declared.type_.as_deref() {
        Some("NodePort") => (
            node.cloned().ok_or_else(|| waiting("node address"))?,
            node_port(service, port).ok_or_else(|| waiting("node port"))?,
        ),
        Some("LoadBalancer") => {
            let ingress =
                service.status.as_ref().and_then(|status| status.load_balancer.as_ref()?.ingress.as_ref()?.first());
            let host = ingress.and_then(|ingress| ingress.ip.clone().or_else(|| ingress.hostname.clone()));
            (host.ok_or_else(|| waiting("address from a load balancer"))?, port.into())
        }
        _ => (cluster_ip.to_string(), port.into()),
    };
    Ok((ApiEndpoint { host, port: outer_port }, (cluster_ip, port).into()))
}

fn node_port(service: &Service, port: u16) -> Option<i32> {
    service.spec.as_ref()?.ports.as_ref()?.iter().find(|it| it.port == i32::from(port))?.node_port
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_endpoints_follow_the_type_of_the_service() {
        let spec = serde_json::from_value(json!({"version": "1.34.3"})).unwrap();
        let endpoint = |type_: &str, ingress| {
            let ports = json!([{"port": 8132, "nodePort": 30002}, {"port": 6443, "nodePort": 30001}]);
            let declared = json!({"type": type_, "clusterIP": "10.0.0.9", "ports": ports});
            let service = json!({"spec": declared, "status": {"loadBalancer": {"ingress": ingress}}});
            let service = serde_json::from_value(service).unwrap();
            let site = site("ns", &spec, &service, Some(&service), Some(&"fd00::1".to_owned()));
            let site = site.map_err(|problem| problem.reason)?;
            Ok((site.endpoint.url(), site.tunnel.unwrap().endpoint.port, site.internal))
        };
        assert_eq!(endpoint("ClusterIP", json!([])), Ok(("https://10.0.0.9:6443".into(), 8132, true)));
        assert_eq!(endpoint("NodePort", json!([])), Ok(("https://[fd00::1]:30001".into(), 30002, false)));
        assert_eq!(
            endpoint("LoadBalancer", json!([{"hostname": "lb.test"}])),
            Ok(("https://lb.test:6443".into(), 8132, false))
        );
        assert_eq!(endpoint("LoadBalancer", json!([])), Err(Reason::WaitingForAddress));
    }

    #[test]
    fn the_manifests_match_their_golden_file() {
        let mut shared = Site::shared_example().shared;
        shared.iter_mut().for_each(|shared| shared.gateway.dns_target = Some("gateway.planes.test".into()));
        let networking = Networking { service_type: ServiceType::ClusterIP, shared, tunnel: true };
        let (namespace, mut policy) = ("airfield-cp-0123", Policy::default());
        policy.denied_networks = policy.denied_to(&[], true);
        let objects = [vec![endpoint(namespace, &networking, None)], others(namespace, &networking, &policy)];
        crate::golden::assert_golden("network", &objects.concat());
    }
}
