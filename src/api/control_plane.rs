//! Hosted control planes: what is asked for.

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::backup::{BackupPolicy, MAX_RESTORE_REQUEST, RESTORE_REQUEST, RESTORED_IN_PLACE};
use super::bootstrap::{BootstrapStatus, ConfigState};
use super::conditions::{self, Condition};
pub use super::control_plane_status::*;
use super::credential::{Credential, SecretName, SuppliedPki};
use super::flags::{self, FlagValues};
use super::reason::Reason;
use super::rotation::{Rotation, RotationStatus, adopted_ca_rule};
use super::schema::{matching, unobserved_at_first};
use super::sleep::{SLEEPING, Sleep};

/// Annotation: each new value starts the rollout that is pending, if there is one.
pub const ROLLOUT_REQUEST: &str = "airfield.dev/rollout-request";

/// What the control plane should be.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "core.airfield.dev",
    version = "v1alpha1",
    kind = "LocalControlPlane",
    namespaced,
    status = "ControlPlaneStatus",
    derive = "PartialEq",
    doc = "A control plane is a hosted Kubernetes API server with its datastore, controller-manager and scheduler.",
    validation = Rule::new("self.metadata.name.size() <= 63")
        .message("metadata.name must be at most 63 characters, because it is used as a label's value"),
    validation = Rule::new(
        "!has(self.spec.rotation) || !has(self.status) || !has(self.status.rotation) \
         || self.spec.rotation.serial >= self.status.rotation.serial \
         || has(oldSelf.spec.rotation) && oldSelf.spec.rotation == self.spec.rotation"
    ).message("spec.rotation.serial is below status.rotation.serial, so it would start nothing"),
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.version"),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(name = "Available", type_ = "integer", json_path = ".status.availableReplicas"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Provider", type_ = "string", json_path = ".status.provider"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Desired", type_ = "string", json_path = ".spec.version", priority = 1),
    printcolumn(name = "Up-to-date", type_ = "integer", json_path = ".status.upToDateReplicas", priority = 1),
    printcolumn(name = "Endpoint", type_ = "string", json_path = ".status.endpoint", priority = 1),
    printcolumn(name = "Rotation", type_ = "string", json_path = ".status.rotation.phase", priority = 1)
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.pki) == has(oldSelf.pki)", "message": "field is immutable", "fieldPath": ".pki"},
    {
        "rule": "!has(self.restoreFrom) || has(oldSelf.restoreFrom) && self.restoreFrom == oldSelf.restoreFrom",
        "message": "only a new control plane can start from a backup",
        "fieldPath": ".restoreFrom",
    },
    {
        "rule": "!has(self.sleep) || !has(self.serviceType) || self.serviceType == 'Shared'",
        "message": "only a control plane with serviceType Shared can sleep, because the gateway wakes it",
        "fieldPath": ".sleep",
    },
    adopted_ca_rule(Credential::ClusterCA),
    adopted_ca_rule(Credential::EtcdCA),
    adopted_ca_rule(Credential::FrontProxyCA),
]))]
pub struct ControlPlaneSpec {
    /// The Kubernetes version, such as v1.34.3. Raise it to upgrade, by at most one minor version at a time.
    #[schemars(length(max = 64))]
    #[schemars(transform = matching(r"^v(0|[1-9]\d{0,3})(\.(0|[1-9]\d{0,3})){2}$", "a full version, such as v1.34.3"))]
    pub version: String,
    /// How many API servers run. At 0 everything stops and the data is kept.
    #[serde(default = "one")]
    #[schemars(range(min = 0, max = 9))]
    pub replicas: i32,
    /// While true, nothing is started or changed. The control plane can still be deleted.
    #[serde(default)]
    pub paused: bool,
    /// While true, neither the control plane nor its project can be deleted.
    #[serde(default)]
    pub deletion_protection: bool,
    /// What deleting the control plane does with its data and keys: Delete or Retain.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
    /// The address ranges and DNS domain of the hosted cluster.
    #[serde(default)]
    pub network: Network,
    /// Where the control plane keeps its objects.
    #[serde(default)]
    pub datastore: Datastore,
    /// Existing CAs and keys to adopt. What is left out is generated. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "field is immutable"}]))]
    pub pki: Option<SuppliedPki>,
    /// Replaces CAs and keys, which revokes what they issued. Setting or changing it needs the verb rotate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rotation: Option<Rotation>,
    /// How clients reach the API servers: by a Service of type ClusterIP, NodePort or LoadBalancer, or Shared, by a host
    /// name on the member's gateway. The default is Shared if the member had a gateway at creation, or else the member's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_type: Option<ServiceType>,
    /// The konnectivity tunnel, through which the API servers reach kubelets, webhooks and aggregated APIs on workers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tunnel: Tunnel,
    /// Stops everything while there is no node and no client. The next request starts it again. It must be Shared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sleep: Option<Sleep>,
    /// Options of kube-apiserver.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_server: ApiServer,
    /// Options of kube-controller-manager.
    #[serde(default, skip_serializing_if = "is_default")]
    pub controller_manager: Controller,
    /// Options of kube-scheduler.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scheduler: Controller,
    /// What to install in the hosted cluster for its worker nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub addons: Addons,
    /// When to take backups, and how many to keep. The member's administrator says where.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<BackupPolicy>,
    /// A backup to start from, as status.backups lists it, or a moment: PROJECT/NAME@TIME, in RFC 3339, or
    /// PROJECT/NAME@latest. It can be set only at creation.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 240), transform = matching(
        r"^[a-z0-9][-a-z0-9]*/[a-z0-9][-.a-z0-9]*(/[a-z0-9][-a-z0-9]*|(/[a-z0-9][-a-z0-9]*)?@(latest|\d{4}-\d\d-\d\dT[:.\d]+(Z|[-+]\d\d:\d\d)))$",
        "a name from status.backups: PROJECT/CONTROL-PLANE/BACKUP; or PROJECT/CONTROL-PLANE@TIME, in RFC 3339 or as latest",
    ))]
    pub restore_from: Option<String>,
    /// A Secret to keep in the project's namespace on the hub, with a short-lived administrator's credential.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection_secret: Option<ConnectionSecret>,
}

/// The CRD.
pub fn crd() -> CustomResourceDefinition {
    unobserved_at_first(LocalControlPlane::crd())
}

impl ControlPlaneSpec {
    /// The Secrets that it reads.
    pub fn secrets(&self) -> impl Iterator<Item = &SecretName> {
        let all = self.pki.iter().chain(self.rotation.iter().flat_map(|rotation| &rotation.pki));
        let of_pki = all.flat_map(|pki| Credential::ALL.into_iter().filter_map(|credential| pki.secret(credential)));
        of_pki.chain(self.datastore.external.iter().map(|external| &external.secret_name))
    }

    /// Whether a value of `extraArgs` is anything but a string.
    pub fn has_flag_lists(&self) -> bool {
        let all = [&self.api_server.extra_args, &self.controller_manager.extra_args, &self.scheduler.extra_args];
        all.into_iter().flat_map(FlagValues::values).any(|value| matches!(value, flags::FlagValue::List(_)))
    }
}

impl LocalControlPlane {
    pub fn conditions(&self) -> &[Condition] {
        self.status.as_ref().map_or(&[], |status| &status.conditions)
    }

    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        conditions::find(self.conditions(), type_)
    }

    pub fn has_lost_its_data(&self) -> bool {
        self.condition(conditions::READY).is_some_and(|ready| ready.reason == Reason::DataLost)
    }

    /// The restore in place that is asked for, cut to what a status repeats.
    pub fn restore_request(&self) -> Option<String> {
        let asked = self.metadata.annotations.as_ref()?.get(RESTORE_REQUEST)?;
        Some(asked[..asked.floor_char_boundary(MAX_RESTORE_REQUEST)].to_owned())
    }

    /// Whether the status shows a request that is new or underway.
    pub fn awaits_restore_in_place(&self) -> bool {
        let answered = self.status.as_ref().and_then(|status| status.restore_request.clone());
        self.restore_request().is_some_and(|asked| Some(asked) != answered)
            || self.condition(RESTORED_IN_PLACE).is_some_and(|it| it.reason == Reason::Restoring)
    }

    pub fn rotation(&self) -> Option<&RotationStatus> {
        self.status.as_ref()?.rotation.as_ref()
    }

    pub fn bootstrap(&self) -> Option<&BootstrapStatus> {
        self.status.as_ref()?.bootstrap.as_ref()
    }

    pub fn config_states(&self) -> &[ConfigState] {
        self.bootstrap().map_or(&[], |status| &status.configs)
    }

    /// `config` is `namespace/name`.
    pub fn config_state(&self, config: &str) -> Option<&ConfigState> {
        self.config_states().iter().find(|state| state.name == config)
    }

    /// Whether it sleeps or is about to. It is then `Available` only to those who come through the gateway.
    pub fn is_asleep(&self) -> bool {
        self.condition(SLEEPING).is_some_and(|it| matches!(it.reason, Reason::Stopping | Reason::Sleeping))
    }

    /// Whether it is stopped for a sleep, or has yet to come back from one.
    pub fn is_down_for_sleep(&self) -> bool {
        let ready = self.condition(conditions::READY);
        self.is_asleep()
            || ready.is_some_and(|it| matches!(it.reason, Reason::Stopping | Reason::Sleeping | Reason::Waking))
    }

    pub fn is_true(&self, type_: &str) -> bool {
        conditions::is_true(self.conditions(), type_)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    #[default]
    Delete,
    Retain,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConnectionSecret {
    /// The Secret's name.
    pub name: SecretName,
    /// Kubeconfig (the default), under the key value as Flux and Cluster API read it, or ArgoCD for a cluster Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<ConnectionFormat>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConnectionFormat {
    #[default]
    Kubeconfig,
    ArgoCD,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ServiceType {
    #[default]
    ClusterIP,
    NodePort,
    LoadBalancer,
    Shared,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tunnel {
    /// Whether it runs. The default is true for a control plane that runs as pods, unless it is older than the tunnel.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Network {
    /// The range of Service addresses, in one address family. Immutable.
    #[serde(rename = "serviceCIDR")]
    #[schemars(length(max = 43), extend("x-kubernetes-validations" = [
        {"rule": "isCIDR(self)", "message": "must be a range such as 10.96.0.0/16"},
        {"rule": "self == oldSelf", "message": "field is immutable"},
    ]))]
    pub service_cidr: String,
    /// The range from which each node gets its pod addresses. Leave it out if the network plugin assigns them.
    #[serde(rename = "podCIDR", skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 43), extend("x-kubernetes-validations" = [
        {"rule": "isCIDR(self)", "message": "must be a range such as 10.244.0.0/16"},
    ]))]
    pub pod_cidr: Option<String>,
    /// The DNS domain of Services. Immutable.
    #[serde(rename = "dnsDomain")]
    #[schemars(length(max = 128), transform = matching(
        r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$",
        "a lower-case DNS name with no dot at its end, such as cluster.local",
    ))]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "field is immutable"}]))]
    pub dns_domain: String,
}

impl Network {
    pub fn is_ipv6(&self) -> bool {
        self.service_cidr.contains(':')
    }
}

impl Default for Network {
    fn default() -> Self {
        Self { service_cidr: "10.96.0.0/16".into(), pod_cidr: None, dns_domain: "cluster.local".into() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.external) == has(oldSelf.external)",
    "message": "a control plane cannot move between its own etcd and an external one",
    "fieldPath": ".external",
}]))]
pub struct Datastore {
    /// How many members the control plane's own etcd has: 1 or 3. Immutable.
    #[schemars(extend("enum" = [1, 3]))]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "field is immutable"}]))]
    pub replicas: i32,
    /// Whether Secrets are encrypted when they are written.
    pub encrypt_secrets: bool,
    /// An existing etcd to use instead. Airfield never deletes anything from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external: Option<ExternalEtcd>,
}

impl Default for Datastore {
    fn default() -> Self {
        Self { replicas: 1, encrypt_secrets: true, external: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.prefix) == has(oldSelf.prefix)", "message": "field is immutable", "fieldPath": ".prefix"},
]))]
pub struct ExternalEtcd {
    /// The client URLs, such as https://etcd.example.com:2379.
    #[schemars(length(min = 1, max = 9))]
    #[schemars(inner(length(max = 270)), transform = matching(
        r"^https://([-.a-zA-Z0-9]+|\[[:0-9a-fA-F]+\]):\d{1,5}$",
        "https://HOST:PORT, with nothing after the port",
    ))]
    pub endpoints: Vec<String>,
    /// A Secret beside the control plane, with ca.crt, tls.crt and tls.key.
    pub secret_name: SecretName,
    /// The prefix of this control plane's keys. The default is one of its own. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128))]
    #[schemars(transform = matching(r"^(/[a-zA-Z0-9][-_.a-zA-Z0-9]*)+$", "a path with no slash at its end, such as /team"))]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "field is immutable"}]))]
    pub prefix: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApiServer {
    /// More DNS names and IP addresses for the serving certificate.
    #[serde(default, rename = "extraSANs", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    #[schemars(inner(length(max = 253)), transform = matching(
        r"^((\*\.)?[-a-zA-Z0-9]+(\.[-a-zA-Z0-9]+)*|[:.0-9a-fA-F]*:[:.0-9a-fA-F]*)$",
        "a DNS name or an IP address, with no scheme or port",
    ))]
    pub extra_sans: Vec<String>,
    /// Whether kubelets must show a serving certificate that this control plane issued. The default is true, unless the
    /// control plane, or the backup that it came from, is older than this field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify_kubelets: Option<bool>,
    /// More flags, by name without the dashes. Each must be on the member's allowlist. A list repeats the flag.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "flags::schema")]
    pub extra_args: FlagValues,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Controller {
    /// Whether the component runs.
    pub enabled: bool,
    /// More flags, by name without the dashes. Each must be on the member's allowlist. A list repeats the flag.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "flags::schema")]
    pub extra_args: FlagValues,
}

impl Default for Controller {
    fn default() -> Self {
        Self { enabled: true, extra_args: FlagValues::new() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Addons {
    /// Whether to run kube-proxy on every node.
    #[serde(rename = "kubeProxy")]
    pub kube_proxy: bool,
    /// Whether to run CoreDNS.
    #[serde(rename = "coreDNS")]
    pub core_dns: bool,
}

fn one() -> i32 {
    1
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
