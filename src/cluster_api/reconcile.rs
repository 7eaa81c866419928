//! One pass over an AirfieldControlPlane.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::deletion::{self, Step};
use super::hub::{ControlPlane, Hub, Remote, Sighting};
use super::ownership::{Owner, Ownership, cluster_name};
use super::problem::{Error, Problem, describe};
use super::secrets::Secrets;
use super::status::{self, Findings};
use super::{NAME, manifest};
use crate::api::cluster_api::AirfieldControlPlane;
use crate::api::reason::Reason;
use crate::reconcile::renewal::RESYNC;
use crate::reconcile::{
    Cache, EventRecorder, Key, Next, Watched, add_finalizer, apply_status, has_finalizer, is_deleting, is_outdated,
    remove_finalizer,
};

const FINALIZER: &str = "airfield.dev/cluster-api";
/// Nothing tells of a new right, policy or quota on the hub, or that a CRD is being deleted.
const RECHECK: Duration = Duration::from_secs(10);

enum Deletion {
    Waiting,
    Done,
}

pub struct Context {
    /// Of the management cluster.
    pub client: Client,
    pub hub: Hub,
    pub events: EventRecorder,
    /// Those that the provider wrote.
    pub secrets: Cache<Secret>,
}

/// It reads from no cache, because a pause or a deletion must never be missed.
pub async fn reconcile(cx: &Context, key: Key) -> kube::Result<Next> {
    match read(&cx.client, &key).await? {
        Some(object) => Reconcile { cx, key, object, found: Findings::default() }.run().await,
        None => Ok(Next::OnChange),
    }
}

/// Also `None` if the kind is not installed.
async fn read<K: Watched + Resource<Scope = NamespaceResourceScope>>(
    client: &Client,
    key: &Key,
) -> kube::Result<Option<K>> {
    match Api::namespaced(client.clone(), &key.namespace).get(&key.name).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        other => other.map(Some),
    }
}

struct Reconcile<'a> {
    cx: &'a Context,
    key: Key,
    object: AirfieldControlPlane,
    found: Findings,
}

impl Reconcile<'_> {
    async fn run(mut self) -> kube::Result<Next> {
        let cluster = self.cluster().await?;
        let is_deleted = is_deleting(&self.object);
        let is_swept = is_deleted && deletion::is_swept(&self.cx.client, &self.key.namespace).await?;
        let step = deletion::step(&self.object, cluster.as_ref(), is_swept);
        self.found.is_time_to_delete = step == Step::Delete;
        let outcome = match (&step, cluster) {
            (Step::Release, _) => return self.release().await,
            (Step::Pause, _) => Ok(()),
            (_, None) => Err(Problem::NoCluster.into()),
            // Whoever removed the finalizer of a deleted object has let the control plane go.
            _ if !has_finalizer(&self.object, FINALIZER) => {
                if !is_deleted {
                    add_finalizer(&self.api(), &self.object, FINALIZER).await?;
                }
                return Ok(Next::OnChange);
            }
            (Step::Keep, Some(cluster)) => self.keep(cluster).await,
            (Step::Delete, Some(cluster)) => match self.delete(&cluster).await {
                Ok(Deletion::Done) => return self.release().await,
                outcome => outcome.map(drop),
            },
        };
        match outcome {
            Ok(()) => {}
            Err(Error::Problem(problem)) => self.found.note(problem),
            Err(Error::Management(error)) if is_outdated(&error) => return Err(error),
            Err(Error::Management(error)) => self.found.note(Problem::Management(describe(&error))),
        }
        let status = match step {
            Step::Pause => status::paused(&self.object, Timestamp::now()),
            _ => status::of(&self.object, &self.found, Timestamp::now()),
        };
        apply_status(&self.api(), &self.object, NAME, &status).await?;
        Ok(Next::After(if is_deleted || self.found.problem.is_some() { RECHECK } else { RESYNC }))
    }

    async fn cluster(&self) -> kube::Result<Option<Cluster>> {
        let Some(name) = cluster_name(&self.object) else { return Ok(None) };
        let cluster: Option<Cluster> = read(&self.cx.client, &Key::new(&self.key.namespace, name)).await?;
        Ok(cluster.filter(|cluster| cluster.control_plane() == Some(&self.key.name)))
    }

    async fn keep(&mut self, mut cluster: Cluster) -> Result<(), Error> {
        let (owner, remote) = self.remote(&cluster)?;
        let Sighting { plane, stale } = remote.get().await?;
        self.found.stale = stale;
        self.found.plane = self.converge(&cluster, &owner, &remote, plane).await?;
        let Some(plane) = self.found.plane.clone() else { return Ok(()) };
        // Neither of the two may hold up the other.
        let (written_back, has_secrets) =
            (self.write_back(&mut cluster, &plane).await, self.keep_secrets(&remote, &plane).await);
        self.found.is_published = written_back.and(has_secrets)?;
        Ok(manifest::check_endpoint(&cluster, &plane)?)
    }

    /// Returns the control plane if it is this object's by now.
    async fn converge(
        &mut self,
        cluster: &Cluster,
        owner: &Owner,
        remote: &Remote,
        mut plane: Option<ControlPlane>,
    ) -> Result<Option<ControlPlane>, Problem> {
        let ownership = owner.judge(plane.as_ref().map(|plane| &plane.metadata));
        match (ownership, &plane) {
            (Ownership::Foreign, _) => {
                return Err(Problem::NameTaken { plane: remote.key.clone(), cluster: owner.cluster.clone() });
            }
            (Ownership::Lost, _) => return Err(Problem::Lost(remote.key.clone())),
            (Ownership::New | Ownership::Offered, _) if is_deleting(&self.object) || is_deleting(cluster) => {
                return Ok(None);
            }
            // By itself, because a spec that is refused must not leave the former owner in charge.
            (Ownership::Inherited, Some(theirs)) => {
                plane = Some(remote.merge(&owner.takeover(&theirs.metadata)).await?)
            }
            _ => {}
        }
        let applied = match manifest::to_apply(&self.object, cluster, owner, plane.as_ref()) {
            Ok(Some(manifest)) => remote.apply(&manifest).await,
            Ok(None) => return Ok(plane),
            Err(problem) => Err(problem),
        };
        match (applied, plane.filter(|_| ownership != Ownership::Offered)) {
            (Ok(applied), _) => {
                if ownership == Ownership::Offered {
                    let message = format!("Adopted control plane {}", remote.key);
                    self.cx.events.normal(&self.object, Reason::Adopted, &message).await;
                }
                Ok(Some(applied))
            }
            // A change that is refused must not stop the guards, the status and the renewals of what runs.
            (Err(problem), Some(plane)) => {
                self.found.note(problem);
                Ok(Some(deletion::apply_guards(remote, &self.object, &plane).await.unwrap_or(plane)))
            }
            (Err(problem), None) => Err(problem),
        }
    }

    async fn write_back(&mut self, cluster: &mut Cluster, plane: &ControlPlane) -> Result<(), Error> {
        // The Cluster comes first, because the object's old endpoint is what tells that the Cluster's is a copy.
        if let Some(endpoint) = manifest::moved_endpoint(&self.object, cluster, plane) {
            let metadata = json!({"resourceVersion": cluster.resource_version()});
            *cluster =
                self.merge(cluster, json!({"metadata": metadata, "spec": {"controlPlaneEndpoint": endpoint}})).await?;
        }
        if let Some(patch) = manifest::to_write_back(&self.object, plane) {
            self.object = self.merge(&self.object, patch).await?;
        }
        Ok(())
    }

    /// Returns whether the control plane is far enough to have them.
    async fn keep_secrets(&self, remote: &Remote, plane: &ControlPlane) -> Result<bool, Error> {
        let has_started = plane.status.as_ref().is_some_and(|it| it.is_initialized() && it.endpoint.is_some());
        if !has_started || is_deleting(plane) {
            return Ok(false);
        }
        let (written, events, object) = (&self.cx.secrets, &self.cx.events, &self.object);
        Secrets { api: self.api(), written, events, object, plane }.keep(remote).await.map(|()| true)
    }

    async fn delete(&mut self, cluster: &Cluster) -> Result<Deletion, Error> {
        let (owner, remote) = self.remote(cluster)?;
        let Some(plane) = deletion::remaining(&self.cx.hub, &remote, &owner).await? else { return Ok(Deletion::Done) };
        self.found.plane = Some(plane.clone());
        if let Err(problem) = deletion::delete(&remote, &self.object, &plane).await {
            self.found.note(problem);
            // It runs on, and someone may need to get in.
            self.keep_secrets(&remote, &plane).await?;
        }
        Ok(Deletion::Waiting)
    }

    async fn release(&self) -> kube::Result<Next> {
        remove_finalizer(&self.api(), &self.object, FINALIZER).await.map(|()| Next::OnChange)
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
