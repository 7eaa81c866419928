//! The hub's logic: following members, claims, placement, RBAC bindings, admission and the write router.

mod admission;
mod baselines;
mod bindings;
mod changes;
mod claims;
mod connections;
mod copies;
mod cordons;
mod events;
pub mod foreign;
pub mod hosted_user;
mod json_patch;
mod leader_queue;
pub mod location;
mod locks;
pub mod members;
mod moves;
mod namespaces;
mod placement;
mod project_controller;
pub mod rbac;
mod records;
mod resource_quotas;
mod retry;
mod roster;
pub mod router;
mod secrets;
mod settings;
mod state;
mod term;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, ResourceExt};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use self::admission::Admission;
use self::foreign::Adapters;
use self::leader_queue::LeaderQueue;
use self::locks::NameLocks;
use self::members::Members;
use self::rbac::Rbac;
use self::resource_quotas::ResourceQuotas;
use self::retry::retry_forever;
pub use self::settings::ArgoCdSettings;
pub use self::state::Hub;
use crate::api::names::SERVER_ACCOUNT;
use crate::multicluster::Clusters;
use crate::reconcile::EventRecorder;
use crate::view::{Fleet, View};

/// History is kept for between one and two of these.
const COMPACT_EVERY: Duration = Duration::from_secs(300);

impl Hub {
    /// Returns once the hub has been read. What every replica needs of it is kept current while the returned tasks run.
    pub async fn start(
        client: Client,
        namespace: &str,
        reserved: BTreeSet<String>,
        clusters: Clusters,
        adapters: Adapters,
        argo_cd: Option<ArgoCdSettings>,
    ) -> (Arc<Self>, JoinSet<()>) {
        let namespaces = Api::<Namespace>::all(client.clone());
        let system = retry_forever("read the hub's identity", || namespaces.get("kube-system")).await;
        let view = Arc::new(View::new(Fleet::new(system.uid().unwrap_or_default(), reserved)));
        let queue = LeaderQueue::default();
        let hub = Arc::new(Self {
            admission: Arc::new(Admission::new(client.clone())),
            resource_quotas: ResourceQuotas::new(client.clone(), view.clone()),
            events: EventRecorder::new(client.clone(), SERVER_ACCOUNT),
            namespaces: Default::default(),
            argo_cd,
            clusters,
            client,
            namespace: namespace.to_owned(),
            members: Arc::new(Members::new(view.clone(), adapters)),
            rbac: Arc::new(Rbac::new(view.clone(), queue.clone())),
            view,
            locks: NameLocks::default(),
            queue,
            outcomes: LeaderQueue::default(),
            records: LeaderQueue::default(),
            requests: LeaderQueue::default(),
            connections: LeaderQueue::default(),
            copying: NameLocks::default(),
            arrivals: Default::default(),
        });
        let (mut tasks, cordons_read) = (JoinSet::new(), CancellationToken::new());
        tasks.spawn(cordons::follow(hub.clone(), cordons_read.clone()));
        tasks.spawn(hub.rbac.clone().follow(hub.client.clone()));
        tasks.spawn(hub.admission.clone().follow());
        tasks.spawn(compact(hub.view.clone()));
        tokio::join!(cordons_read.cancelled(), hub.rbac.synced(), hub.admission.synced(), hub.resource_quotas.synced());
        (hub, tasks)
    }
}

async fn compact(view: Arc<View>) {
    loop {
        let version = view.read().store().version();
        sleep(COMPACT_EVERY).await;
        view.write(|fleet| fleet.compact(version));
    }
}
