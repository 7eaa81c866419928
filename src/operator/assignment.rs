//! What manager and operator tell each other, through objects in the control plane's namespace.
//!
//! The two may be different builds, so a field is never removed and a new one has a default.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::policy::Policy;
use super::{Problem, Reason};
use crate::api::release::{UpgradeRefusal, Version, check_upgrade};

/// Label of the objects that the manager watches.
pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "airfield");
/// The Secret in which the manager puts copies of what the spec names.
pub const SUPPLIED_SECRET: &str = "supplied";
/// The Secret whose key `value` the manager copies to `<name>-kubeconfig`.
pub const KUBECONFIG_SECRET: &str = "kubeconfig";

/// A value that lives in a ConfigMap, as JSON.
pub trait Note: Serialize + DeserializeOwned {
    const NAME: &str;

    fn read(from: &ConfigMap) -> Option<Self> {
        Self::parse(from).ok()
    }

    fn parse(from: &ConfigMap) -> Result<Self, Problem> {
        let text = from.data.as_ref().and_then(|data| data.get("json"));
        serde_json::from_str(text.map_or("", String::as_str)).map_err(|error| {
            // serde quotes a string of the wrong type, and the member's settings may hold secrets.
            let mut cause = error.to_string();
            if let Some((start, end)) = cause.find('"').zip(cause.rfind('"')) {
                cause.replace_range(start..=end, "...");
            }
            Reason::Unreadable.because(format!("The ConfigMap {} cannot be read: {cause}", Self::NAME))
        })
    }

    /// The ConfigMap that replaces `previous`.
    fn replacing(&self, previous: Option<&ConfigMap>) -> ConfigMap {
        let mut next = previous.cloned().unwrap_or_default();
        next.metadata.name = Some(Self::NAME.to_owned());
        next.metadata.labels.get_or_insert_default().insert(MANAGED_BY.0.to_owned(), MANAGED_BY.1.to_owned());
        next.data = Some([("json".to_owned(), json!(self).to_string())].into());
        next
    }
}

/// What the manager asks of the operator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    /// The control plane's UID.
    pub uid: String,
    /// The version to run. It follows `spec.version` once the manager has admitted that.
    pub version: Version,
    pub programs: Programs,
    /// When the manager admitted the upgrade to `version`.
    pub upgrade_started: Option<Timestamp>,
    /// Why the manager has not done what the spec of that generation asks.
    pub objection: Option<(i64, Problem)>,
    #[serde(deserialize_with = "Policy::leniently")]
    pub policy: Policy,
}

impl Note for Assignment {
    const NAME: &str = "assignment";
}

/// An image or a path for each program.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Programs {
    pub operator: String,
    pub etcd: String,
    pub api_server: String,
    pub controller_manager: String,
    pub scheduler: String,
    /// Always an image, as is `core_dns`: they run on workers.
    pub kube_proxy: String,
    pub core_dns: String,
}

/// What the operator must remember for as long as the data exists. Unlike a status, no tenant can write it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    /// The fingerprint of the CAs and keys.
    pub keys: Option<String>,
    /// What the data depends on, in words.
    pub layout: Option<String>,
    /// The version of the first start, or of the last upgrade that finished.
    pub version: Option<Version>,
    /// The highest version that has served.
    pub newest: Option<Version>,
    /// The etcd image or path that last served the data, and the version that brought it.
    pub etcd: Option<(Version, String)>,
    /// The UID of the hosted `kube-system` namespace, which tells this data from any other.
    pub cluster_uid: Option<String>,
    pub service: Option<ServiceAddress>,
}

/// Where the Service of the `pods` runtime is reached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServiceAddress {
    pub cluster_ip: String,
    pub node_port: Option<i32>,
    pub node: Option<String>,
}

impl Note for Record {
    const NAME: &str = "record";
}

/// The manager's word that the control plane starts from a backup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Restore {
    /// The UID of the control plane that asked for it.
    pub uid: String,
    pub backup: String,
    /// The revision at which a new etcd starts.
    pub revision: i64,
    /// Until the manager has filled etcd, nothing else runs.
    pub loaded: bool,
    /// The storage quota that etcd needs for the backup, if its default is too small.
    #[serde(default)]
    pub quota_bytes: Option<u64>,
    /// The version that wrote the backup.
    #[serde(default)]
    pub version: Option<Version>,
}

impl Restore {
    /// Why the backup's data cannot be served by `wanted`.
    pub fn refuses(&self, wanted: Version) -> Option<Problem> {
        Record { version: self.version, newest: self.version, ..Record::default() }.refuses(wanted)
    }
}

impl Note for Restore {
    const NAME: &str = "restore";
}

impl Record {
    /// Whether etcd has held data, so that an empty one is a loss and no first start.
    pub fn has_data(&self, restore: Option<&Restore>) -> bool {
        self.newest.is_some() || restore.is_some_and(|restore| restore.loaded)
    }

    /// Why the data cannot be served by `wanted`.
    pub fn refuses(&self, wanted: Version) -> Option<Problem> {
        let refusal = check_upgrade(self.version, self.newest, wanted).err()?;
        let reason = match refusal {
            UpgradeRefusal::Downgrade { .. } => "DowngradeRefused",
            UpgradeRefusal::Skip { .. } => "VersionSkipRefused",
        };
        Some(Problem::new(reason, refusal.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unreadable_note_is_named_and_not_quoted() {
        let data = [("json".to_owned(), r#"{"service": "hunter2"}"#.to_owned())];
        let problem = Record::parse(&ConfigMap { data: Some(data.into()), ..ConfigMap::default() }).unwrap_err();
        assert!(problem.message.contains("ConfigMap record") && !problem.message.contains("hunter2"), "{problem:?}");
        assert!(Record::parse(&ConfigMap::default()).unwrap_err().is(Reason::Unreadable));
    }

    #[test]
    fn a_version_is_judged_by_what_has_served() {
        let judge = |finished: &str, newest: &str, wanted: &str| {
            let record = Record { version: finished.parse().ok(), newest: newest.parse().ok(), ..Record::default() };
            record.refuses(wanted.parse().unwrap()).map(|problem| problem.reason).unwrap_or_default()
        };
        assert_eq!(judge("", "", "1.20.0"), "", "nothing has served yet");
        assert_eq!(judge("1.33.4", "1.33.4", "1.34.3"), "");
        assert_eq!(judge("1.33.4", "1.33.4", "1.33.4"), "", "an upgrade that never served can be taken back");
        assert_eq!(judge("1.33.4", "1.34.3", "1.33.4"), "DowngradeRefused");
        assert_eq!(judge("1.34.3", "1.34.3", "1.34.1"), "DowngradeRefused");
        assert_eq!(judge("1.33.4", "1.34.3", "1.35.0"), "VersionSkipRefused", "1.33 still runs");
        assert_eq!(judge("1.33.4", "1.33.4", "2.0.0"), "VersionSkipRefused");
    }
}
