//! The bootstrap controller: runs each config on each control plane that it selects, and records it.
//!
//! Several loops, so that a slow config delays no other:
//! - [`progress`] is the only writer of a control plane's record and states, and never waits on a run;
//! - [`run`] does the work of one config on one control plane, and reports to the [`active_runs::ActiveRuns`];
//! - [`drift`] repeats the manifests of a Continuous config that has succeeded;
//! - [`lifecycle`] follows each config's sources and sees to its deletion;
//! - [`summary`] counts for each config.
//!
//! Only the [`renderer`], a child process, runs [`unpack`], [`template`], [`documents`] and [`job_spec::build`] on a
//! tenant's text.

mod active_runs;
mod apply;
mod configs;
mod controller;
mod digests;
mod documents;
mod drift;
mod drift_records;
mod failures;
mod inventory;
mod job;
mod job_spec;
mod lifecycle;
mod live;
mod manifests;
mod order;
mod outcome;
mod plan;
mod prepare;
mod progress;
pub mod renderer;
mod run;
mod sources;
mod summary;
mod target;
mod template;
mod triggers;
mod unpack;

use std::sync::Arc;

use kube::Api;
use kube::runtime::watcher;
pub use sources::sources_named_by;

use self::controller::Bootstrap;
use super::Context;
use crate::reconcile::{Cache, Queue};

pub const NAME: &str = "bootstrap";
const WRITERS: usize = 8;
const RUNNERS: usize = 128;
const CHECKERS: usize = 32;

pub async fn run(cx: Arc<Context>) {
    let lifecycles = Queue::new("bootstrap-config");
    let this = Bootstrap {
        digests: digests::Digests::new(cx.client.clone(), lifecycles.clone()),
        drift: Default::default(),
        checks: Queue::new("bootstrap-drift"),
        summaries: Queue::new("bootstrap-summary"),
        configs: Cache::watch(Api::all(cx.client.clone()), watcher::Config::default()),
        jobs: Cache::watch(Api::all(cx.client.clone()), watcher::Config::default().labels(job::JOB_LABEL)),
        active: active_runs::ActiveRuns::default(),
        preparer: prepare::Preparer::new(cx.client.clone(), cx.settings.control_planes.user()),
        progress: Queue::new(NAME),
        runs: Queue::new("bootstrap-run"),
        cx,
    };
    tokio::join!(this.configs.synced(), this.jobs.synced());

    triggers::connect(&this, &lifecycles);
    tokio::join!(
        this.progress.run(WRITERS, |key| progress::reconcile(&this, key)),
        this.runs.run(RUNNERS, |key| run::reconcile(&this, key)),
        this.checks.run(CHECKERS, |key| drift::reconcile(&this, key)),
        lifecycles.run(WRITERS, |key| lifecycle::reconcile(&this, key)),
        this.summaries.run(WRITERS, |key| summary::reconcile(&this, key)),
    );
}
