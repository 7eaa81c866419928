//! Releases: what a member runs for a Kubernetes version.

use std::fmt;
use std::str::FromStr;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::schema::matching;

/// The images or binaries of one version. A control plane reads them when it is created or upgraded.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "core.airfield.dev",
    version = "v1alpha1",
    kind = "Release",
    derive = "PartialEq",
    doc = "A release pins the operator and the components that this member runs for a Kubernetes version.",
    printcolumn(name = "Version", type_ = "string", json_path = ".spec.version"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Operator", type_ = "string", json_path = ".spec.images.operator", priority = 1),
    printcolumn(name = "Binaries", type_ = "string", json_path = ".spec.binaries.directory", priority = 1)
)]
pub struct ReleaseSpec {
    /// The Kubernetes version, such as v1.34.3. Of several releases for one version, the first by name counts.
    #[schemars(length(max = 64), transform = matching(r"^v?\d{1,4}\.\d{1,4}\.\d{1,4}$", "a full version, such as v1.34.3"))]
    pub version: String,
    /// Images for the pods runtime. One that is left out is the upstream image, or the manager's own.
    #[serde(default)]
    pub images: Images,
    /// Programs for the processes runtime.
    #[serde(default)]
    pub binaries: Binaries,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Images {
    /// The Airfield image that runs the operator.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<String>,
    /// An image with etcd on its PATH.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub etcd: Option<String>,
    /// An image with kube-apiserver on its PATH.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_server: Option<String>,
    /// An image with kube-controller-manager on its PATH.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller_manager: Option<String>,
    /// An image with kube-scheduler on its PATH.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduler: Option<String>,
    /// An image with kube-proxy on its PATH, for worker nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kube_proxy: Option<String>,
    /// An image whose entrypoint is CoreDNS, for worker nodes.
    #[serde(rename = "coreDNS", skip_serializing_if = "Option::is_none")]
    pub core_dns: Option<String>,
    /// An image whose entrypoint is konnectivity's proxy-server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub konnectivity_server: Option<String>,
    /// An image whose entrypoint is konnectivity's proxy-agent, for worker nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub konnectivity_agent: Option<String>,
    /// An image with haproxy and ip on its PATH, for the worker nodes of a Shared control plane.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub haproxy: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Binaries {
    /// The folder that holds etcd, kube-apiserver, kube-controller-manager and kube-scheduler.
    /// The default is the manager's folder for this version.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4096), transform = matching("^/", "an absolute path"))]
    pub directory: Option<String>,
    /// The airfield program that runs the operator. The default is the manager's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4096), transform = matching("^/", "an absolute path"))]
    pub operator: Option<String>,
}

/// A Kubernetes version. It is read with or without a `v`, and written with one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Version {
    pub major: u16,
    pub minor: u16,
    pub patch: u16,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not a version such as v1.34.3")]
pub struct BadVersion(String);

impl FromStr for Version {
    type Err = BadVersion;

    fn from_str(text: &str) -> Result<Self, BadVersion> {
        let number = |part: &str| part.parse().ok().filter(|_| part.bytes().all(|byte| byte.is_ascii_digit()));
        match text.strip_prefix('v').unwrap_or(text).split('.').map(number).collect::<Vec<_>>()[..] {
            [Some(major), Some(minor), Some(patch)] => Ok(Self { major, minor, patch }),
            _ => Err(BadVersion(text.to_owned())),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}.{}.{}", self.major, self.minor, self.patch)
    }
}

/// Rewrites a version in a spec as it is stored: `1.34.03` becomes `v1.34.3`. Anything else is left for the schema.
pub fn canonicalize(value: &mut Value) {
    if let Some(Ok(version)) = value.as_str().map(str::parse::<Version>) {
        *value = version.to_string().into();
    }
}

/// Why a control plane's data cannot be served by another version.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum UpgradeRefusal {
    #[error("{newest} has already served this control plane, so it cannot go back to {wanted}")]
    Downgrade { newest: Version, wanted: Version },
    #[error(
        "going from {running} to {wanted} skips a minor version; upgrade to v{}.{} first",
        running.major, u32::from(running.minor) + 1
    )]
    Skip { running: Version, wanted: Version },
}

/// `completed` is the version of the first start or the last finished upgrade, and `newest` the highest that has served.
pub fn check_upgrade(
    completed: Option<Version>,
    newest: Option<Version>,
    wanted: Version,
) -> Result<(), UpgradeRefusal> {
    match (completed, newest) {
        (_, Some(newest)) if wanted < newest => Err(UpgradeRefusal::Downgrade { newest, wanted }),
        (Some(running), _) if wanted.major != running.major || wanted.minor.saturating_sub(running.minor) > 1 => {
            Err(UpgradeRefusal::Skip { running, wanted })
        }
        _ => Ok(()),
    }
}

impl TryFrom<String> for Version {
    type Error = BadVersion;

    fn try_from(text: String) -> Result<Self, BadVersion> {
        text.parse()
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn versions_order_by_number_and_refuse_anything_else() {
        assert!("1.9.10".parse::<Version>().unwrap() < "v1.10.2".parse().unwrap());
        for bad in ["", "1.34", "1.34.3.1", "vv1.34.3", "1.+34.3", "1.34.3-rc.1", "1.99999.0"] {
            assert_eq!(bad.parse::<Version>(), Err(BadVersion(bad.into())));
        }
    }

    #[test]
    fn a_version_has_one_stored_spelling() {
        for (written, stored) in [("1.33.4", "v1.33.4"), ("v01.033.04", "v1.33.4"), ("latest", "latest")] {
            let mut value = Value::from(written);
            canonicalize(&mut value);
            assert_eq!(value, stored);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn what_the_schema_admits_survives_a_round_trip(text in r"v?[0-9]{1,4}\.[0-9]{1,4}\.[0-9]{1,4}") {
            let version: Version = text.parse().unwrap();
            prop_assert_eq!(version.to_string().parse(), Ok(version));
        }
    }
}
