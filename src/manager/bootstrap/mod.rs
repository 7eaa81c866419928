//! The bootstrap controller: runs each config once on each control plane that it selects, and records it.
//!
//! Three loops, so that a slow config delays no other:
//! - [`progress`] is the only writer of a control plane's record and states, and never waits on a run;
//! - [`run`] does the work of one config on one control plane, and reports to the [`board::Board`];
//! - [`summary`] counts for each config.
//!
//! Only the [`renderer`], a child process, runs [`template`], [`documents`] and [`job_spec::build`] on a tenant's text.

mod apply;
mod board;
mod configs;
mod documents;
mod job;
mod job_spec;
mod manifests;
mod plan;
mod prepare;
mod progress;
mod record;
pub mod renderer;
mod run;
mod sources;
mod summary;
mod template;
mod triggers;

use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use kube::Api;
use kube::runtime::watcher;

use super::Context;
use crate::api::bootstrap::{BootstrapStatus, LocalBootstrapConfig};
use crate::api::control_plane::LocalControlPlane;
use crate::api::names::SYSTEM_NAMESPACE;
use crate::api::project::LocalProject;
use crate::reconcile::{Cache, Key, Queue};
pub use record::Record;
pub use sources::secrets_named_by;

pub const NAME: &str = "bootstrap";
const FIELD_MANAGER: &str = "airfield-bootstrap";
const WRITERS: usize = 8;
const RUNNERS: usize = 128;

struct Bootstrap {
    cx: Arc<Context>,
    configs: Cache<LocalBootstrapConfig>,
    jobs: Cache<Job>,
    board: board::Board,
    preparer: prepare::Preparer,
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
        preparer: prepare::Preparer::new(cx.client.clone()),
        progress: Queue::new(NAME),
        runs: Queue::new("bootstrap-run"),
        cx,
    };
    tokio::join!(this.configs.synced(), this.jobs.synced());

    let summaries = Queue::new("bootstrap-summary");
    triggers::connect(&this, &summaries);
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
