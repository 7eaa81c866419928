//! The member's Shared control planes, by host name.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::runtime::watcher;
use kube::{Api, Client, ResourceExt};
use parking_lot::RwLock;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::target::{State, Target};
use crate::api::hosting::NAMESPACE_PREFIX;
use crate::contract::route::{Route, SleepState};
use crate::contract::{MANAGED_BY, StoredInConfigMap};
use crate::reconcile::{Key, Seen, follow_changes};

#[derive(Default)]
pub struct Routes {
    /// A route to another member comes first, as the copy here does not serve. Then the oldest: a control plane that
    /// outlived its project keeps its name.
    by_host: RwLock<HashMap<String, Vec<Arc<Target>>>>,
    synced: CancellationToken,
}

impl Routes {
    pub fn get(&self, host: &str) -> Option<Arc<Target>> {
        self.by_host.read().get(host)?.first().cloned()
    }

    pub async fn synced(&self) {
        self.synced.cancelled().await;
    }

    /// Follows the member for ever.
    pub async fn follow(self: Arc<Self>, member: Client) {
        let (name, label) = (format!("metadata.name={}", Route::NAME), format!("{}={}", MANAGED_BY.0, MANAGED_BY.1));
        let mut known = HashMap::<String, (Arc<Target>, AbortOnDropHandle<()>)>::new();
        let routes = watcher::Config::default().fields(&name).labels(&label);
        follow_changes(Api::<ConfigMap>::all(member.clone()), routes, |seen| {
            let (namespace, found) = match seen {
                Seen::Synced => return self.synced.cancel(),
                Seen::Gone(key) => (key.namespace, None),
                Seen::Present(map) => (Key::of(&map).namespace, state(&map).map(|it| (it, map.creation_timestamp()))),
            };
            match (known.get(&namespace), &found) {
                (Some((target, _)), Some((state, _))) if target.host == state.route.host => {
                    return target.update(state);
                }
                (Some((target, _)), _) => self.remove(target),
                (None, _) => {}
            }
            known.remove(&namespace);
            if let Some((state, created)) = found {
                let target = Arc::new(Target::new(namespace.clone(), created, state));
                self.insert(target.clone());
                let reporter = tokio::spawn(target.clone().report_clients(member.clone()));
                known.insert(namespace, (target, AbortOnDropHandle::new(reporter)));
            }
        })
        .await;
    }

    fn insert(&self, target: Arc<Target>) {
        let mut all = self.by_host.write();
        let namesakes = all.entry(target.host.clone()).or_default();
        namesakes.push(target);
        namesakes
            .sort_by_key(|it| (it.state.borrow().route.forward.is_none(), it.created.clone(), it.namespace.clone()));
    }

    fn remove(&self, target: &Arc<Target>) {
        let mut all = self.by_host.write();
        let mut namesakes = all.remove(&target.host).unwrap_or_default();
        namesakes.retain(|other| !Arc::ptr_eq(other, target));
        all.extend((!namesakes.is_empty()).then(|| (target.host.clone(), namesakes)));
    }
}

/// Only a control plane's own namespace counts: a tenant can have ConfigMaps in a project's.
fn state(map: &ConfigMap) -> Option<State> {
    let namespace = map.namespace().filter(|name| name.starts_with(NAMESPACE_PREFIX))?;
    let route = Route::parse(map).inspect_err(|it| tracing::warn!(namespace, error = it.message, "skipping a route"));
    Some(State { route: route.ok()?, is_asleep: matches!(SleepState::of(map), Some(SleepState::Asleep { .. })) })
}
