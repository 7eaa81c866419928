//! Which members have been heard from, kept on the hub so that a cold start knows whom it is missing.
//!
//! Losing it loses nothing: it is written again as members answer.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use crate::hub::{Hub, insist};
use crate::view::View;

const NAME: &str = "airfield-members";

/// Cluster UIDs by member name.
#[derive(Default, PartialEq)]
pub struct Roster(BTreeMap<String, String>);

impl Roster {
    /// For a hub without a roster. A removed member's claims stay, so they say less than a roster does.
    pub fn of_claims(view: &View) -> Self {
        let mut members = BTreeMap::new();
        for (_, claim) in view.read().claims() {
            if !members.contains_key(&claim.member) && !members.values().any(|uid| *uid == claim.member_uid) {
                members.insert(claim.member.clone(), claim.member_uid.clone());
            }
        }
        Self(members)
    }

    /// Each member's name and UID.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter()
    }

    pub(super) fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }
}

fn api(hub: &Hub) -> Api<ConfigMap> {
    Api::namespaced(hub.client.clone(), &hub.namespace)
}

pub async fn read(hub: &Hub) -> Option<Roster> {
    let api = api(hub);
    let stored = insist("read the roster of members", || api.get_opt(NAME)).await?;
    Some(Roster(stored.data.unwrap_or_default()))
}

pub async fn keep(hub: &Hub) {
    let (api, options) = (api(hub), PatchParams::apply("airfield").force());
    let mut changed = hub.members.subscribe();
    let mut stored = read(hub).await.unwrap_or_default();
    loop {
        let entry = |source: super::Source| Some((source.cluster.name().to_owned(), source.uid?.to_string()));
        // While a provider cannot be read, the view keeps the members that were not found, as they may still exist.
        let mut current = Roster(stored.0.clone());
        current.0.retain(|_, uid| !*changed.borrow() && hub.view.read().has_member(uid));
        current.0.extend(hub.members.all().into_iter().filter_map(entry));
        if current != stored {
            let patch = Patch::Apply(
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME}, "data": current.0}),
            );
            insist("write the roster of members", || api.patch(NAME, &options, &patch)).await;
            stored = current;
        }
        let _ = changed.changed().await;
    }
}
