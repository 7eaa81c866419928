//! The UIDs of the FleetBootstrapConfigs that this hub has delivered. It is in the hub's etcd beside them, so a hub that
//! has lost a config has lost its entry too, and one that has only the entry has seen a delete.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};

use crate::api::fleet_bootstrap::FleetBootstrapConfig;
use crate::hub::state::Hub;
use crate::reconcile::manifest::named;
use crate::reconcile::put;

const NAME: &str = "airfield-baselines";
/// Beyond it the oldest entry goes, and deleting that config would leave its copies.
const MAX_ENTRIES: usize = 10_000;

fn api(hub: &Hub) -> Api<ConfigMap> {
    Api::namespaced(hub.client.clone(), &hub.namespace)
}

pub async fn has(hub: &Hub, uid: &str) -> kube::Result<bool> {
    Ok(api(hub).get_opt(NAME).await?.and_then(|ledger| ledger.data).is_some_and(|entries| entries.contains_key(uid)))
}

/// Fails with a conflict if another delivery writes at the same time.
pub async fn note(hub: &Hub, config: &FleetBootstrapConfig) -> kube::Result<()> {
    let found = api(hub).get_opt(NAME).await?;
    let mut ledger = found.unwrap_or_else(|| ConfigMap { metadata: named("", NAME), ..ConfigMap::default() });
    let entries: &mut BTreeMap<_, _> = ledger.data.get_or_insert_default();
    if entries.insert(config.uid().unwrap_or_default(), format!("{:.0}", Timestamp::now())).is_some() {
        return Ok(());
    }
    let oldest = entries.iter().min_by_key(|(_, noted)| *noted).map(|(uid, _)| uid.clone());
    oldest.filter(|_| entries.len() > MAX_ENTRIES).map(|uid| entries.remove(&uid));
    put(&api(hub), &ledger).await.map(drop)
}
