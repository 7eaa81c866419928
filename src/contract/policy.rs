//! What a member's administrator decides for all of its control planes.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Toleration;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::network::Network;
use crate::api::control_plane::ServiceType;
use crate::api::hosting::Component;
use crate::api::release::Version;
use crate::reconcile::manifest::{string_map, to_json};

/// The minor and patch of each version whose source has been checked for every flag that the operator renders or allows.
const CHECKED_VERSIONS: [(u16, u16); 7] = [(31, 14), (32, 13), (33, 13), (34, 4), (35, 12), (36, 8), (37, 3)];
/// That of distroless images.
const USER: u32 = 65532;
const WAKE_UPS: NonZeroUsize = NonZeroUsize::new(4).unwrap();

/// The `controlPlanes` section of the manager's settings.
///
/// Operators of older builds read it too, and skip only top-level fields that they do not know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Policy {
    pub max_per_project: usize,
    pub max_concurrent_upgrades: usize,
    pub max_concurrent_wake_ups: NonZeroUsize,
    /// Whether `Available` needs the published endpoint to answer from inside the member.
    pub check_endpoints: bool,
    /// The flags that a control plane's spec may set. A component that is left out has [`usual_flags`].
    pub allowed_args: PerComponent<Vec<String>>,
    /// Flags for every control plane, such as OIDC's. `$(FILES)` is the folder of the component's files.
    pub default_args: PerComponent<BTreeMap<String, String>>,
    /// The same for flags that are given several times. Apart, so that each value is read as the text that it is.
    pub repeated_args: PerComponent<BTreeMap<String, Vec<String>>>,
    /// More files for the API servers, by name.
    pub api_server_files: BTreeMap<String, String>,
    /// An audit.k8s.io Policy. The audit log goes to `$(DATA)/audit.log`.
    pub audit_policy: Option<Value>,
    pub certificate_lifetime: Period,
    pub compaction_interval: Period,
    /// etcd is defragmented when this many bytes of its file, and half of it, are unused.
    pub defragment_above_bytes: u64,

    // The rest concerns images and pods.
    /// Without a Release, any patch version of these minor versions runs from upstream images.
    pub versions: Vec<Version>,
    /// Replaces the registry of upstream images.
    pub image_registry: Option<String>,
    pub operator_image: Option<String>,
    pub service_type: ServiceType,
    /// The host of NodePort endpoints. The default is the node on which the operator first ran.
    pub node_address: Option<String>,
    pub storage_class: Option<String>,
    pub storage_size: String,
    pub node_selector: BTreeMap<String, String>,
    pub tolerations: Vec<Toleration>,
    pub requests: PerComponent<BTreeMap<String, String>>,
    /// What API servers may not dial, beside the link-local and metadata addresses. In an assignment it is the whole
    /// list for that control plane, from [`Self::denied_to`], so that operators of every build enforce it.
    pub denied_networks: Vec<Network>,
    /// The private networks that API servers may dial. The member's own addresses in them stay denied.
    pub allowed_networks: Vec<Network>,
    /// Those of the member's own pod, Service and node addresses that they may dial.
    pub allowed_member_networks: Vec<Network>,
    /// Whether the member gives each pod its user and groups, as OpenShift does. Left out, the manager finds out.
    pub platform_assigns_users: Option<bool>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            max_per_project: 20,
            max_concurrent_upgrades: 3,
            max_concurrent_wake_ups: WAKE_UPS,
            check_endpoints: true,
            allowed_args: PerComponent::default(),
            default_args: PerComponent::default(),
            repeated_args: PerComponent::default(),
            api_server_files: BTreeMap::new(),
            audit_policy: None,
            certificate_lifetime: Period(Duration::from_hours(365 * 24)),
            compaction_interval: Period(Duration::from_mins(5)),
            defragment_above_bytes: 64 << 20,
            versions: CHECKED_VERSIONS.map(|(minor, patch)| Version { major: 1, minor, patch }).into(),
            image_registry: None,
            operator_image: None,
            service_type: ServiceType::ClusterIP,
            node_address: None,
            storage_class: None,
            storage_size: "8Gi".into(),
            node_selector: BTreeMap::new(),
            tolerations: Vec::new(),
            requests: PerComponent::default(),
            denied_networks: Vec::new(),
            allowed_networks: Vec::new(),
            allowed_member_networks: Vec::new(),
            platform_assigns_users: None,
        }
    }
}

impl Policy {
    /// Reads what a newer manager wrote.
    pub fn leniently<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let (mut fields, known) = (serde_json::Map::deserialize(from)?, to_json(&Self::default()));
        fields.retain(|name, _| known.get(name).is_some());
        serde_json::from_value(fields.into()).map_err(serde::de::Error::custom)
    }

    /// Whether the two differ only in what replaces no instance.
    pub fn runs_components_as(&self, other: &Self) -> bool {
        let essence = |policy: &Self| Self {
            max_per_project: 0,
            max_concurrent_upgrades: 0,
            max_concurrent_wake_ups: NonZeroUsize::MIN,
            check_endpoints: true,
            versions: Vec::new(),
            image_registry: None,
            operator_image: None,
            denied_networks: Vec::new(),
            allowed_networks: Vec::new(),
            allowed_member_networks: Vec::new(),
            ..policy.clone()
        };
        essence(self) == essence(other)
    }

    /// The user and group that pods must ask for, because some images name root.
    pub fn user(&self) -> Option<u32> {
        (self.platform_assigns_users != Some(true)).then_some(USER)
    }

    /// The flags for every control plane, by name without the dashes.
    pub fn default_flags(&self, component: Component) -> impl Iterator<Item = (&str, &[String])> {
        let once =
            self.default_args.get(component).into_iter().flatten().map(|(flag, one)| (flag, std::slice::from_ref(one)));
        let repeated =
            self.repeated_args.get(component).into_iter().flatten().map(|(flag, all)| (flag, all.as_slice()));
        once.chain(repeated).map(|(flag, values)| (flag.trim_start_matches('-'), values))
    }

    pub fn allowed_flags(&self, component: Component) -> Vec<&str> {
        match self.allowed_args.get(component) {
            Some(flags) => flags.iter().map(|flag| flag.trim_start_matches('-')).collect(),
            None => usual_flags(component).to_vec(),
        }
    }

    pub fn requests(&self, component: Component) -> BTreeMap<String, String> {
        let (cpu, memory) = match component {
            Component::Operator => ("10m", "32Mi"),
            Component::Etcd => ("50m", "128Mi"),
            Component::ApiServer => ("100m", "384Mi"),
            Component::ControllerManager => ("25m", "96Mi"),
            Component::Scheduler => ("10m", "48Mi"),
        };
        self.requests.get(component).cloned().unwrap_or_else(|| string_map([("cpu", cpu), ("memory", memory)]))
    }
}

/// Flags that read no file, dial no address and weaken no authentication.
fn usual_flags(component: Component) -> &'static [&'static str] {
    match component {
        Component::ApiServer => &[
            "default-not-ready-toleration-seconds",
            "default-unreachable-toleration-seconds",
            "disable-admission-plugins",
            "enable-admission-plugins",
            "event-ttl",
            "feature-gates",
            "runtime-config",
            "service-node-port-range",
        ],
        Component::ControllerManager => &[
            "controllers",
            "feature-gates",
            "node-cidr-mask-size",
            "node-monitor-grace-period",
            "terminated-pod-gc-threshold",
        ],
        Component::Scheduler => &["feature-gates"],
        Component::Operator | Component::Etcd => &[],
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PerComponent<T> {
    etcd: Option<T>,
    api_server: Option<T>,
    controller_manager: Option<T>,
    scheduler: Option<T>,
}

impl<T> PerComponent<T> {
    pub fn get(&self, component: Component) -> Option<&T> {
        match component {
            Component::Operator => None,
            Component::Etcd => self.etcd.as_ref(),
            Component::ApiServer => self.api_server.as_ref(),
            Component::ControllerManager => self.controller_manager.as_ref(),
            Component::Scheduler => self.scheduler.as_ref(),
        }
    }
}

/// A duration such as `90s` or `720h`, from one second to ten years.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Period(pub Duration);

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let duration = text.parse::<SignedDuration>().ok().and_then(|duration| Duration::try_from(duration).ok());
        duration
            .filter(|duration| (Duration::from_secs(1)..=Duration::from_hours(87_600)).contains(duration))
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a duration between 1s and 87600h, such as 90s, 5m or 720h"))
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        format!("{}s", period.0.as_secs())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_older_operator_reads_a_newer_managers_policy() {
        let mut newer = json!(Policy { max_per_project: 7, ..Policy::default() });
        newer["inventedLater"] = json!(true);
        assert_eq!(Policy::leniently(newer.clone()).unwrap(), Policy { max_per_project: 7, ..Policy::default() });
        assert!(serde_json::from_value::<Policy>(newer).is_err(), "in a settings file it is a typing mistake");
    }

    #[test]
    fn periods_are_positive() {
        assert_eq!(Period::try_from("1h30m".to_owned()), Ok(Period(Duration::from_mins(90))));
        for bad in ["0s", "-5m", "30", "1y"] {
            assert!(Period::try_from(bad.to_owned()).unwrap_err().contains(bad));
        }
    }
}
