//! The addresses of a control plane.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::networking::Shared;
use crate::api::control_plane::ApiEndpoint;
use crate::contract::ServiceAddress;

/// The addresses that a runtime has set aside.
#[derive(Clone, Debug, PartialEq)]
pub struct Site {
    pub endpoint: ApiEndpoint,
    /// Whether `endpoint` works only inside the member.
    pub internal: bool,
    /// How the operator, the gateway and the other components reach the API servers.
    pub local: SocketAddr,
    /// Set if `endpoint` is on the member's gateway.
    pub shared: Option<Shared>,
    pub tunnel: Option<Tunnel>,
    /// More hosts by which the API servers are reached.
    pub names: Vec<String>,
    pub service: Option<ServiceAddress>,
    pub etcd: Vec<EtcdMember>,
    pub logs_url: Option<String>,
    /// How long the endpoint may go on sending connections to an API server that is stopping.
    pub drain_seconds: u32,
}

impl Site {
    /// The same API servers and tunnel, published on the gateway.
    pub fn behind(mut self, shared: Shared) -> Self {
        self.endpoint = ApiEndpoint { host: shared.host.clone(), port: shared.gateway.port.into() };
        self.tunnel.iter_mut().for_each(|tunnel| tunnel.endpoint = self.endpoint.clone());
        Self { internal: false, shared: Some(shared), ..self }
    }

    /// What a client dials to reach `endpoint`.
    pub fn dialed(&self) -> ApiEndpoint {
        self.shared.as_ref().map_or_else(|| self.endpoint.clone(), |shared| shared.gateway.dialed(&shared.host))
    }

    pub fn local_url(&self) -> String {
        format!("https://{}", self.local)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tunnel {
    /// What agents dial.
    pub endpoint: ApiEndpoint,
    /// What the gateway dials.
    pub local: SocketAddr,
    /// The path of the socket between an API server and the proxy-server beside it.
    pub socket: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct EtcdMember {
    pub name: String,
    pub host: String,
    pub client_port: u16,
    pub peer_port: u16,
}

impl EtcdMember {
    pub fn client_url(&self) -> String {
        format!("https://{}:{}", self.host, self.client_port)
    }
}

/// The address at `offset` in a range such as 10.96.0.0/16.
pub fn nth_address(cidr: &str, offset: u32) -> Option<IpAddr> {
    let (address, prefix) = cidr.split_once('/')?;
    let prefix: u32 = prefix.parse().ok()?;
    match address.parse().ok()? {
        IpAddr::V4(address) => {
            let hosts = u32::MAX.checked_shr(prefix).filter(|hosts| offset <= *hosts)?;
            Some(Ipv4Addr::from(address.to_bits() & !hosts | offset).into())
        }
        IpAddr::V6(address) => {
            let hosts = u128::MAX.checked_shr(prefix).filter(|hosts| u128::from(offset) <= *hosts)?;
            Some(Ipv6Addr::from(address.to_bits() & !hosts | u128::from(offset)).into())
        }
    }
}

#[cfg(test)]
impl Site {
    pub fn example() -> Self {
        Self {
            endpoint: ApiEndpoint { host: "192.0.2.1".into(), port: 6443 },
            internal: false,
            local: ([192, 0, 2, 1], 6443).into(),
            shared: None,
            tunnel: None,
            names: Vec::new(),
            service: None,
            etcd: vec![EtcdMember {
                name: "etcd-0".into(),
                host: "etcd-0.etcd".into(),
                client_port: 2379,
                peer_port: 2380,
            }],
            logs_url: None,
            drain_seconds: 5,
        }
    }

    /// On a gateway, with a tunnel.
    pub fn shared_example() -> Self {
        let (site, local) = (Self::example(), ([192, 0, 2, 2], 8132).into());
        let tunnel = Some(Tunnel { endpoint: site.endpoint.clone(), local, socket: "/data/tunnel.sock".into() });
        let gateway = serde_json::from_value(serde_json::json!({"domain": "planes.test", "port": 443})).unwrap();
        Self { tunnel, ..site }.behind(Shared { host: "staging.shop.planes.test".into(), gateway })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_count_from_the_start_of_the_range() {
        let nth = |cidr, offset| nth_address(cidr, offset).map(|address| address.to_string());
        assert_eq!(nth("10.96.3.7/16", 10).as_deref(), Some("10.96.0.10"));
        assert_eq!(nth("fd00::/112", 1).as_deref(), Some("fd00::1"));
        assert_eq!([nth("10.0.0.0/30", 10), nth("10.0.0.0/32", 1), nth("10.0.0.0", 1)], [None, None, None]);
    }
}
