//! Starts and ends the sessions as clusters are discovered and removed.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;

use super::failure::Failure;
use super::registry::Members;
use super::roster::Roster;
use super::source::Health;
use super::{metrics, session};
use crate::api::reason::Reason;
use crate::leader::Validity;
use crate::multicluster::{Clusters, Connection};

impl Members {
    /// Keeps one session running for each engaged cluster, while the term lasts.
    pub async fn supervise(self: &Arc<Self>, clusters: &Clusters, term: &Validity) {
        let (mut inventories, mut known) = (clusters.subscribe(), Roster::of_view(&self.view.read()));
        let mut sessions: BTreeMap<String, (Connection, AbortOnDropHandle<()>)> = BTreeMap::new();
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
                        let (session, term) =
                            (session::run(self.clone(), name.to_owned(), connection.clone()), term.clone());
                        // So a holder that wakes from a freeze numbers no more events.
                        let session = self.sessions.spawn(async move { term.run(session).await.unwrap_or_default() });
                        sessions.insert(name.to_owned(), (connection.clone(), AbortOnDropHandle::new(session)));
                    }
                    Err(cause) if Reason::from(cause.reason()) == Reason::Connecting => {}
                    Err(cause) => self.report_failure(name, Failure::new(cause.reason().into(), cause.to_string())),
                }
            }
            if inventory.is_complete() {
                known = Roster::default();
                if !*self.changed.borrow() && *self.warmed.borrow() {
                    self.forget_unfound();
                }
                self.changed.send_replace(true);
            }
            if inventories.changed().await.is_err() {
                return;
            }
        }
    }

    /// Once [`Self::supervise`] has been dropped, forgets every source. The view stays as it is, for the next holder.
    pub async fn stop(&self) {
        self.sessions.close();
        self.sessions.wait().await;
        self.sessions.reopen();
        for (name, mut source) in std::mem::take(&mut *self.sources.lock()) {
            source.set_health(Health::Connecting);
            metrics::forget(&name);
        }
        self.warmed.send_replace(false);
        self.changed.send_replace(false);
    }
}
