//! The manager: a member's project, control-plane, bootstrap and backup controllers.

mod backup;
mod bootstrap;
mod control_plane;
mod footing;
mod project;
pub mod settings;

use std::path::PathBuf;
use std::sync::Arc;

use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::Namespace;
use kube::runtime::watcher;
use kube::{Api, Client};
use tokio_util::sync::CancellationToken;

use crate::api::control_plane::LocalControlPlane;
use crate::api::project::LocalProject;
use crate::leader::{Campaign, ControllerStopped, Plan};
use crate::reconcile::{Cache, Recorder};
pub use bootstrap::{renderer, secrets_named_by};
use settings::Settings;

/// The default name of the manager, and so of its Lease.
pub const NAME: &str = "airfield-manager";

/// Runs for ever, and is dropped when leadership ends: so it must not spawn a task that writes.
type Controller = fn(Arc<Context>) -> BoxFuture<'static, ()>;

const CONTROLLERS: &[(&str, Controller)] = &[
    // One line each. The names are those of `--controllers` and of the metrics.
    (project::NAME, |cx| Box::pin(project::run(cx))),
    (control_plane::NAME, |cx| Box::pin(control_plane::run(cx))),
    (control_plane::own::NAME, |cx| Box::pin(control_plane::own::run(cx))),
    (bootstrap::NAME, |cx| Box::pin(bootstrap::run(cx))),
    (backup::NAME, |cx| Box::pin(backup::run(cx))),
];

pub fn controller_names() -> Vec<&'static str> {
    CONTROLLERS.iter().map(|(name, _)| *name).collect()
}

/// How control planes run on this member.
#[derive(Clone, Debug)]
pub enum Runtime {
    Processes { state_dir: PathBuf },
    Pods,
}

/// What all controllers share. The caches are synced before any controller starts.
pub struct Context {
    pub client: Client,
    /// How the manager reaches the member.
    pub config: kube::Config,
    pub settings: Settings,
    pub runtime: Runtime,
    pub events: Recorder,
    pub projects: Cache<LocalProject>,
    pub control_planes: Cache<LocalControlPlane>,
    pub namespaces: Cache<Namespace>,
}

impl Context {
    /// Starts the watches. A standby keeps them too, so that it takes over at once.
    pub fn new(config: kube::Config, settings: Settings, runtime: Runtime) -> kube::Result<Self> {
        let client = Client::try_from(config.clone())?;
        Ok(Self {
            events: Recorder::new(client.clone(), NAME),
            projects: Cache::watch(Api::all(client.clone()), watcher::Config::default()),
            control_planes: Cache::watch(Api::all(client.clone()), watcher::Config::default()),
            namespaces: Cache::watch(Api::all(client.clone()), watcher::Config::default()),
            client,
            config,
            settings,
            runtime,
        })
    }

    pub async fn synced(&self) {
        tokio::join!(self.projects.synced(), self.control_planes.synced(), self.namespaces.synced());
    }
}

/// Runs the plan's controllers whenever this process leads, until `shutdown`.
pub async fn run(
    cx: Arc<Context>,
    identity: String,
    plan: Plan,
    shutdown: &CancellationToken,
) -> Result<(), ControllerStopped> {
    if shutdown.run_until_cancelled(cx.synced()).await.is_none() {
        return Ok(());
    }
    let start = |name| match CONTROLLERS.iter().find(|(known, _)| *known == name) {
        Some((_, controller)) => controller(cx.clone()),
        None => Box::pin(async {}),
    };
    Campaign { client: cx.client.clone(), identity, plan, start }.run(shutdown).await
}
