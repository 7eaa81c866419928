//! The hub's ResourceQuotas on `count/<resource>.fleet.airfield.dev`.
//!
//! Only the Lease's holder creates, and its view has the true count. So a create is judged by that count and not by
//! `status.used`, which the hub's quota controller writes too, from a cache.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ResourceQuota;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::api::PatchParams;
use kube::{Api, Client, ResourceExt};
use tokio::sync::OwnedMutexGuard;
use tokio::time::timeout;

use super::changes;
use super::locks::NameLocks;
use crate::api::error::ApiError;
use crate::api::kinds::Kind;
use crate::api::names::FLEET_GROUP;
use crate::api::project::OWN_CONTROL_PLANE;
use crate::reconcile::{self, Cache, Next, Queue, field_patch};
use crate::view::query::Query;
use crate::view::{Key, View};

const COUNTED: [Kind; 2] = [Kind::ControlPlane, Kind::BootstrapConfig];
const TIMEOUT: Duration = Duration::from_secs(30);
const RECHECK: Duration = Duration::from_secs(5);
const WORKERS: usize = 4;

pub struct ResourceQuotas {
    client: Client,
    view: Arc<View>,
    quotas: Cache<ResourceQuota>,
    namespaces: NameLocks,
}

/// While it is held, no other create in the namespace is judged. Keep it until the view shows the new object.
pub type Hold = Option<OwnedMutexGuard<()>>;

impl ResourceQuotas {
    pub fn new(client: Client, view: Arc<View>) -> Self {
        let quotas = Cache::watch(Api::all(client.clone()), Default::default());
        Self { client, view, quotas, namespaces: NameLocks::default() }
    }

    pub async fn synced(&self) {
        self.quotas.synced().await;
    }

    pub fn limits(&self, kind: Kind, namespace: &str) -> bool {
        self.quotas.in_namespace(namespace).iter().any(|quota| hard(quota, kind).is_some())
    }

    /// Refuses one more object if a quota is full.
    pub async fn admit(&self, kind: Kind, namespace: &str, name: &str) -> Result<Hold, ApiError> {
        if !self.limits(kind, namespace) {
            return Ok(None);
        }
        let busy = |_| ApiError::TooManyRequests(format!("other creates wait for the quota of project {namespace}"));
        let hold = timeout(TIMEOUT, self.namespaces.lock(namespace)).await.map_err(busy)?;
        let is_owed = kind == Kind::ControlPlane && name != OWN_CONTROL_PLANE && self.awaits_own_plane(namespace);
        let (used, key) = (self.count(kind, namespace) + usize::from(is_owed), resource(kind));
        for quota in self.quotas.in_namespace(namespace) {
            if let Some(limit) = hard(&quota, kind).filter(|limit| used as f64 + 1.0 > number(limit)) {
                let (quota, limit) = (quota.name_any(), &limit.0);
                let why =
                    format!("exceeded quota: {quota}, requested: {key}=1, used: {key}={used}, limited: {key}={limit}");
                return Err(ApiError::forbidden(kind, name, why));
            }
        }
        Ok(Some(hold))
    }

    /// Shows a create in `status.used` before it returns. After a failure, [`Self::keep_usage`] does.
    pub async fn settle(&self, namespace: &str, hold: Hold) {
        if hold.is_some() {
            let _ = timeout(RECHECK, self.publish(namespace)).await;
        }
    }

    pub async fn keep_usage(&self) {
        let queue = Queue::new("resource-quotas");
        queue.on(&self.quotas, |quota| quota.namespace().map(|namespace| reconcile::Key::cluster(&namespace)));
        let follow = |kind| {
            changes::of_objects(&self.view, kind, |before, after| {
                if let Some(object) = before.xor(after) {
                    queue.push(reconcile::Key::cluster(object.key.namespace()));
                }
            })
        };
        let publish = async |key: reconcile::Key| {
            if self.quotas.in_namespace(&key.name).is_empty() {
                return Ok(Next::OnChange);
            }
            let _hold = self.namespaces.lock(&key.name).await;
            self.publish(&key.name).await
        };
        tokio::join!(futures::future::join_all(COUNTED.map(follow)), queue.run(WORKERS, &publish));
    }

    async fn publish(&self, namespace: &str) -> kube::Result<Next> {
        let gaps = |kind| Query::everything(kind, Some(namespace)).gaps(&self.view.read());
        if COUNTED.into_iter().flat_map(gaps).any(|gap| gap.freshness.is_unsynced()) {
            return Ok(Next::After(RECHECK));
        }
        let api = Api::<ResourceQuota>::namespaced(self.client.clone(), namespace);
        for quota in self.quotas.in_namespace(namespace) {
            let shown = |key: &str| Some(number(quota.status.as_ref()?.used.as_ref()?.get(key)?));
            let wrong: BTreeMap<_, _> = (COUNTED.into_iter().filter(|kind| hard(&quota, *kind).is_some()))
                .map(|kind| (resource(kind), self.count(kind, namespace)))
                .filter(|(key, count)| shown(key) != Some(*count as f64))
                .map(|(key, count)| (key, count.to_string()))
                .collect();
            if !wrong.is_empty() {
                api.patch_status(&quota.name_any(), &PatchParams::default(), &field_patch(&["status", "used"], wrong))
                    .await?;
            }
        }
        Ok(Next::OnChange)
    }

    fn count(&self, kind: Kind, namespace: &str) -> usize {
        let snapshot = self.view.read().store().snapshot(kind);
        Query::everything(kind, Some(namespace)).select(&snapshot, None).count()
    }

    /// Whether the manager is about to make the control plane that the project names, which no quota can stop.
    fn awaits_own_plane(&self, project: &str) -> bool {
        let fleet = self.view.read();
        let named = fleet.store().get(Kind::Project, &Key::new("", project));
        fleet.store().get(Kind::ControlPlane, &Key::new(project, OWN_CONTROL_PLANE)).is_none()
            && named.is_some_and(|project| project.value()["spec"]["controlPlane"].is_object())
    }
}

fn resource(kind: Kind) -> String {
    format!("count/{}.{FLEET_GROUP}", kind.info().plural)
}

/// A quota with scopes is about pods or claims only.
fn hard(quota: &ResourceQuota, kind: Kind) -> Option<&Quantity> {
    let spec = quota.spec.as_ref().filter(|spec| spec.scopes.is_none() && spec.scope_selector.is_none())?;
    spec.hard.as_ref()?.get(&resource(kind))
}

/// The hub stores 1000 as `1k`.
fn number(Quantity(text): &Quantity) -> f64 {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let suffix = &text[digits.len()..];
    let powers =
        [("n", -3), ("u", -2), ("m", -1), ("k", 1), ("K", 1), ("M", 2), ("G", 3), ("T", 4), ("P", 5), ("E", 6)];
    let power = powers.into_iter().find(|(letter, _)| suffix.starts_with(letter)).map_or(0, |(_, power)| power);
    digits.parse().unwrap_or(0.0) * if suffix.ends_with('i') { 1024_f64 } else { 1000_f64 }.powi(power)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_read_in_each_form_that_the_hub_stores() {
        let read = ["2", "1k", "1Ki", "2e3", "2500m"].map(|text| number(&Quantity(text.to_owned())));
        assert_eq!(read, [2.0, 1000.0, 1024.0, 2000.0, 2.5]);
    }
}
