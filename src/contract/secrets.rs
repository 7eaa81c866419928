//! The Secrets in a control plane's own namespace, and the files in them.

use std::collections::BTreeMap;

use crate::api::credential::Credential;

/// File contents by name.
pub type Files = BTreeMap<String, String>;

/// Holds the CAs and keys, and the state of their rotation. For a restore, the manager writes it first.
pub const KEYS_SECRET: &str = "pki";
/// Holds the leaf certificates, each as `<name>.crt` and `<name>.key`.
pub const CERTIFICATES_SECRET: &str = "certificates";
/// Holds the manager's copies of what the spec names.
pub const SUPPLIED_SECRET: &str = "supplied";
/// The manager copies this to `<name>-kubeconfig`.
pub const KUBECONFIG_SECRET: &str = "kubeconfig";
pub const KUBECONFIG_KEY: &str = "value";
/// For a Shared control plane, the same kubeconfig past the gateway, where the manager counts as no client. It is not copied.
pub const LOCAL_KUBECONFIG_KEY: &str = "local";

// Each is the stem of `<name>.crt` and `<name>.key`, among the keys and among the supplied copies.
pub const CLUSTER_CA: &str = "ca";
pub const ETCD_CA: &str = "etcd-ca";
pub const FRONT_PROXY_CA: &str = "front-proxy-ca";
pub const SERVICE_ACCOUNT: &str = "service-account";
pub const ENCRYPTION: &str = "encryption";
/// The client certificate for an external etcd, and the stem of `<name>-ca.crt`. Only ever supplied.
pub const EXTERNAL_ETCD: &str = "external-etcd";

/// The leaf certificate with which the API servers, the operator and the manager reach the control plane's own etcd.
pub const ETCD_CLIENT: &str = "etcd-client";

/// A certificate and its key in one text, so that a program that reloads them never sees half a renewal.
pub fn bundle(files: &Files, name: &str) -> String {
    ["crt", "key"].iter().filter_map(|extension| files.get(&format!("{name}.{extension}")).cloned()).collect()
}

/// The stem of a credential's files.
pub fn stem(credential: Credential) -> &'static str {
    match credential {
        Credential::ClusterCA => CLUSTER_CA,
        Credential::EtcdCA => ETCD_CA,
        Credential::FrontProxyCA => FRONT_PROXY_CA,
        Credential::ServiceAccountKey => SERVICE_ACCOUNT,
        Credential::EncryptionKey => ENCRYPTION,
    }
}

/// Among the keys, the start of the names of those that a rotation is bringing in.
pub const NEXT: &str = "next-";

/// Among the keys, the file `name` and its successor, if it has one.
pub fn generations<'a>(keys: &'a Files, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    [keys.get(name), keys.get(&format!("{NEXT}{name}"))].into_iter().flatten().map(String::as_str)
}

/// Among the supplied copies, the start of the names of those for one rotation.
pub fn for_rotation(serial: i32) -> String {
    format!("rotation-{serial}-")
}
