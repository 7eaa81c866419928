//! Starts and ends the sessions as clusters are discovered and removed.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;

use super::failure::Failure;
use super::registry::Members;
use super::roster::Roster;
use super::session;
use super::source::Health;
use crate::api::reason::Reason;
use crate::multicluster::{Clusters, Connection};
use crate::view::Freshness;

impl Members {
    /// Keeps one session running for each engaged cluster. `known` are the members from before this start.
    pub async fn supervise(self: Arc<Self>, clusters: Clusters, mut known: Roster) {
        let mut inventories = clusters.subscribe();
        let mut sessions: BTreeMap<String, (Connection, AbortOnDropHandle<()>)> = BTreeMap::new();
        // Until its provider has been read, a known member is unsynced from, not absent.
        self.view.write(|fleet| {
            for (name, uid) in known.entries() {
                fleet.join(uid, name);
                fleet.update_freshness(uid, Freshness::unsynced);
                fleet.mark_foreign_unsynced(uid);
            }
        });
        loop {
            let inventory = inventories.borrow_and_update().clone();
            let connection = |name: &str| inventory.get(name).and_then(|cluster| cluster.connection().ok());
            let outdated: Vec<_> = sessions.extract_if(.., |name, (used, _)| connection(name) != Some(used)).collect();
            for (name, (_, session)) in outdated {
                // Two sessions must never feed one member at once.
                session.abort();
                let _ = session.await;
                self.update(&name, |source| source.set_health(Health::Connecting));
            }
            let gone: Vec<_> =
                self.sources.lock().keys().filter(|name| inventory.get(name).is_none()).cloned().collect();
            gone.iter().for_each(|name| self.remove(name));
            inventory.iter().for_each(|cluster| self.admit(cluster, known.take(cluster.name())));
            for cluster in inventory.iter() {
                let name = cluster.name();
                match cluster.connection() {
                    Ok(_) if sessions.contains_key(name) => {}
                    Ok(connection) => {
                        let session = tokio::spawn(session::run(self.clone(), name.to_owned(), connection.clone()));
                        sessions.insert(name.to_owned(), (connection.clone(), AbortOnDropHandle::new(session)));
                    }
                    Err(cause) if Reason::from(cause.reason()) == Reason::Connecting => {}
                    Err(cause) => self.report_failure(name, Failure::new(cause.reason().into(), cause.to_string())),
                }
            }
            if inventory.is_complete() {
                self.forget_unfound(&std::mem::take(&mut known));
                self.changed.send_replace(true);
            }
            if inventories.changed().await.is_err() {
                return;
            }
        }
    }
}
