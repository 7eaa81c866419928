//! Everything that the components are rendered from.

use std::time::Duration;

use super::certificates::{Certificates, OPERATOR};
use super::keys::Keys;
use super::site::Site;
use crate::api::control_plane::ControlPlaneSpec;
use crate::contract::secrets::Files;
use crate::contract::{Assignment, Maintenance, Restore};
use crate::pki::{self, Authority};

/// Longer than an API server takes to give up by itself.
const READ_TIMEOUT: Duration = Duration::from_secs(70);

pub struct Plan {
    pub name: String,
    /// The control plane's own namespace.
    pub namespace: String,
    pub spec: ControlPlaneSpec,
    pub assignment: Assignment,
    pub site: Site,
    pub keys: Keys,
    /// What `keys` was loaded from.
    pub key_files: Files,
    pub certificates: Certificates,
    pub supplied: Files,
    pub restore: Option<Restore>,
    pub maintenance: Option<Maintenance>,
    /// Whether etcd has held data, so that an empty one is a loss and no first start.
    pub has_data: bool,
    pub verifies_kubelets: bool,
}

impl Plan {
    /// The operator's own way into the hosted cluster.
    pub fn client(&self) -> kube::Result<kube::Client> {
        let (ca, identity) = (self.keys.published_cas(Authority::cert_pem), self.certificates.bundle(OPERATOR));
        let mut config = pki::client_config(&self.site.local_url(), &ca, Some(&identity))?;
        config.read_timeout = Some(READ_TIMEOUT);
        config.try_into()
    }

    /// The CAs of kubelets' serving certificates, if the API servers verify those.
    pub fn kubelet_cas(&self) -> Option<String> {
        self.verifies_kubelets.then(|| self.keys.trusted(|it| it.kubelet.as_ref().map_or("", Authority::cert_pem)))
    }

    /// Whether etcd waits for the data of a backup.
    pub fn is_restoring(&self) -> bool {
        self.restore.as_ref().is_some_and(|restore| !restore.loaded)
    }
}

#[cfg(test)]
impl Plan {
    /// A plan with fresh keys. `spec` and `policy` are JSON.
    pub fn example(spec: serde_json::Value, policy: serde_json::Value, site: Site) -> Self {
        let spec: ControlPlaneSpec = serde_json::from_value(spec).unwrap();
        let version: crate::api::release::Version = spec.version.parse().unwrap();
        let image = |name: &str| format!("images.test/{name}:{version}");
        let programs = crate::contract::Programs {
            operator_build: None,
            operator: "images.test/airfield:1".into(),
            etcd: "images.test/etcd:3".into(),
            api_server: image("kube-apiserver"),
            controller_manager: image("kube-controller-manager"),
            scheduler: image("kube-scheduler"),
            kube_proxy: image("kube-proxy"),
            core_dns: "images.test/coredns:1".into(),
            konnectivity_server: "images.test/proxy-server:1".into(),
            konnectivity_agent: "images.test/proxy-agent:1".into(),
            haproxy: "images.test/haproxy:1".into(),
        };
        let policy = serde_json::from_value(policy).unwrap();
        let assignment = Assignment::new("uid".into(), version, programs, policy);
        let key_files = super::keys::Generation::generate(&Files::new(), "").unwrap();
        let keys = Keys::load(&key_files).unwrap();
        let (name, namespace) = ("staging".into(), "airfield-cp-0123".into());
        let (certificates, supplied, restore, maintenance, has_data) = Default::default();
        let mut plan = Self {
            verifies_kubelets: spec.api_server.verify_kubelets.unwrap_or_default(),
            name,
            namespace,
            spec,
            assignment,
            site,
            keys,
            key_files,
            certificates,
            supplied,
            restore,
            maintenance,
            has_data,
        };
        plan.renew(jiff::Timestamp::now());
        plan
    }

    pub fn renew(&mut self, now: jiff::Timestamp) {
        let lifetime = self.assignment.policy.certificate_lifetime.0;
        let wanted = super::certificates::wanted(&self.spec, &self.site, &self.keys, lifetime);
        self.certificates = self.certificates.renewed(&wanted, now).unwrap();
    }
}
