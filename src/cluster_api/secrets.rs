//! `<cluster>-kubeconfig` and `<cluster>-ca`, by which Cluster API reaches the control plane and joins workers to it.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};

use super::NAME;
use super::hub::{ControlPlane, Credential, Remote};
use super::problem::{Error, Problem};
use crate::api::cluster_api::{AirfieldControlPlane, CLUSTER_NAME_LABEL, SECRET_TYPE};
use crate::api::control_plane::LocalControlPlane;
use crate::api::credential::Credential::ClusterCA;
use crate::api::hosting::kubeconfig_secret;
use crate::api::reason::Reason;
use crate::reconcile::manifest::{named, secret_data, string_map, to_json};
use crate::reconcile::{Cache, EventRecorder, Key, put, renewal};

/// The label of the Secrets that the provider wrote.
pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", NAME);
/// The kubeadm bootstrap provider refuses a CA without a key, but never reads it for a worker.
const NO_KEY: &str = "The key of this CA stays with its control plane.\n";

#[derive(Clone, Copy)]
enum Purpose {
    Ca,
    Kubeconfig,
}

pub struct Secrets<'a> {
    pub api: Api<Secret>,
    pub written: &'a Cache<Secret>,
    pub events: &'a EventRecorder,
    pub object: &'a AirfieldControlPlane,
    pub plane: &'a ControlPlane,
}

impl Secrets<'_> {
    pub async fn keep(&self, remote: &Remote) -> Result<(), Error> {
        // One that is taken must not let the other expire.
        let ca = self.keep_one(Purpose::Ca, remote).await;
        self.keep_one(Purpose::Kubeconfig, remote).await.and(ca)
    }

    async fn keep_one(&self, purpose: Purpose, remote: &Remote) -> Result<(), Error> {
        let (key, now) = (self.key(purpose), Timestamp::now());
        let is_current = |secret: &Secret| !renewal::is_due(secret.annotations(), &self.content(secret), now);
        if self.written.get(&key).is_some_and(|secret| is_current(&secret)) {
            return Ok(());
        }
        let present = self.api.get_opt(&key.name).await?;
        match &present {
            Some(theirs) if theirs.labels().get(MANAGED_BY.0).is_none_or(|writer| writer != NAME) => {
                return if self.will_do(purpose, theirs) { Ok(()) } else { Err(Problem::SecretTaken(key.name).into()) };
            }
            Some(ours) if is_current(ours) => return Ok(()),
            _ => {}
        }
        let credential = remote.credential().await?;
        put(&self.api, &self.render(purpose, &credential, present, now)).await?;
        if credential.is_internal && matches!(purpose, Purpose::Kubeconfig) {
            let message =
                format!("The address in Secret {} works only inside the member; set spec.serviceType", key.name);
            self.events.warning(self.object, Reason::EndpointInternal, &message).await;
        }
        Ok(())
    }

    fn key(&self, purpose: Purpose) -> Key {
        let name = match purpose {
            Purpose::Ca => format!("{}-ca", self.plane.name_any()),
            Purpose::Kubeconfig => kubeconfig_secret(&self.plane.name_any()),
        };
        Key { name, ..Key::of(self.object) }
    }

    /// A project's own namespace may hold both already: the user's CA, and the kubeconfig that a member's manager keeps.
    fn will_do(&self, purpose: Purpose, theirs: &Secret) -> bool {
        let rotation = self.plane.status.as_ref().and_then(|status| status.rotation.as_ref());
        let is_the_same = match purpose {
            Purpose::Ca => {
                // A rotation may have replaced the CA that the Secret holds.
                self.plane.field("pki")["clusterCA"] == theirs.name_any()
                    && rotation.is_none_or(|it| it.serial == 1 && !it.credentials.contains(&ClusterCA))
            }
            Purpose::Kubeconfig => {
                theirs.owner_references().iter().any(|owner| owner.kind == LocalControlPlane::kind(&()))
            }
        };
        is_the_same && self.plane.namespace() == self.object.namespace()
    }

    /// A change of any of this calls for a new Secret.
    fn content(&self, secret: &Secret) -> Value {
        let (status, cluster) = (to_json(&self.plane.status), secret.labels().get(CLUSTER_NAME_LABEL));
        json!([self.object.uid(), self.plane.uid(), renewal::way_in(&status), cluster, secret.data])
    }

    fn render(&self, purpose: Purpose, credential: &Credential, present: Option<Secret>, now: Timestamp) -> Secret {
        let texts = match purpose {
            Purpose::Ca => string_map([("tls.crt", &credential.ca), ("tls.key", NO_KEY)]),
            Purpose::Kubeconfig => string_map([("value", &credential.kubeconfig)]),
        };
        let key = self.key(purpose);
        // Labels and annotations that others have added stay.
        let metadata = present.map_or_else(|| named(&key.namespace, &key.name), |secret| secret.metadata);
        // `clusterctl move` takes along what has a chain of owners to the Cluster.
        let owner_references = Some(Vec::from_iter(self.object.owner_ref(&())));
        let (type_, data) = (Some(SECRET_TYPE.to_owned()), Some(secret_data(&texts)));
        let mut secret =
            Secret { metadata: ObjectMeta { owner_references, ..metadata }, type_, data, ..Secret::default() };
        secret.labels_mut().extend(string_map([(CLUSTER_NAME_LABEL, &self.plane.name_any()), MANAGED_BY]));
        let annotations = renewal::annotations(&self.content(&secret), now);
        secret.annotations_mut().extend(annotations);
        secret
    }
}
