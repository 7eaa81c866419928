//! Leaf certificates. Each is issued again when what it should say changes, or two thirds of its life are over.

use jiff::Timestamp;

use super::keys::Keys;
use super::site::{Site, nth_address};
use crate::api::control_plane::ControlPlaneSpec;
use crate::api::hosting::SERVER_NAME;
use crate::api::level::ADMIN_GROUP;
use crate::contract::secrets::{self, ETCD_CLIENT, Files};
use crate::pki::{self, Authority, Certificate, Identity, Leaf};

pub const ETCD: &str = "etcd";
pub const API_SERVER: &str = "kube-apiserver";
pub const KUBELET_CLIENT: &str = "kube-apiserver-kubelet-client";
pub const FRONT_PROXY_CLIENT: &str = "front-proxy-client";
pub const CONTROLLER_MANAGER: &str = "kube-controller-manager";
pub const SCHEDULER: &str = "kube-scheduler";
pub const ADMIN: &str = "admin";
pub const OPERATOR: &str = "operator";
pub const TUNNEL: &str = "konnectivity-server";
pub const TUNNEL_USER: &str = "system:konnectivity-server";

#[derive(Clone, Default, PartialEq)]
pub struct Certificates(pub Files);

impl Certificates {
    /// These certificates, with any that is missing, wrong or due issued anew.
    pub fn renewed(&self, wanted: &[Wanted<'_>], now: Timestamp) -> Result<Self, pki::Error> {
        let mut files = Files::new();
        for (name, issuer, leaf) in wanted {
            let held = self.identity(name);
            let keep = !held.key.is_empty() && issuer.is_current(&held.cert, leaf, now);
            let identity = if keep { held } else { issuer.issue(leaf)? };
            files.extend([(format!("{name}.crt"), identity.cert), (format!("{name}.key"), identity.key)]);
        }
        Ok(Self(files))
    }

    pub fn identity(&self, name: &str) -> Identity {
        let file = |extension| self.0.get(&format!("{name}.{extension}")).cloned().unwrap_or_default();
        Identity { cert: file("crt"), key: file("key") }
    }

    pub fn bundle(&self, name: &str) -> String {
        secrets::bundle(&self.0, name)
    }

    pub fn parsed(&self) -> impl Iterator<Item = Certificate> {
        self.0.values().filter_map(|pem| Certificate::parse(pem).ok())
    }
}

pub type Wanted<'a> = (&'static str, &'a Authority, Leaf);

pub fn wanted<'a>(
    spec: &ControlPlaneSpec,
    site: &Site,
    keys: &'a Keys,
    lifetime: std::time::Duration,
) -> Vec<Wanted<'a>> {
    let client = |user, groups: &[&str]| Leaf::client(user, groups, lifetime);
    let controller = |user| Leaf::server(user, ["127.0.0.1"], lifetime).also_client();
    let etcd_hosts = site.etcd.iter().map(|member| member.host.as_str()).chain(["127.0.0.1"]);
    // Clients and kubelets may not trust a new CA until the rotation completes.
    let (for_outside, keys) = (&keys.current.cluster, keys.signing());
    let mut wanted = vec![
        (ETCD, &keys.etcd, Leaf::server(ETCD, etcd_hosts, lifetime).also_client()),
        (ETCD_CLIENT, &keys.etcd, client(ETCD_CLIENT, &[])),
        (API_SERVER, for_outside, Leaf::server(API_SERVER, api_server_names(spec, site), lifetime)),
        (KUBELET_CLIENT, for_outside, client(KUBELET_CLIENT, &[])),
        (FRONT_PROXY_CLIENT, &keys.front_proxy, client(FRONT_PROXY_CLIENT, &[])),
        (CONTROLLER_MANAGER, &keys.cluster, controller("system:kube-controller-manager")),
        (SCHEDULER, &keys.cluster, controller("system:kube-scheduler")),
        (ADMIN, &keys.cluster, client("kubernetes-admin", &[ADMIN_GROUP])),
        (OPERATOR, &keys.cluster, client("system:airfield-operator", &["system:masters"])),
    ];
    wanted.extend(site.tunnel.as_ref().map(|_| (TUNNEL, &keys.cluster, client(TUNNEL_USER, &[]))));
    wanted
}

fn api_server_names(spec: &ControlPlaneSpec, site: &Site) -> std::collections::BTreeSet<String> {
    let service = format!("kubernetes.default.svc.{}", spec.network.dns_domain);
    [SERVER_NAME, "kubernetes.default", "kubernetes.default.svc", &service, "localhost", "127.0.0.1"]
        .into_iter()
        .chain(
            [&site.endpoint.host].into_iter().chain(&site.names).chain(&spec.api_server.extra_sans).map(String::as_str),
        )
        .map(str::to_owned)
        .chain(site.tunnel.as_ref().map(|tunnel| tunnel.endpoint.host.clone()))
        .chain(nth_address(&spec.network.service_cidr, 1).map(|address| address.to_string()))
        .collect()
}
