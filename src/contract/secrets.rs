//! The Secrets in a control plane's own namespace, and the files in them.

use std::collections::BTreeMap;

/// File contents by name.
pub type Files = BTreeMap<String, String>;

/// Holds the CAs and keys, which never change. For a restore, the manager writes it first.
pub const KEYS_SECRET: &str = "pki";
/// Holds the leaf certificates, each as `<name>.crt` and `<name>.key`.
pub const CERTIFICATES_SECRET: &str = "certificates";
/// Holds the manager's copies of what the spec names.
pub const SUPPLIED_SECRET: &str = "supplied";
/// The manager copies this to `<name>-kubeconfig`.
pub const KUBECONFIG_SECRET: &str = "kubeconfig";
pub const KUBECONFIG_KEY: &str = "value";

// Each is the stem of `<name>.crt` and `<name>.key`, among the keys and among the supplied copies.
pub const CLUSTER_CA: &str = "ca";
pub const ETCD_CA: &str = "etcd-ca";
pub const FRONT_PROXY_CA: &str = "front-proxy-ca";
pub const SERVICE_ACCOUNT: &str = "service-account";
/// The client certificate for an external etcd, and the stem of `<name>-ca.crt`. Only ever supplied.
pub const EXTERNAL_ETCD: &str = "external-etcd";

/// The leaf certificate with which the API servers, the operator and the manager reach the control plane's own etcd.
pub const ETCD_CLIENT: &str = "etcd-client";

/// A certificate and its key in one text, so that a program that reloads them never sees half a renewal.
pub fn bundle(files: &Files, name: &str) -> String {
    ["crt", "key"].iter().filter_map(|extension| files.get(&format!("{name}.{extension}")).cloned()).collect()
}
