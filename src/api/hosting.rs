//! A control plane's own namespace, as those outside it see it.
//!
//! Only the manager and the operator write there, so the hub may trust what it finds.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Namespace, Secret};
use serde::{Deserialize, Serialize};

pub const NAMESPACE_PREFIX: &str = "airfield-cp-";
/// Label of the namespace: the UID of the control plane that it belongs to.
pub const OWNER_UID_LABEL: &str = "airfield.dev/control-plane-uid";
/// Label of a pod: its [`Component`].
pub const COMPONENT_LABEL: &str = "app.kubernetes.io/name";

/// The Secret that holds [`Access`].
pub const ACCESS_SECRET: &str = "access";
const ACCESS_KEY: &str = "access.json";

/// The group of the tokens with which nodes join.
pub const BOOTSTRAP_GROUP: &str = "system:bootstrappers:kubeadm:default-node-token";
/// A name in every serving certificate.
pub const SERVER_NAME: &str = "kubernetes";
/// The port of an API server's pod.
pub const API_SERVER_PORT: u16 = 6443;

/// Whether `namespace` is that of the control plane with this UID. `status.namespace` alone proves nothing.
pub fn belongs_to(namespace: &Namespace, uid: &str) -> bool {
    let owner = namespace.metadata.labels.as_ref().and_then(|labels| labels.get(OWNER_UID_LABEL));
    namespace.metadata.name.as_ref().is_some_and(|name| name.starts_with(NAMESPACE_PREFIX))
        && owner.is_some_and(|owner| owner == uid)
}

/// Name of the Secret beside a control plane whose key `value` is an administrator's kubeconfig.
pub fn kubeconfig_secret(control_plane: &str) -> String {
    format!("{control_plane}-kubeconfig")
}

/// Key of the kubeconfig Secret: the URL of the control plane's Service inside the member, or the gateway's if it may sleep.
pub const SERVICE_URL_KEY: &str = "service";

/// A program of a control plane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Component {
    Operator,
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
}

impl Component {
    pub const ALL: [Self; 5] = [Self::Operator, Self::Etcd, Self::ApiServer, Self::ControllerManager, Self::Scheduler];

    /// The name of its container and its log.
    pub fn name(self) -> &'static str {
        match self {
            Self::Operator => "operator",
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|component| component.name() == name)
    }
}

/// How the hub gets into a control plane.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Access {
    /// The URL in front of all API servers.
    pub endpoint: String,
    /// The TLS server name by which the member's gateway knows the control plane, if `endpoint` leads there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_name: Option<String>,
    /// Whether `endpoint` works only inside the member. The way in is then a port-forward to an API server's pod.
    pub internal: bool,
    /// The URL of the log server of the `processes` runtime. Without one, the logs are those of the pods.
    pub logs: Option<String>,
    /// The CA of the serving certificates, as PEM. During a rotation there are two.
    pub server_ca: String,
    /// A CA that only the hub issues from, and that the API servers trust for clients.
    pub client_ca: String,
    pub client_ca_key: String,
}

impl Access {
    /// What a kubeconfig must give as `tls-server-name`, because `endpoint` has another host.
    pub fn other_server_name(&self) -> Option<String> {
        self.server_name.clone().filter(|name| !self.endpoint.starts_with(&format!("https://{name}:")))
    }

    pub fn from_secret(secret: &Secret) -> Option<Self> {
        serde_json::from_slice(&secret.data.as_ref()?.get(ACCESS_KEY)?.0).ok()
    }

    pub fn to_data(&self) -> BTreeMap<String, String> {
        [(ACCESS_KEY.to_owned(), serde_json::to_string(self).unwrap_or_default())].into()
    }
}
