//! The start of a term, while the members are being reached.

use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};

use super::registry::Members;
use super::source::{Health, Source};

/// How long a new holder waits for members that have not answered, and for those that are being listed.
const CONNECT_GRACE: Duration = Duration::from_secs(2);
const LIST_GRACE: Duration = Duration::from_secs(30);
/// How long it waits for a provider that cannot read its sources.
const DISCOVERY_GRACE: Duration = Duration::from_secs(10);

impl Members {
    /// Waits until the members that answer have been read.
    pub async fn warm(&self) {
        let mut changed = self.subscribe();
        let _ = timeout(DISCOVERY_GRACE, changed.wait_for(|complete| *complete)).await;
        let (started, longest) =
            (Instant::now(), || self.sources.lock().values().filter_map(|it| self.grace(it)).max());
        while let Some(grace) = longest()
            && timeout_at(started + grace, changed.changed()).await.is_ok()
        {}
        // Only now, because a source of another name may have turned out to lead to such a member.
        if *self.changed.borrow() {
            self.forget_unfound()
        } else {
            self.doubt_unfound()
        }
        self.warmed.send_replace(true);
        self.changed.send_modify(|_| {});
    }

    /// Holds a write back while [`Self::warm`] waits for the member of its project, or for any if that has none.
    pub async fn until_reached(&self, project: &str) {
        let mut changed = self.subscribe();
        let is_reached = || {
            let member = self.view.read().names().holder(project).cloned();
            member.and_then(|uid| self.source(&uid)).is_some_and(|source| self.grace(&source).is_none())
        };
        while !*self.warmed.borrow() && !is_reached() && changed.changed().await.is_ok() {}
    }

    /// How long a source is worth waiting for. One that the last holder could not reach is not.
    fn grace(&self, source: &Source) -> Option<Duration> {
        let freshness = self.view.read().member(source.uid.as_deref().unwrap_or_default()).freshness();
        match source.health {
            _ if source.duplicate || freshness.stale_since().is_some() => None,
            Health::Connecting => Some(CONNECT_GRACE),
            Health::Listing => Some(LIST_GRACE),
            Health::Ready(_) | Health::NotReady(_) => None,
        }
    }
}
