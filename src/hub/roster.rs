//! Reads and writes the roster of members.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;

use super::members::roster::Roster;
use super::retry::{retry_forever, store_config_map};
use super::state::Hub;

const NAME: &str = "airfield-members";
fn api(hub: &Hub) -> Api<ConfigMap> {
    Api::namespaced(hub.client.clone(), &hub.namespace)
}

pub async fn read(hub: &Hub) -> Option<Roster> {
    let api = api(hub);
    let stored = retry_forever("read the roster of members", || api.get_opt(NAME)).await?;
    Some(Roster(stored.data.unwrap_or_default()))
}

pub async fn keep(hub: &Hub) {
    let api = api(hub);
    let mut changed = hub.members.subscribe();
    let mut stored = read(hub).await.unwrap_or_default();
    loop {
        let entry = |source: super::members::Source| Some((source.cluster.name().to_owned(), source.uid?.to_string()));
        // While a provider cannot be read, the view keeps the members that were not found, as they may still exist.
        let mut current = Roster(stored.0.clone());
        current.0.retain(|_, uid| !*changed.borrow() && hub.view.read().has_member(uid));
        current.0.extend(hub.members.all().into_iter().filter_map(entry));
        if current != stored {
            store_config_map(&api, NAME, &current.0).await;
            stored = current;
        }
        let _ = changed.changed().await;
    }
}
