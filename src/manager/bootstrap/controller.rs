//! What the three loops share.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;

use super::active_runs::ActiveRuns;
use super::prepare::Preparer;
use crate::api::bootstrap::LocalBootstrapConfig;
use crate::api::project::LocalProject;
use crate::manager::Context;
use crate::reconcile::{Cache, Key, Queue};

pub struct Bootstrap {
    pub cx: Arc<Context>,
    pub configs: Cache<LocalBootstrapConfig>,
    pub jobs: Cache<Job>,
    pub active: ActiveRuns,
    pub preparer: Preparer,
    /// Keyed by control plane.
    pub progress: Queue,
    /// Keyed by `Run::key`.
    pub runs: Queue,
}

impl Bootstrap {
    /// The project that owns this namespace.
    pub fn project(&self, namespace: &str) -> Option<Arc<LocalProject>> {
        let project = self.cx.projects.get(&Key::cluster(namespace));
        project.filter(|project| project.status.as_ref().is_some_and(|status| status.namespace.is_some()))
    }
}
