//! Keeps the cordons in a ConfigMap on the hub, for a member that is cordoned and removed while it cannot be reached.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::runtime::watcher;
use tokio_util::sync::CancellationToken;

use super::members::Cordons;
use super::retry::{retry_forever, store_config_map};
use super::state::Hub;
use crate::reconcile::{Seen, follow_changes};

const NAME: &str = "airfield-cordons";
/// Stands for the ID of a source that is gone, so that one made again under its name inherits the cordon.
const REMOVED: &str = "removed";
/// Beyond this many entries, removed members are left to their own records.
const MAX_ENTRIES: usize = 5000;
fn api(hub: &Hub) -> Api<ConfigMap> {
    Api::namespaced(hub.client.clone(), &hub.namespace)
}

/// Runs in every replica.
pub async fn follow(hub: Arc<Hub>, synced: CancellationToken) {
    let named = watcher::Config::default().fields(&format!("metadata.name={NAME}"));
    follow_changes(api(&hub), named, |seen| match seen {
        Seen::Present(stored) => hub.members.set_cordons(stored.data.unwrap_or_default()),
        Seen::Gone(_) => hub.members.set_cordons(Cordons::new()),
        Seen::Synced => synced.cancel(),
    })
    .await;
}

/// Runs in the replica that holds the Lease.
pub async fn keep(hub: &Hub) {
    let api = api(hub);
    let mut changed = hub.members.subscribe();
    let mut stored =
        retry_forever("read the cordons", || api.get_opt(NAME)).await.and_then(|it| it.data).unwrap_or_default();
    loop {
        let mut current = stored.clone();
        for (uid, source_id) in &mut current {
            if !hub.view.read().has_member(uid) {
                *source_id = REMOVED.to_owned();
            }
        }
        for source in hub.members.all() {
            let Some(uid) = source.uid.as_deref() else { continue };
            let cordon = source.cordon_after(current.remove(uid).as_ref());
            current.extend(cordon.map(|source_id| (uid.to_owned(), source_id)));
        }
        if current.len() > MAX_ENTRIES {
            current.retain(|uid, _| hub.view.read().has_member(uid));
        }
        if current != stored {
            store_config_map(&api, NAME, &current).await;
            stored = current;
        }
        let _ = changed.changed().await;
    }
}
