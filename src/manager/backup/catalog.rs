//! Keeps a Backup object for each backup that a project may restore, and deletes the files of one that is deleted.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::PostParams;
use kube::runtime::watcher;
use kube::{Api, CustomResourceExt, ResourceExt};
use parking_lot::Mutex;

use super::error::{Error, RETRY};
use super::find::may_restore;
use super::stream::Streams;
use super::target::target;
use crate::api::backup::{BackupSpec, LocalBackup};
use crate::api::conditions::whole_seconds;
use crate::api::control_plane::LocalControlPlane;
use crate::api::identity::{IDENTITY, Identity};
use crate::api::names::BACKUP_FINALIZER as FINALIZER;
use crate::api::project::LocalProject;
use crate::api::project_move::{Stage, Tenure};
use crate::backup::{self, Archive, BackupId};
use crate::manager::Context;
use crate::manager::context::has_same_tenure;
use crate::manager::project::{is_uninstall, owns};
use crate::reconcile::manifest::fingerprint;
use crate::reconcile::{
    Cache, Key, Next, Queue, add_finalizer, delete_exactly, has_finalizer, is_deleting, is_outdated, remove_finalizer,
};

/// For what others do to the target.
const RESYNC: Duration = Duration::from_mins(10);
/// A project's newest backups have objects.
const MAX_OBJECTS: usize = 2000;

/// What each manifest said: whose backup it is, and its spec. `None` for one that cannot be restored.
type Known = BTreeMap<BackupId, Option<(String, BackupSpec)>>;

struct Controller<'a> {
    cx: &'a Context,
    streams: &'a Streams,
    objects: Cache<LocalBackup>,
    known: Mutex<HashMap<Key, Known>>,
}

pub async fn run(cx: &Context, streams: &Streams, concurrency: usize) {
    let objects = Cache::watch(Api::all(cx.client.clone()), watcher::Config::default());
    let (controller, queue) =
        (Controller { cx, streams, objects, known: Mutex::default() }, Queue::new("backup-objects"));
    controller.objects.synced().await;
    let same_project = |a: &LocalProject, b: &LocalProject| has_same_tenure(a, b) && is_deleting(a) == is_deleting(b);
    queue
        .on_changed(&cx.projects, same_project, |project| [Key::of(project)])
        .on(&cx.namespaces, |namespace| [Key::of(namespace)])
        .on_changed(
            &cx.control_planes,
            |a, b| listed(a).eq(listed(b)),
            |plane| listed(plane).next().map(|_| Key::cluster(&Key::of(plane).namespace)),
        )
        .on(&controller.objects, |object| [Key::cluster(&Key::of(object).namespace)]);
    queue.run(concurrency, |key| controller.reconcile(key)).await;
}

fn listed(plane: &LocalControlPlane) -> impl Iterator<Item = &str> {
    plane.status.iter().flat_map(|status| &status.backups).map(|backup| &*backup.name)
}

impl Controller<'_> {
    async fn reconcile(&self, key: Key) -> Result<Next, Error> {
        let (cx, objects) = (self.cx, self.objects.in_namespace(&key.name));
        let api = Api::<LocalBackup>::namespaced(cx.client.clone(), &key.name);
        if cx.projects.get(&key).is_none() && cx.projects.contains(&key) {
            return Ok(Next::OnChange);
        }
        let is_clearing = cx.move_of(&key.name).is_some_and(|it| it.stage == Stage::Clearing);
        let project = cx.projects.get(&key).filter(|project| !is_deleting(&**project) && !is_clearing);
        let home =
            cx.namespaces.get(&key).filter(|it| !is_deleting(&**it) && project.is_some_and(|its| owns(&its, it)));
        let archive = if home.is_some() { target(cx).await? } else { None };
        let (Some(home), Some(archive)) = (home, archive) else {
            self.known.lock().remove(&key);
            for object in &objects {
                drop_object(&api, object).await?;
            }
            return Ok(if cx.projects.contains(&key) { Next::After(RESYNC) } else { Next::OnChange });
        };
        if cx.tenure(&key.name) == Tenure::Former {
            return Ok(Next::OnChange);
        }
        let (mut wanted, mut next) = (self.offered(&archive, &home).await?, RESYNC);
        for object in &objects {
            let id = BackupId::parse(&object.spec.restore_from).filter(|id| id.object_name() == object.name_any());
            match id.and_then(|id| wanted.remove_entry(&id)) {
                None => drop_object(&api, object).await?,
                Some(_) if !is_deleting(&**object) => add_finalizer(&api, &**object, FINALIZER).await?,
                Some((id, _)) if has_finalizer(&**object, FINALIZER) && !self.delete(&archive, &id, object).await? => {
                    next = RETRY
                }
                Some(_) => remove_finalizer(&api, &**object, FINALIZER).await?,
            }
        }
        for (id, spec) in wanted {
            match api.create(&PostParams::default(), &object(&id, spec)).await {
                Err(error) if is_outdated(&error) => {}
                created => drop(created?),
            }
        }
        Ok(Next::After(next))
    }

    /// The backups in the target that the project may restore.
    async fn offered(&self, archive: &Archive, home: &Arc<Namespace>) -> Result<BTreeMap<BackupId, BackupSpec>, Error> {
        let (key, planes) = (Key::of(&**home), self.cx.control_planes.in_namespace(&home.name_any()));
        let stored = archive.list(&key.name).await?;
        for plane in planes {
            if listed(&plane).filter_map(BackupId::parse).any(|id| !stored.contains(&id)) {
                self.streams.doubt_ledger(&Key::of(&*plane));
            }
        }
        let (mut before, mut known) = (self.known.lock().get(&key).cloned().unwrap_or_default(), Known::new());
        for id in stored.into_iter().rev().take(MAX_OBJECTS) {
            let found = match before.remove(&id).flatten() {
                Some(found) => Some(found),
                None => describe(archive, &id).await?,
            };
            known.insert(id, found);
        }
        self.known.lock().insert(key.clone(), known.clone());
        let allowed = |(id, found): (_, Option<(String, _)>)| {
            found.filter(|(uid, _)| may_restore(home, &key.name, uid)).map(|(_, spec)| (id, spec))
        };
        Ok(known.into_iter().filter_map(allowed).collect())
    }

    /// Deletes the files, if somebody meant that. Returns false while it must wait.
    async fn delete(&self, archive: &Archive, id: &BackupId, object: &LocalBackup) -> Result<bool, Error> {
        let (cx, client) = (self.cx, || self.cx.client.clone());
        let namespace = Api::<Namespace>::all(client()).get_metadata_opt(&id.project).await?;
        let project = Api::<LocalProject>::all(client()).get_metadata_opt(&id.project).await?;
        let project = project.filter(|it| !is_deleting(it) && namespace.is_some_and(|it| !is_deleting(&it)));
        let Some(project) = project else { return Ok(true) };
        if is_uninstall(cx, LocalBackup::crd_name(), object).await? {
            return Ok(true);
        }
        let listing = archive.listing(&id.project, &id.control_plane).await?;
        let plane = cx.control_planes.get(&Key::new(&id.project, &id.control_plane));
        let is_restoring = plane.as_ref().is_some_and(|plane| plane.awaits_restore_in_place());
        if Tenure::of(project.annotations()) != Tenure::Owner || is_restoring || listing.is_held(id, Timestamp::now()) {
            return Ok(false);
        }
        archive.delete(id, &listing).await?;
        // A control plane prunes its own changes, since it knows which stream runs.
        if !plane.is_some_and(|plane| listed(&plane).any(|name| name == id.to_string())) {
            archive.prune_changes(id, None).await?;
        }
        Ok(true)
    }
}

/// Removes the object and leaves the files.
async fn drop_object(api: &Api<LocalBackup>, object: &LocalBackup) -> kube::Result<()> {
    remove_finalizer(api, object, FINALIZER).await?;
    delete_exactly(api, object).await
}

async fn describe(archive: &Archive, id: &BackupId) -> Result<Option<(String, BackupSpec)>, Error> {
    let manifest = match archive.manifest(id).await {
        Err(backup::Error::NotFound(_) | backup::Error::Unreadable(_) | backup::Error::Damaged { .. }) => {
            return Ok(None);
        }
        other => other?,
    };
    if archive.is_from_replaced_copy(id, &manifest).await? {
        return Ok(None);
    }
    let spec = BackupSpec {
        control_plane: id.control_plane.clone(),
        restore_from: id.to_string(),
        time: whole_seconds(id.time().unwrap_or_default()),
        version: manifest.contents.version,
        bytes: manifest.bytes.try_into().unwrap_or(i64::MAX),
    };
    Ok(Some((manifest.contents.project_uid, spec)))
}

/// Its identity follows from the backup alone, so that it is the same object on every member.
fn object(id: &BackupId, spec: BackupSpec) -> LocalBackup {
    let [high, low] = [0, 1].map(|half| fingerprint(&(half, &spec.restore_from)));
    let uid = [&high[..8], &high[8..12], &high[12..], &low[..4], &low[4..]].join("-");
    let identity = Identity { uid, created: spec.time.0, term: 0 };
    let mut object = LocalBackup::new(&id.object_name(), spec);
    object.annotations_mut().insert(IDENTITY.to_owned(), identity.text());
    object.finalizers_mut().push(FINALIZER.to_owned());
    object
}
