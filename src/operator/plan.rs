//! Everything that the components are rendered from, and what they render to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde::{Deserialize, Serialize};

use super::assignment::{Assignment, Restore, ServiceAddress};
use super::certificates::Certificates;
use super::keys::{Files, Keys};
use crate::api::control_plane::{ApiEndpoint, ControlPlaneSpec};
use crate::api::hosting::Component;
use crate::api::release::Version;

pub struct Plan {
    pub name: String,
    /// The control plane's own namespace.
    pub namespace: String,
    pub spec: ControlPlaneSpec,
    pub assignment: Assignment,
    pub site: Site,
    pub keys: Keys,
    pub certificates: Certificates,
    pub supplied: Files,
    pub restore: Option<Restore>,
    /// Whether etcd has held data, so that an empty one is a loss and no first start.
    pub has_data: bool,
}

impl Plan {
    /// Whether etcd waits for the data of a backup.
    pub fn is_restoring(&self) -> bool {
        self.restore.as_ref().is_some_and(|restore| !restore.loaded)
    }
}

/// The addresses that a runtime has set aside.
#[derive(Clone, Debug, PartialEq)]
pub struct Site {
    pub endpoint: ApiEndpoint,
    /// Whether `endpoint` works only inside the member.
    pub internal: bool,
    /// How the operator and the other components reach the API servers.
    pub local_url: String,
    /// More hosts by which the API servers are reached.
    pub names: Vec<String>,
    pub service: Option<ServiceAddress>,
    pub etcd: Vec<EtcdMember>,
    pub logs_url: Option<String>,
    /// How long the endpoint may go on sending connections to an API server that is stopping.
    pub drain_seconds: u32,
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

/// A component as it should run.
#[derive(Clone)]
pub struct Workload {
    pub component: Component,
    /// The component that must be wholly rolled out before this one is touched.
    pub after: Option<Component>,
    pub replicas: usize,
    /// `None` for what is no part of Kubernetes.
    pub version: Option<Version>,
    /// An image or a path.
    pub program: String,
    /// As in a container, `$(VARIABLE)` is expanded and `$$` is `$`. Every runtime provides FILES and DATA (folders),
    /// NAME (the instance's), HOST (its name on the network), IP, BIND, PORT and PEER_PORT.
    pub args: Vec<String>,
    pub files: Files,
    pub probe: Probe,
    /// Changes exactly when the instances must be replaced.
    pub revision: String,
    /// Whether this is an etcd that has held data, and so must not start a new cluster.
    pub has_data: bool,
    pub seed: Option<Seed>,
    pub rejoin: Option<Rejoin>,
}

/// How a member of etcd that has lost its volume gets back among the others.
#[derive(Clone)]
pub struct Rejoin {
    /// The client URLs of all members.
    pub members: Vec<String>,
    /// An image of Airfield itself, which asks them.
    pub program: String,
}

/// What to put in an empty `$(DATA)/etcd` before etcd starts.
#[derive(Clone)]
pub struct Seed {
    pub revision: i64,
    /// An image or a path of Airfield itself, which writes it.
    pub program: String,
}

/// An HTTPS request that succeeds when an instance is ready. The server's CA is the file `ca.crt`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    pub path: String,
    /// The file with the client's certificate and key, if one is needed.
    pub identity: Option<String>,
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
impl Plan {
    /// A plan with fresh keys. `spec` and `policy` are JSON.
    pub fn example(spec: serde_json::Value, policy: serde_json::Value, site: Site) -> Self {
        let spec: ControlPlaneSpec = serde_json::from_value(spec).unwrap();
        let version: Version = spec.version.parse().unwrap();
        let image = |name: &str| format!("images.test/{name}:{version}");
        let programs = super::assignment::Programs {
            operator: "images.test/airfield:1".into(),
            etcd: "images.test/etcd:3".into(),
            api_server: image("kube-apiserver"),
            controller_manager: image("kube-controller-manager"),
            scheduler: image("kube-scheduler"),
            kube_proxy: image("kube-proxy"),
            core_dns: "images.test/coredns:1".into(),
        };
        let policy = serde_json::from_value(policy).unwrap();
        let assignment =
            Assignment { uid: "uid".into(), version, programs, upgrade_started: None, objection: None, policy };
        let keys = Keys::load(&Keys::generate(&Files::new()).unwrap()).unwrap();
        let (name, namespace) = ("staging".into(), "airfield-cp-0123".into());
        let (certificates, supplied, restore, has_data) = Default::default();
        let mut plan =
            Self { name, namespace, spec, assignment, site, keys, certificates, supplied, restore, has_data };
        plan.renew(jiff::Timestamp::now());
        plan
    }

    pub fn renew(&mut self, now: jiff::Timestamp) {
        let lifetime = self.assignment.policy.certificate_lifetime.0;
        let wanted = super::certificates::wanted(&self.spec, &self.site, &self.keys, lifetime);
        self.certificates = self.certificates.renewed(&wanted, now).unwrap();
    }
}

#[cfg(test)]
impl Site {
    pub fn example() -> Self {
        Self {
            endpoint: ApiEndpoint { host: "192.0.2.1".into(), port: 6443 },
            internal: false,
            local_url: "https://192.0.2.1:6443".into(),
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
