//! One pass over an AirfieldControlPlane.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::deletion::{self, Step};
use super::hub::{Hub, Remote};
use super::ownership::{Owner, Ownership};
use super::problem::{Error, Problem};
use super::secrets::Secrets;
use super::status::{self, Findings};
use super::{NAME, manifest};
use crate::api::cluster_api::{AirfieldControlPlane, CLUSTER_NAME_LABEL};
use crate::api::reason::Reason;
use crate::reconcile::renewal::RESYNC;
use crate::reconcile::{
    Cache, EventRecorder, Key, Next, Watched, add_finalizer, apply_status, has_finalizer, is_deleting, remove_finalizer,
};

const FINALIZER: &str = "airfield.dev/cluster-api";
/// Nothing tells of a new right, policy or quota on the hub.
const AFTER_PROBLEM: Duration = Duration::from_secs(10);

pub struct Context {
    /// Of the management cluster.
    pub client: Client,
    pub hub: Hub,
    pub events: EventRecorder,
    /// Those that the provider wrote.
    pub secrets: Cache<Secret>,
}

pub async fn reconcile(cx: &Context, object: Arc<AirfieldControlPlane>) -> kube::Result<Next> {
    Reconcile { cx, key: Key::of(&*object), object }.run().await
}

struct Reconcile<'a> {
    cx: &'a Context,
    key: Key,
    object: Arc<AirfieldControlPlane>,
}

impl Reconcile<'_> {
    async fn run(mut self) -> kube::Result<Next> {
        let cluster = self.cluster().await?;
        let is_swept = is_deleting(&*self.object) && deletion::is_swept(&self.cx.client, &self.key.namespace).await?;
        let mut found =
            Findings { is_cluster_deleted: cluster.as_ref().is_some_and(is_deleting), ..Findings::default() };
        let outcome = match (deletion::step(&self.object, cluster.as_ref(), is_swept), cluster) {
            (Step::Release, _) => return self.release().await,
            (Step::Pause, _) => {
                apply_status(&self.api(), &*self.object, NAME, &status::paused(&self.object, Timestamp::now())).await?;
                return Ok(Next::OnChange);
            }
            (_, None) => Err(Problem::NoCluster.into()),
            // Whoever removed the finalizer of a deleted object has let the control plane go.
            _ if !has_finalizer(&*self.object, FINALIZER) => {
                if !is_deleting(&*self.object) {
                    add_finalizer(&self.api(), &*self.object, FINALIZER).await?;
                }
                return Ok(Next::OnChange);
            }
            (Step::Keep, Some(cluster)) => self.keep(cluster, &mut found).await,
            (Step::Delete, Some(cluster)) => match self.delete(&cluster, &mut found).await {
                Ok(()) if found.plane.is_none() => return self.release().await,
                outcome => outcome,
            },
        };
        match outcome {
            Ok(()) => {}
            Err(Error::Problem(problem)) => drop(found.problem.get_or_insert(problem)),
            Err(Error::Management(error)) => return Err(error),
        }
        apply_status(&self.api(), &*self.object, NAME, &status::of(&self.object, &found, Timestamp::now())).await?;
        Ok(Next::After(if found.problem.is_some() { AFTER_PROBLEM } else { RESYNC }))
    }

    /// Not from the cache, because a pause or a deletion must never be missed.
    async fn cluster(&self) -> kube::Result<Option<Cluster>> {
        let Some(name) = self.object.labels().get(CLUSTER_NAME_LABEL).filter(|name| !name.is_empty()) else {
            return Ok(None);
        };
        let cluster = match self.api::<Cluster>().get(name).await {
            Err(kube::Error::Api(status)) if status.code == 404 => return Ok(None),
            other => other?,
        };
        Ok((cluster.control_plane() == Some(&self.key.name)).then_some(cluster))
    }

    async fn keep(&mut self, mut cluster: Cluster, found: &mut Findings) -> Result<(), Error> {
        let (owner, remote) = self.remote(&cluster)?;
        let present = remote.get().await?;
        let ownership = owner.judge(present.as_ref().map(|plane| &plane.metadata));
        match ownership {
            Ownership::Foreign => return Err(Problem::NameTaken { plane: remote.key, cluster: owner.cluster }.into()),
            Ownership::Lost => return Err(Problem::Lost(remote.key).into()),
            Ownership::New | Ownership::Offered if is_deleting(&*self.object) || is_deleting(&cluster) => return Ok(()),
            Ownership::New | Ownership::Offered | Ownership::Ours => {}
        }
        let applied = match manifest::to_apply(&self.object, &cluster, &owner, present.as_ref()) {
            Ok(Some(manifest)) => remote.apply(&manifest).await.map(Some),
            Ok(None) => Ok(None),
            Err(problem) => Err(problem),
        };
        found.plane = match applied {
            Ok(applied) => applied.or(present),
            // A change that is refused must not stop the status and the renewals of what runs.
            Err(problem) => {
                found.problem = Some(problem);
                present.filter(|_| ownership == Ownership::Ours)
            }
        };
        let Some(plane) = &found.plane else { return Ok(()) };
        if ownership == Ownership::Offered {
            self.cx
                .events
                .normal(&*self.object, Reason::Adopted, &format!("Adopted control plane {}", remote.key))
                .await;
        }

        // The Cluster comes first, because the object's old endpoint is what tells that the Cluster's is a copy.
        if let Some(endpoint) = manifest::moved_endpoint(&self.object, &cluster, plane) {
            let metadata = json!({"resourceVersion": cluster.resource_version()});
            cluster =
                self.merge(&cluster, json!({"metadata": metadata, "spec": {"controlPlaneEndpoint": endpoint}})).await?;
        }
        if let Some(patch) = manifest::to_write_back(&self.object, plane) {
            self.object = Arc::new(self.merge(&*self.object, patch).await?);
        }
        let has_started = plane.status.as_ref().is_some_and(|it| it.is_initialized() && it.endpoint.is_some());
        if has_started && !is_deleting(plane) {
            let (written, events, object) = (&self.cx.secrets, &self.cx.events, &*self.object);
            Secrets { api: self.api(), written, events, object, plane }.keep(&remote).await?;
            found.is_published = true;
        }
        Ok(manifest::check_endpoint(&cluster, plane)?)
    }

    async fn delete(&self, cluster: &Cluster, found: &mut Findings) -> Result<(), Error> {
        let (owner, remote) = self.remote(cluster)?;
        found.plane = deletion::remaining(&self.cx.hub, &remote, &owner).await?;
        match &found.plane {
            Some(plane) => Ok(deletion::delete(&remote, &self.object, plane).await?),
            None => Ok(()),
        }
    }

    async fn release(&self) -> kube::Result<Next> {
        remove_finalizer(&self.api(), &*self.object, FINALIZER).await.map(|()| Next::OnChange)
    }

    fn remote(&self, cluster: &Cluster) -> Result<(Owner, Remote), Problem> {
        let remote =
            self.cx.hub.remote(&self.key.namespace, Key::new(&self.object.spec.project, &cluster.name_any()))?;
        Ok((Owner::new(&self.object, Key::of(cluster)), remote))
    }

    async fn merge<K: Watched + Resource<Scope = NamespaceResourceScope>>(
        &self,
        object: &K,
        patch: Value,
    ) -> kube::Result<K> {
        let params = PatchParams { field_manager: Some(NAME.to_owned()), ..PatchParams::default() };
        self.api().patch(&object.name_any(), &params, &Patch::Merge(patch)).await
    }

    fn api<K: Watched + Resource<Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.cx.client.clone(), &self.key.namespace)
    }
}
