//! The fleet API, as each namespace's ServiceAccount sees it.

use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{PartialObjectMeta, Patch, PatchParams, PostParams};
use kube::config::Kubeconfig;
use kube::{Api, Client, Config, CustomResource, ResourceExt};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::NAME;
use super::problem::{Problem, describe};
use crate::api::control_plane::ControlPlaneStatus;
use crate::api::kubeconfig_request::{self, KIND};
use crate::api::names::{FLEET_API_VERSION, STALE_SINCE};
use crate::kubeconfig;
use crate::reconcile::renewal::LIFETIME;
use crate::reconcile::{Key, Seen, Watched, delete_exactly, follow_changes};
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

/// Only its metadata is read.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize)]
#[kube(group = "fleet.airfield.dev", version = "v1alpha1", kind = "Project", schema = "disabled")]
struct FleetProjectSpec {}

/// What the hub shows of a control plane.
pub struct Sighting {
    pub plane: Option<ControlPlane>,
    /// Why that may be out of date.
    pub stale: Option<Problem>,
}

/// An administrator's way into a control plane.
pub struct Credential {
    pub kubeconfig: String,
    /// The certificates that the kubeconfig trusts, as PEM.
    pub ca: String,
    pub is_internal: bool,
}

/// Called with a namespace, and with a project or control plane that it may see and that has changed.
pub type Listener = Arc<dyn Fn(&str, &Key) + Send + Sync>;

pub struct Hub {
    config: Config,
    listener: Listener,
    /// A client and its watches for each namespace that has an AirfieldControlPlane.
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
        let (projects, api) = (Api::all(client.clone()), Api::namespaced(client, &key.namespace));
        Ok(Remote { projects, api, namespace: namespace.to_owned(), key })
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
        AbortOnDropHandle::new(tokio::spawn(async move {
            let tell = |key: &Key| listener(&namespace, key);
            tokio::join!(follow::<Project>(client.clone(), tell), follow::<ControlPlane>(client, tell));
        }))
    }
}

async fn follow<K: Watched>(client: Client, tell: impl Fn(&Key)) {
    follow_changes(Api::<PartialObjectMeta<K>>::all(client), Default::default(), |seen| match seen {
        Seen::Present(object) => tell(&Key::of(&object)),
        Seen::Gone(key) => tell(&key),
        Seen::Synced => {}
    })
    .await;
}

/// One control plane on the hub, which need not exist.
pub struct Remote {
    projects: Api<Project>,
    api: Api<ControlPlane>,
    namespace: String,
    pub key: Key,
}

impl Remote {
    /// The project is read too, because the control planes of a member that was removed are not found either.
    pub async fn get(&self) -> Result<Sighting, Problem> {
        let unseen = |error| match error {
            kube::Error::Api(status) if matches!(status.code, 403 | 404) => Problem::NoAccess {
                project: self.key.namespace.clone(),
                namespace: self.namespace.clone(),
                answer: status.message,
            },
            other => Problem::HubUnavailable(describe(&other)),
        };
        let plane = self.api.get_opt(&self.key.name).await.map_err(unseen)?;
        let project = self.projects.get_metadata(&self.key.namespace).await.map_err(unseen)?;
        Ok(Sighting { plane, stale: project.annotations().get(STALE_SINCE).cloned().map(Problem::MemberAway) })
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
        kube::Error::Api(status) if matches!(status.code, 409 | 429) => Problem::TryAgain(status.message),
        kube::Error::Api(status) if (400..500).contains(&status.code) => Problem::Refused(status.message),
        other => Problem::HubUnavailable(describe(&other)),
    }
}
