//! What the loops share.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};

use super::active_runs::ActiveRuns;
use super::digests::Digests;
use super::drift_records::DriftRecords;
use super::prepare::Preparer;
use crate::api::bootstrap::LocalBootstrapConfig;
use crate::api::control_plane::LocalControlPlane;
use crate::api::project::LocalProject;
use crate::api::project_move::Tenure;
use crate::contract::secrets::{KUBECONFIG_KEY, KUBECONFIG_SECRET, LOCAL_KUBECONFIG_KEY};
use crate::manager::{Context, own_namespace};
use crate::reconcile::{Cache, Key, Queue, is_deleting};

pub struct Bootstrap {
    pub cx: Arc<Context>,
    pub configs: Cache<LocalBootstrapConfig>,
    pub jobs: Cache<Job>,
    pub active: ActiveRuns,
    pub digests: Digests,
    pub drift: DriftRecords,
    pub preparer: Preparer,
    /// Keyed by control plane.
    pub progress: Queue,
    /// Keyed by `Run::key`.
    pub runs: Queue,
    pub checks: Queue,
    /// Keyed by config.
    pub summaries: Queue,
}

pub struct Kubeconfigs {
    /// It goes past the gateway, so that checks do not keep the control plane awake.
    pub own: Vec<u8>,
    pub for_jobs: Vec<u8>,
}

impl Bootstrap {
    /// `id` is `namespace/name`. A config that is being deleted runs no more.
    pub fn config(&self, id: &str) -> Option<Arc<LocalBootstrapConfig>> {
        let (namespace, name) = id.split_once('/')?;
        self.configs.get(&Key::new(namespace, name)).filter(|config| !is_deleting(&**config))
    }

    /// From the control plane's own namespace. The copy beside it, like its status, may have been written by a tenant.
    pub async fn admin_kubeconfig(&self, plane: &LocalControlPlane) -> kube::Result<Option<Kubeconfigs>> {
        let Some(home) = own_namespace::cached(&self.cx.namespaces, plane) else { return Ok(None) };
        let secret =
            Api::<Secret>::namespaced(self.cx.client.clone(), &home.name_any()).get_opt(KUBECONFIG_SECRET).await?;
        let mut data = secret.and_then(|secret| secret.data).unwrap_or_default();
        let local = data.remove(LOCAL_KUBECONFIG_KEY);
        Ok(data
            .remove(KUBECONFIG_KEY)
            .map(|it| Kubeconfigs { own: local.unwrap_or_else(|| it.clone()).0, for_jobs: it.0 }))
    }

    /// The project that owns this namespace, unless it is moving or has been replaced.
    pub fn project(&self, namespace: &str) -> Option<Arc<LocalProject>> {
        let project =
            self.cx.projects.get(&Key::cluster(namespace)).filter(|it| Tenure::of(it.annotations()) == Tenure::Owner);
        project.filter(|project| project.status.as_ref().is_some_and(|status| status.namespace.is_some()))
    }
}
