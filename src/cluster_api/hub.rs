//! The fleet API, as each namespace's ServiceAccount sees it.

use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{PartialObjectMeta, Patch, PatchParams, PostParams};
use kube::config::Kubeconfig;
use kube::{Api, Client, Config, CustomResource};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::NAME;
use super::problem::Problem;
use crate::api::control_plane::ControlPlaneStatus;
use crate::api::kubeconfig_request::{self, KIND};
use crate::api::names::FLEET_API_VERSION;
use crate::kubeconfig;
use crate::reconcile::renewal::LIFETIME;
use crate::reconcile::{Key, Seen, delete_exactly, follow_changes};
use crate::telemetry::chain;

/// JSON, so that the fields of a newer hub pass through.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize)]
#[kube(group = "fleet.airfield.dev", version = "v1alpha1", kind = "ControlPlane", namespaced, schema = "disabled")]
#[kube(status = "ControlPlaneStatus")]
pub struct FleetSpec {
    #[serde(flatten)]
    pub fields: Map<String, Value>,
}

impl ControlPlane {
    /// Null if the spec lacks it.
    pub fn field(&self, name: &str) -> &Value {
        self.spec.fields.get(name).unwrap_or(&Value::Null)
    }
}

/// An administrator's way into a control plane.
pub struct Credential {
    pub kubeconfig: String,
    /// The certificates that the kubeconfig trusts, as PEM.
    pub ca: String,
    pub is_internal: bool,
}

/// Called with a namespace, and with a control plane that it may see and that has changed.
pub type Listener = Arc<dyn Fn(&str, &Key) + Send + Sync>;

pub struct Hub {
    config: Config,
    listener: Listener,
    /// A client and one watch for each namespace that has an AirfieldControlPlane.
    accounts: Mutex<HashMap<String, (Client, AbortOnDropHandle<()>)>>,
}

impl Hub {
    pub fn new(config: Config, listener: Listener) -> Self {
        Self { config, listener, accounts: Mutex::default() }
    }

    /// The control plane `key`, as the ServiceAccount of `namespace` reaches it.
    pub fn remote(&self, namespace: &str, key: Key) -> Result<Remote, Problem> {
        let mut accounts = self.accounts.lock();
        let client = match accounts.get(namespace) {
            Some((client, _)) => client.clone(),
            None => {
                let client = self.client(Some(format!("system:serviceaccount:{namespace}:{NAME}")))?;
                accounts.insert(namespace.to_owned(), (client.clone(), self.watch(namespace, client.clone())));
                client
            }
        };
        Ok(Remote { api: Api::namespaced(client, &key.namespace), namespace: namespace.to_owned(), key })
    }

    pub fn forget(&self, namespace: &str) {
        self.accounts.lock().remove(namespace);
    }

    /// A deleted project answers as one that lets nobody in. Only the absence of its claim tells them apart.
    pub async fn has_project(&self, name: &str) -> Result<bool, Problem> {
        Ok(Api::<Namespace>::all(self.client(None)?).get_metadata_opt(name).await.map_err(refusal)?.is_some())
    }

    fn client(&self, acting_as: Option<String>) -> Result<Client, Problem> {
        let mut config = self.config.clone();
        config.auth_info.impersonate = acting_as;
        kubeconfig::client(&config).map_err(|error| Problem::HubUnavailable(chain(&error)))
    }

    /// A watch shows what its caller may get, so one covers all projects of a namespace.
    fn watch(&self, namespace: &str, client: Client) -> AbortOnDropHandle<()> {
        let (namespace, listener) = (namespace.to_owned(), self.listener.clone());
        let api = Api::<PartialObjectMeta<ControlPlane>>::all(client);
        AbortOnDropHandle::new(tokio::spawn(follow_changes(api, Default::default(), move |seen| match seen {
            Seen::Present(plane) => listener(&namespace, &Key::of(&plane)),
            Seen::Gone(key) => listener(&namespace, &key),
            Seen::Synced => {}
        })))
    }
}

/// One control plane on the hub, which need not exist.
pub struct Remote {
    api: Api<ControlPlane>,
    namespace: String,
    pub key: Key,
}

impl Remote {
    pub async fn get(&self) -> Result<Option<ControlPlane>, Problem> {
        match self.api.get(&self.key.name).await {
            Ok(plane) => Ok(Some(plane)),
            // A cluster without the fleet API answers 404 too, but names no object.
            Err(kube::Error::Api(status))
                if status.code == 404 && status.details.as_ref().is_some_and(|it| it.name == self.key.name) =>
            {
                Ok(None)
            }
            Err(kube::Error::Api(status)) if status.code == 403 => Err(Problem::NoAccess {
                project: self.key.namespace.clone(),
                namespace: self.namespace.clone(),
                answer: status.message,
            }),
            Err(error) => Err(Problem::HubUnavailable(describe(&error))),
        }
    }

    pub async fn apply(&self, manifest: &Value) -> Result<ControlPlane, Problem> {
        let params = PatchParams::apply(NAME).force();
        self.api.patch(&self.key.name, &params, &Patch::Apply(manifest)).await.map_err(refusal)
    }

    pub async fn merge(&self, patch: &Value) -> Result<ControlPlane, Problem> {
        let params = PatchParams { field_manager: Some(NAME.to_owned()), ..PatchParams::default() };
        self.api.patch(&self.key.name, &params, &Patch::Merge(patch)).await.map_err(refusal)
    }

    pub async fn delete(&self, plane: &ControlPlane) -> Result<(), Problem> {
        delete_exactly(&self.api, plane).await.map_err(refusal)
    }

    pub async fn credential(&self) -> Result<Credential, Problem> {
        let spec = kubeconfig_request::Spec { expiration_seconds: Some(LIFETIME.as_secs()) };
        let request = json!({"apiVersion": FLEET_API_VERSION, "kind": KIND, "spec": spec});
        let params = PostParams::default();
        let answer = self.api.create_subresource("kubeconfig", &self.key.name, &params, &request).await;
        let unusable = || Problem::HubUnavailable("its answer holds no kubeconfig with a CA".to_owned());
        credential_in(&answer.map_err(refusal)?).ok_or_else(unusable)
    }
}

fn credential_in(answer: &Value) -> Option<Credential> {
    let status = kubeconfig_request::Status::deserialize(&answer["status"]).ok()?;
    let kubeconfig = status.kubeconfig?;
    let cluster = Kubeconfig::from_yaml(&kubeconfig).ok()?.clusters.pop()?.cluster?;
    let ca = String::from_utf8(BASE64_STANDARD.decode(cluster.certificate_authority_data?).ok()?).ok()?;
    Some(Credential { kubeconfig, ca, is_internal: status.internal })
}

fn refusal(error: kube::Error) -> Problem {
    match error {
        kube::Error::Api(status) if matches!(status.code, 409 | 429) => Problem::TryAgain,
        kube::Error::Api(status) if (400..500).contains(&status.code) => Problem::Refused(status.message),
        other => Problem::HubUnavailable(describe(&other)),
    }
}

fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => chain(other),
    }
}
