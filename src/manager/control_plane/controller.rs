//! The state of the control-plane controller.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::runtime::watcher;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::events::StatusEvents;
use super::member_networks::MemberNetworks;
use super::releases::Releases;
use super::sleep::Sleeper;
use super::upgrades::{LONGEST_UPGRADE, UpgradeQueue};
use crate::api::conditions::Condition;
use crate::api::control_plane::{ControlPlaneStatus, LocalControlPlane, OWN_PROVIDER};
use crate::contract::{MANAGED_BY, StoredInConfigMap};
use crate::manager::Context;
use crate::manager::error::Error;
use crate::reconcile::{Cache, Key, Queue, apply_status};

pub const FIELD_MANAGER: &str = "airfield-control-plane";
pub const CONCURRENCY: usize = 16;
/// How often what is not watched is looked at again.
pub const RESYNC: Duration = Duration::from_secs(60);

pub struct Controller {
    pub cx: Arc<Context>,
    pub releases: Releases,
    /// Those of the contract with the operators.
    pub config_maps: Cache<ConfigMap>,
    pub upgrades: Mutex<UpgradeQueue>,
    /// Apart from version upgrades, so that stuck ones do not hold up a fix.
    pub operator_upgrades: Mutex<UpgradeQueue>,
    /// Held from counting a project's control planes until the new one has its namespace.
    pub admission: tokio::sync::Mutex<()>,
    /// When the rights in each namespace were last checked, and for which control plane.
    pub granted: Mutex<HashMap<Key, (Option<String>, Instant)>>,
    pub status_events: StatusEvents,
    pub networks: MemberNetworks,
    pub sleeper: Sleeper,
}

impl Controller {
    pub fn new(cx: Arc<Context>, work: Queue) -> Self {
        let ours = watcher::Config::default().labels(&format!("{}={}", MANAGED_BY.0, MANAGED_BY.1));
        let queue =
            || Mutex::new(UpgradeQueue::new(cx.settings.control_planes.max_concurrent_upgrades, LONGEST_UPGRADE));
        Self {
            releases: Releases::new(&cx),
            config_maps: Cache::watch(Api::all(cx.client.clone()), ours),
            upgrades: queue(),
            operator_upgrades: queue(),
            admission: Default::default(),
            granted: Default::default(),
            status_events: StatusEvents::default(),
            networks: MemberNetworks::default(),
            sleeper: Sleeper::new(&cx, work),
            cx,
        }
    }

    pub fn queues(&self) -> [&Mutex<UpgradeQueue>; 4] {
        [&self.upgrades, &self.operator_upgrades, &self.sleeper.for_clients, &self.sleeper.for_work]
    }

    /// Writes conditions while no operator does. An operator takes them over when it runs.
    pub async fn report(&self, plane: &LocalControlPlane, conditions: &[Condition]) -> Result<(), Error> {
        self.report_status(plane, ControlPlaneStatus { conditions: conditions.into(), ..ControlPlaneStatus::default() })
            .await
    }

    pub async fn report_status(&self, plane: &LocalControlPlane, status: ControlPlaneStatus) -> Result<(), Error> {
        let generation = plane.metadata.generation;
        let stamp =
            |condition: &Condition| condition.clone().following(plane.conditions(), generation, Timestamp::now());
        let status = ControlPlaneStatus {
            observed_generation: generation,
            provider: Some(OWN_PROVIDER.to_owned()),
            conditions: status.conditions.iter().map(stamp).collect(),
            ..status
        };
        apply_status(&self.api(plane), plane, FIELD_MANAGER, &status).await?;
        Ok(())
    }

    /// `None` if it is absent or cannot be read.
    pub fn cached<T: StoredInConfigMap>(&self, namespace: &str) -> Option<T> {
        T::parse(&*self.config_maps.get(&Key::new(namespace, T::NAME))?).ok()
    }

    pub fn api(&self, plane: &LocalControlPlane) -> Api<LocalControlPlane> {
        Api::namespaced(self.cx.client.clone(), &Key::of(plane).namespace)
    }
}
