//! Keeps each project's inventory in the target up to date, so that a recovery knows what existed last.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::PartialObjectMeta;
use kube::runtime::watcher;
use kube::{Api, CustomResourceExt, Resource, ResourceExt};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use super::definition::definition;
use super::error::Error;
use super::sources;
use super::target::target;
use crate::api::bootstrap::LocalBootstrapConfig;
use crate::api::claim::CLAIM_LABEL;
use crate::api::control_plane::LocalControlPlane;
use crate::api::identity::first_uid;
use crate::api::project::LocalProject;
use crate::api::project_move::Tenure;
use crate::backup::{Inventory, Sibling};
use crate::manager::Context;
use crate::reconcile::manifest::{fingerprint, to_json};
use crate::reconcile::{Cache, Decoded, Key, Next, Queue, is_deleting};

/// After each pass a project waits this many times as long, so that one that keeps changing takes a small share.
const PAUSE_FACTOR: u32 = 4;
/// Secrets and ConfigMaps are not watched.
const RESYNC: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

struct Controller<'a> {
    cx: &'a Context,
    configs: Cache<PartialObjectMeta<LocalBootstrapConfig>>,
    seen: Mutex<HashMap<Key, Seen>>,
}

#[derive(Clone)]
struct Seen {
    uid: String,
    /// Of the last state that needs no more writing.
    fingerprint: Option<String>,
    not_before: Instant,
}

pub async fn run(cx: &Context, concurrency: usize) {
    let configs = Cache::watch(Api::all(cx.client.clone()), watcher::Config::default());
    let (controller, queue) = (Controller { cx, configs, seen: Mutex::default() }, Queue::new("backup-inventory"));
    controller.configs.synced().await;
    queue
        .on(&cx.projects, |project| [Key::of(project)])
        .on(&cx.control_planes, |plane| [Key::cluster(&Key::of(plane).namespace)])
        .on(&controller.configs, |config| [Key::cluster(&Key::of(config).namespace)]);
    queue.run(concurrency, |key| controller.reconcile(key)).await;
}

impl Controller<'_> {
    async fn reconcile(&self, key: Key) -> Result<Next, Error> {
        let (project, began) = (self.cx.projects.get(&key), Instant::now());
        if project.is_none() && self.cx.projects.contains(&key) {
            return Ok(Next::OnChange);
        }
        // The inventory is the owner's to write. A copy that goes has not been deleted by its tenant.
        if self.cx.tenure(&key.name) != Tenure::Owner {
            self.seen.lock().remove(&key);
            return Ok(Next::OnChange);
        }
        let mut seen = self.seen.lock().get(&key).cloned();
        let uid = project.as_deref().map(first_uid);
        if let Some(gone) = seen.take_if(|seen| uid.as_ref() != Some(&seen.uid)) {
            self.write(&key.name, Inventory { time: Timestamp::now(), project_uid: gone.uid, ..Inventory::default() })
                .await?;
            self.seen.lock().remove(&key);
        }
        let Some((project, uid)) = project.zip(uid) else { return Ok(Next::OnChange) };
        let mut seen = seen.unwrap_or(Seen { uid, fingerprint: None, not_before: began });
        if seen.not_before > began {
            return Ok(Next::After(seen.not_before - began));
        }
        let planes = self.cx.control_planes.in_namespace(&key.name);
        let has_backups = planes.iter().any(|it| it.status.as_ref().is_some_and(|it| !it.backups.is_empty()));
        let sources = if has_backups { sources::version(self.cx, &key.name, |_| true).await.ok() } else { None };
        let state = fingerprint(&(self.fingerprint(&project), sources));
        let mut outcome = Ok(());
        if seen.fingerprint.as_ref() != Some(&state) {
            outcome = self.update(&project).await;
            seen.fingerprint = outcome.is_ok().then_some(state);
        }
        seen.not_before = Instant::now() + LONGEST_PAUSE.min(began.elapsed() * PAUSE_FACTOR);
        self.seen.lock().insert(key, seen);
        outcome.map(|()| if has_backups { Next::After(RESYNC) } else { Next::OnChange })
    }

    /// Changes with what the inventory holds, and with each backup, which may have gone to a new target.
    fn fingerprint(&self, project: &LocalProject) -> String {
        let name = project.name_any();
        let last_backup = |plane: &LocalControlPlane| Some(plane.status.as_ref()?.backups.first()?.name.clone());
        let planes = self.cx.control_planes.in_namespace(&name);
        let planes: Vec<_> = planes.iter().map(|plane| (version(&**plane), last_backup(plane))).collect();
        let configs = self.configs.in_namespace(&name);
        let configs: Vec<_> = configs.iter().map(|config| version(&**config)).collect();
        fingerprint(&(version(project), project.annotations(), planes, configs))
    }

    async fn update(&self, project: &LocalProject) -> Result<(), Error> {
        let name = project.name_any();
        // Objects that go only because their namespace does were not deleted by their tenant.
        let namespace = self.cx.namespaces.get(&Key::cluster(&name));
        if !is_deleting(project) && namespace.is_none_or(|namespace| is_deleting(&*namespace)) {
            return Ok(());
        }
        let (time, planes) = (Timestamp::now(), self.cx.control_planes.in_namespace(&name));
        let entry = |plane: &LocalControlPlane| {
            let (spec, labels) = (Some(to_json(&plane.spec)), Some(plane.labels().clone()));
            (plane.name_any(), Sibling { spec, labels, ..sibling(plane) })
        };
        let control_planes = planes.iter().filter(|plane| !is_deleting(&***plane)).map(|plane| entry(plane)).collect();
        let project_uid = first_uid(project);
        let mut inventory = Inventory { time, project_uid, control_planes, ..Inventory::default() };
        inventory.control_planes.extend(undecodable_siblings(self.cx, &name).await?);
        // A protected control plane holds up its project's deletion.
        if !is_deleting(project) || !inventory.control_planes.is_empty() {
            inventory.project = Some(definition(project));
        }
        self.write(&name, inventory).await
    }

    /// Adds the bootstrap configs, Secrets and ConfigMaps. A project without backups gets no inventory.
    async fn write(&self, project: &str, mut inventory: Inventory) -> Result<(), Error> {
        let Some(archive) = target(self.cx).await? else { return Ok(()) };
        if archive.list(project).await?.is_empty() || self.is_uninstalling().await? {
            return Ok(());
        }
        if inventory.project.is_some() {
            inventory.bootstrap_configs = bootstrap_configs(self.cx, project).await?;
            match sources::read(self.cx, project).await {
                Err(Error::Refused(why)) => tracing::warn!(project, "{}, so a recovery brings none back", why.message),
                found => inventory.sources = found?,
            }
            // What is on the hub stays there, and the hub copies what a recovered project names.
            if self.cx.namespaces.get(&Key::cluster(project)).is_some_and(|it| it.labels().contains_key(CLAIM_LABEL)) {
                inventory.sources.clear();
            }
        }
        Ok(archive.set_inventory(project, &inventory).await?)
    }

    async fn is_uninstalling(&self) -> kube::Result<bool> {
        let api = Api::<CustomResourceDefinition>::all(self.cx.client.clone());
        for name in [LocalProject::crd_name(), LocalControlPlane::crd_name()] {
            if api.get_metadata_opt(name).await?.is_none_or(|crd| is_deleting(&crd)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn version(object: &impl Resource) -> String {
    fingerprint(&(object.uid(), object.meta().generation, object.labels(), is_deleting(object)))
}

/// Leaves out a config that is nested too deeply to be read back, which would cost the whole backup.
pub async fn bootstrap_configs(cx: &Context, project: &str) -> kube::Result<Vec<Value>> {
    let api = Api::<Decoded<LocalBootstrapConfig>>::namespaced(cx.client.clone(), project);
    let configs = api.list(&Default::default()).await?.into_iter().filter_map(|config| config.object.ok());
    let definitions = configs.filter(|config| !is_deleting(config)).map(|config| definition(&config));
    // A manifest holds it three levels down.
    Ok(definitions.filter(|config| serde_json::from_str::<Value>(&format!("[[[{config}]]]")).is_ok()).collect())
}

pub fn sibling(plane: &LocalControlPlane) -> Sibling {
    Sibling { uid: first_uid(plane), restore_from: plane.spec.restore_from.clone(), ..Sibling::default() }
}

/// The project's control planes that this manager cannot decode. A list without them would say that they were deleted.
pub async fn undecodable_siblings(cx: &Context, project: &str) -> kube::Result<Vec<(String, Sibling)>> {
    let (api, mut found) = (Api::<LocalControlPlane>::namespaced(cx.client.clone(), project), Vec::new());
    for name in cx.control_planes.undecodable_in(project) {
        let uid = api.get_metadata_opt(&name).await?.filter(|it| !is_deleting(it)).map(|it| first_uid(&it));
        found.extend(uid.map(|uid| (name, Sibling { uid, ..Sibling::default() })));
    }
    Ok(found)
}
