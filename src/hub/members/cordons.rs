//! Keeps a cordon beyond the source object that asked for it.
//!
//! The member's [record](super::record) has a copy for a rebuilt hub. The ConfigMap here has one for a member that is
//! cordoned and removed while it cannot be reached.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{Patch, PatchParams};
use kube::runtime::watcher;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Source;
use crate::api::names::CORDONED;
use crate::hub::{Hub, insist};
use crate::reconcile::{Seen, follow_changes};

const NAME: &str = "airfield-cordons";
/// Stands for the ID of a source that is gone, so that one made again under its name inherits the cordon.
const REMOVED: &str = "removed";
/// Beyond this many entries, removed members are left to their own records.
const MAX_ENTRIES: usize = 5000;

/// By member UID, the ID of the source that was cordoned.
pub type Cordons = BTreeMap<String, String>;

/// The ID of the source whose cordon holds, given the present source's annotation and the copy of an earlier cordon.
fn decide(annotation: Option<&str>, source_id: &str, copy: Option<&String>) -> Option<String> {
    match annotation {
        Some("true") => Some(source_id.to_owned()),
        Some("false") => None,
        _ => copy.filter(|id| *id != source_id).cloned(),
    }
}

impl Source {
    pub fn is_cordoned(&self) -> bool {
        self.cordon(self.record.cordon.as_ref()).is_some()
    }

    /// What the member's record should hold in place of `recorded`.
    pub fn cordon(&self, recorded: Option<&String>) -> Option<String> {
        let on_hub = self.uid.as_deref().and_then(|uid| self.cordons.borrow().get(uid).cloned());
        self.cordon_after(on_hub.as_ref().or(recorded))
    }

    fn cordon_after(&self, copy: Option<&String>) -> Option<String> {
        decide(self.cluster.annotations().get(CORDONED).map(String::as_str), &self.id(), copy)
    }
}

fn api(hub: &Hub) -> Api<ConfigMap> {
    Api::namespaced(hub.client.clone(), &hub.namespace)
}

/// Runs in every replica.
pub async fn follow(hub: Arc<Hub>, synced: CancellationToken) {
    let named = watcher::Config::default().fields(&format!("metadata.name={NAME}"));
    follow_changes(api(&hub), named, |seen| {
        let members = &hub.members;
        members.cordons.send_replace(match seen {
            Seen::Present(stored) => stored.data.unwrap_or_default(),
            Seen::Gone(_) => Cordons::new(),
            Seen::Synced => return synced.cancel(),
        });
        let sources = members.sources.lock();
        sources.keys().for_each(|name| members.describe(&sources, name));
        members.changed.send_modify(|_| {});
    })
    .await;
}

/// Runs in the replica that holds the Lease.
pub async fn keep(hub: &Hub) {
    let (api, options) = (api(hub), PatchParams::apply("airfield").force());
    let mut changed = hub.members.subscribe();
    let mut stored = insist("read the cordons", || api.get_opt(NAME)).await.and_then(|it| it.data).unwrap_or_default();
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
            let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME}, "data": current});
            let patch = Patch::Apply(object);
            insist("write the cordons", || api.patch(NAME, &options, &patch)).await;
            stored = current;
        }
        let _ = changed.changed().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_annotation_lifts_only_the_sources_own_cordon() {
        let (own, earlier) = ("own".to_owned(), "earlier".to_owned());
        assert_eq!(decide(None, &own, Some(&own)), None);
        assert_eq!(decide(None, &own, Some(&earlier)), Some(earlier.clone()));
        assert_eq!(decide(Some("false"), &own, Some(&earlier)), None);
        assert_eq!(decide(Some("true"), &own, Some(&earlier)), Some(own));
    }
}
