//! What the hub's controllers and the write router share.

use std::sync::Arc;

use kube::Client;

use super::admission::Admission;
use super::leader_queue::LeaderQueue;
use super::locks::NameLocks;
use super::members::Members;
use super::namespaces::Namespaces;
use super::placement;
use super::rbac::Rbac;
use super::resource_quotas::ResourceQuotas;
use super::settings::ArgoCdSettings;
use crate::multicluster::Clusters;
use crate::reconcile::EventRecorder;
use crate::view::View;

/// Why a step of one of the hub's controllers failed.
#[derive(Debug, thiserror::Error)]
pub(super) enum UpkeepError {
    #[error("a request failed")]
    Request(#[from] kube::Error),
    #[error("no answer in time")]
    Timeout(#[from] tokio::time::error::Elapsed),
}

pub struct Hub {
    pub client: Client,
    /// Where the server keeps its own objects.
    pub namespace: String,
    pub view: Arc<View>,
    pub members: Arc<Members>,
    pub rbac: Arc<Rbac>,
    pub(super) clusters: Clusters,
    pub(super) admission: Arc<Admission>,
    pub(super) resource_quotas: ResourceQuotas,
    pub(super) namespaces: Namespaces,
    pub(super) events: EventRecorder,
    pub(super) argo_cd: Option<ArgoCdSettings>,
    pub(super) locks: NameLocks,
    /// Held while the Secrets and ConfigMaps of one namespace are copied.
    pub(super) copying: NameLocks,
    /// Project names whose claim and access must be reconciled.
    pub(super) queue: LeaderQueue,
    /// Project names whose outcome annotation must be written on a member.
    pub(super) outcomes: LeaderQueue,
    /// UIDs of the members whose record must be reconciled.
    pub(super) records: LeaderQueue,
    /// Namespaces that ask for a project.
    pub(super) requests: LeaderQueue,
    /// Project names whose connection Secrets must be reconciled.
    pub(super) connections: LeaderQueue,
    pub(super) arrivals: placement::Arrivals,
}
