//! The bootstrap controller: runs each config once on each control plane that it selects, and records it.
//!
//! Three loops, so that a slow config delays no other:
//! - [`progress`] is the only writer of a control plane's record and states, and never waits on a run;
//! - [`run`] does the work of one config on one control plane, and reports to the [`board::Board`];
//! - [`summary`] counts for each config.

mod apply;
mod board;
mod configs;
mod documents;
mod job;
mod job_spec;
mod manifests;
mod plan;
mod progress;
mod record;
mod run;
mod summary;
mod template;

use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use kube::runtime::watcher;
use kube::{Api, ResourceExt};

use super::Context;
use crate::api::bootstrap::{BootstrapStatus, LocalBootstrapConfig};
use crate::api::control_plane::LocalControlPlane;
use crate::api::names::SYSTEM_NAMESPACE;
use crate::api::project::LocalProject;
use crate::reconcile::{Cache, Key, Queue};
pub use record::Record;

pub const NAME: &str = "bootstrap";
const FIELD_MANAGER: &str = "airfield-bootstrap";
const WRITERS: usize = 8;
const RUNNERS: usize = 128;

struct Bootstrap {
    cx: Arc<Context>,
    configs: Cache<LocalBootstrapConfig>,
    jobs: Cache<Job>,
    board: board::Board,
    /// Keyed by control plane.
    progress: Queue,
    /// Keyed by [`board::Run::key`].
    runs: Queue,
}

pub async fn run(cx: Arc<Context>) {
    let this = Bootstrap {
        configs: Cache::watch(Api::all(cx.client.clone()), watcher::Config::default()),
        jobs: Cache::watch(Api::all(cx.client.clone()), watcher::Config::default().labels(job::JOB_LABEL)),
        board: board::Board::default(),
        progress: Queue::new(NAME),
        runs: Queue::new("bootstrap-run"),
        cx,
    };
    tokio::join!(this.configs.synced(), this.jobs.synced());

    let (planes, same_planes) = (this.cx.control_planes.clone(), this.cx.control_planes.clone());
    this.progress
        .on(&this.cx.control_planes, |plane| [Key::of(plane)])
        .on(&this.cx.projects, move |project| keys(planes.in_namespace(&project.name_any())))
        .on(&this.configs, move |config| keys(selected(&same_planes, config)))
        .on(&this.jobs, job::control_plane_of);

    let (summaries, configs) = (Queue::new("bootstrap-summary"), this.configs.clone());
    let near = move |namespace: Option<String>| {
        keys(configs::visible(&configs, &namespace.unwrap_or_default()).into_values().collect())
    };
    let also_near = near.clone();
    summaries
        .on(&this.cx.control_planes, move |plane| near(plane.namespace()))
        .on(&this.configs, move |config| also_near(config.namespace()));

    tokio::join!(
        this.progress.run(WRITERS, |key| progress::reconcile(&this, key)),
        this.runs.run(RUNNERS, |key| run::reconcile(&this, key)),
        summaries.run(WRITERS, |key| summary::reconcile(&this, key)),
    );
}

impl Bootstrap {
    /// The project that owns this namespace.
    fn project(&self, namespace: &str) -> Option<Arc<LocalProject>> {
        let project = self.cx.projects.get(&Key::cluster(namespace));
        project.filter(|project| project.status.as_ref().is_some_and(|status| status.namespace.is_some()))
    }
}

fn keys<K: kube::Resource>(objects: Vec<Arc<K>>) -> Vec<Key> {
    objects.iter().map(|object| Key::of(&**object)).collect()
}

fn selected(planes: &Cache<LocalControlPlane>, config: &LocalBootstrapConfig) -> Vec<Arc<LocalControlPlane>> {
    let mut planes = match config.metadata.namespace.as_deref().unwrap_or_default() {
        SYSTEM_NAMESPACE => planes.all(),
        project => planes.in_namespace(project),
    };
    planes.retain(|plane| configs::selects(config, plane));
    planes
}

fn status_of(plane: &LocalControlPlane) -> Option<&BootstrapStatus> {
    plane.status.as_ref()?.bootstrap.as_ref()
}
