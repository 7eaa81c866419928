//! Keeps asking the hub whether the caller of an open stream still has the right to it.
//!
//! It polls, because a webhook authorizer announces no change.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Attributes, Authorizer};
use crate::fairness::{Limit, Shares};
use crate::server::authn::User;

const RECHECK_EVERY: Duration = Duration::from_millis(1500);
/// How long after it was asked for a yes counts. So a stream ends within 5 s even if the hub does not answer.
const ALLOWED_FOR: Duration = Duration::from_millis(4500);
const RETRY_AFTER: Duration = Duration::from_millis(250);
const MAX_REVIEWS: usize = 64;

/// A user, and the rights that a stream needs.
type Key = (Arc<User>, Vec<Attributes>);

pub struct Rechecks {
    /// Streams with the same key share their reviews.
    running: Mutex<HashMap<Key, Weak<Revocation>>>,
    /// Apart from other reviews, so that a burst of those ends no stream.
    reviews: Limit,
}

impl Default for Rechecks {
    fn default() -> Self {
        Self { running: Mutex::default(), reviews: Limit::new("access reviews", MAX_REVIEWS, Shares::DEFAULT) }
    }
}

/// The rights are checked for as long as this lives.
pub struct Revocation {
    /// Cancelled once a right is gone, or cannot be confirmed.
    pub revoked: CancellationToken,
    _stop: DropGuard,
}

impl Authorizer {
    /// Follows `rights`, which `user` has just been allowed.
    pub fn watch_for_revocation(self: &Arc<Self>, user: &Arc<User>, rights: Vec<Attributes>) -> Arc<Revocation> {
        let (key, mut running) = ((user.clone(), rights), self.rechecks.running.lock());
        if let Some(shared) = running.get(&key).and_then(Weak::upgrade).filter(|it| !it.revoked.is_cancelled()) {
            return shared;
        }
        let revoked = CancellationToken::new();
        let revocation = Arc::new(Revocation { revoked: revoked.clone(), _stop: revoked.clone().drop_guard() });
        let (authorizer, own) = (self.clone(), Arc::downgrade(&revocation));
        running.insert(key.clone(), own.clone());
        tokio::spawn(async move {
            revoked.run_until_cancelled(authorizer.until_revoked(&key)).await;
            revoked.cancel();
            let mut running = authorizer.rechecks.running.lock();
            if running.get(&key).is_some_and(|entry| entry.ptr_eq(&own)) {
                running.remove(&key);
            }
        });
        revocation
    }

    async fn until_revoked(&self, (user, rights): &Key) {
        let mut confirmed = Instant::now();
        loop {
            sleep_until(confirmed + RECHECK_EVERY).await;
            let asked = Instant::now();
            let all = futures::future::join_all(rights.iter().map(|right| self.recheck(user, right)));
            match timeout_at(confirmed + ALLOWED_FOR, all).await {
                Ok(allowed) if !allowed.contains(&false) => confirmed = asked,
                Ok(_) => return tracing::info!(user = user.name, "ending streams: access was revoked"),
                Err(_) => return tracing::warn!(user = user.name, "ending streams: the hub did not confirm access"),
            }
        }
    }

    /// Asks until the hub answers.
    async fn recheck(&self, user: &Arc<User>, right: &Attributes) -> bool {
        loop {
            match self.review_within(&self.rechecks.reviews, user, right).await {
                Ok(true) => return true,
                Ok(false) => {
                    // A cached yes would let the caller open the stream again.
                    self.decisions.invalidate(&(user.clone(), right.clone(), self.epoch(user))).await;
                    return false;
                }
                Err(_) => sleep(RETRY_AFTER).await,
            }
        }
    }
}
