//! What all controllers share.

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::runtime::watcher;
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::runtime::Runtime;
use super::settings::Settings;
use crate::api::control_plane::LocalControlPlane;
use crate::api::names::{MEMBER_INFO, SYSTEM_NAMESPACE};
use crate::api::project::LocalProject;
use crate::api::project_move::{Move, PROTECTED, Tenure};
use crate::backup::Archive;
use crate::reconcile::{Cache, EventRecorder, Key, Queue};

/// The default name of the manager, and so of its Lease.
pub const NAME: &str = "airfield-manager";

/// The caches are synced before any controller starts.
pub struct Context {
    pub(super) has_current_crds: SetOnce<()>,
    /// The backup target with the version of its Secret, so that its connections are used again.
    pub(super) archive: Mutex<Option<(Option<String>, Archive)>>,
    pub client: Client,
    pub settings: Settings,
    pub runtime: Box<dyn Runtime>,
    pub events: EventRecorder,
    pub projects: Cache<LocalProject>,
    pub control_planes: Cache<LocalControlPlane>,
    pub namespaces: Cache<Namespace>,
    /// The versions on offer, as the control-plane controller publishes them. That may run in another manager.
    pub member_info: Cache<ConfigMap>,
}

impl Context {
    /// Starts the watches. A standby keeps them too, so that it takes over at once.
    pub fn new(client: Client, settings: Settings, runtime: Box<dyn Runtime>) -> Self {
        Self {
            has_current_crds: SetOnce::new(),
            archive: Mutex::default(),
            events: EventRecorder::new(client.clone(), NAME),
            projects: Cache::watch(Api::all(client.clone()), watcher::Config::default()),
            control_planes: Cache::watch(Api::all(client.clone()), watcher::Config::default()),
            namespaces: Cache::watch(Api::all(client.clone()), watcher::Config::default()),
            member_info: Cache::watch(
                Api::namespaced(client.clone(), SYSTEM_NAMESPACE),
                watcher::Config::default().fields(&format!("metadata.name={MEMBER_INFO}")),
            ),
            client,
            settings,
            runtime,
        }
    }

    pub fn tenure(&self, project: &str) -> Tenure {
        self.projects.get(&Key::cluster(project)).map(|it| Tenure::of(it.annotations())).unwrap_or_default()
    }

    pub fn move_of(&self, project: &str) -> Option<Move> {
        Move::of(self.projects.get(&Key::cluster(project))?.annotations())
    }

    /// Queues a project's control planes whenever its part in a move changes.
    pub fn on_tenure(&self, queue: &Queue) {
        let planes = self.control_planes.clone();
        queue.on_changed(&self.projects, has_same_tenure, move |project| {
            Vec::from_iter(planes.in_namespace(&project.name_any()).iter().map(|plane| Key::of(&**plane)))
        });
    }

    pub async fn synced(&self) {
        self.has_current_crds.wait().await;
        tokio::join!(
            self.projects.synced(),
            self.control_planes.synced(),
            self.namespaces.synced(),
            self.member_info.synced()
        );
    }
}

pub fn has_same_tenure(before: &LocalProject, after: &LocalProject) -> bool {
    PROTECTED.iter().all(|key| before.annotations().get(*key) == after.annotations().get(*key))
}
