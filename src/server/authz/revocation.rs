//! Keeps asking the hub whether the caller of an open stream still has the right to it.
//!
//! It polls, because a webhook authorizer announces no change.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use super::Attributes;
use super::authorizer::{Authorizer, rbac_subjects};
use super::rechecks::{Key, Revocation};
use crate::server::user::User;

const RECHECK_EVERY: Duration = Duration::from_millis(1500);
/// With the time between two checks, this ends a stream within 5 s even if the hub does not answer.
const ANSWER_WITHIN: Duration = Duration::from_secs(3);
/// A user with more keys than this, such as an operator of every project, has each checked less often.
const KEYS_AT_FULL_RATE: usize = 32;
const LONGEST_INTERVAL: Duration = Duration::from_secs(30);
/// The hub's authorizer may learn of a change of RBAC this long after this server.
const SETTLING: Duration = Duration::from_secs(4);
const RETRY_AFTER: Duration = Duration::from_millis(250);

/// The time between two checks of one of a user's `keys`.
fn interval(keys: usize, has_rbac_changed: bool) -> Duration {
    let rounds = if has_rbac_changed { 1 } else { keys.div_ceil(KEYS_AT_FULL_RATE).max(1) };
    LONGEST_INTERVAL.min(RECHECK_EVERY.mul_f64(rounds as f64))
}

impl Authorizer {
    /// Follows `rights`, which `user` has just been allowed.
    pub fn watch_for_revocation(self: &Arc<Self>, user: &Arc<User>, rights: Vec<Attributes>) -> Arc<Revocation> {
        let (key, mut running) = ((user.clone(), rights), self.rechecks.running.lock());
        if let Some(shared) = running.get(&key).and_then(Weak::upgrade).filter(|it| !it.revoked.is_cancelled()) {
            return shared;
        }
        let revoked = CancellationToken::new();
        let _stop = revoked.clone().drop_guard();
        let revocation = Arc::new(Revocation { revoked: revoked.clone(), denied: AtomicBool::new(false), _stop });
        let (authorizer, own) = (self.clone(), Arc::downgrade(&revocation));
        running.insert(key.clone(), own.clone());
        self.rechecks.count(user, 1);
        tokio::spawn(async move {
            let denied = revoked.run_until_cancelled(authorizer.until_revoked(&key)).await == Some(true);
            own.upgrade().inspect(|revocation| revocation.denied.store(denied, Ordering::SeqCst));
            revoked.cancel();
            authorizer.rechecks.count(&key.0, -1);
            let mut running = authorizer.rechecks.running.lock();
            if running.get(&key).is_some_and(|entry| entry.ptr_eq(&own)) {
                running.remove(&key);
            }
        });
        revocation
    }

    /// Returns whether the hub said no, and did not just fail to answer.
    async fn until_revoked(&self, (user, rights): &Key) -> bool {
        let mut asked = Instant::now();
        let mut confirmed = asked;
        loop {
            sleep_until(asked + RECHECK_EVERY).await;
            asked = Instant::now();
            let last_change = self.hub.rbac.last_change(&rbac_subjects(user));
            let has_rbac_changed = last_change.is_some_and(|change| change.at + SETTLING > confirmed);
            let keys = self.rechecks.keys.lock().get(user).copied().unwrap_or(1);
            if asked < confirmed + interval(keys, has_rbac_changed) {
                continue;
            }
            let all = futures::future::join_all(rights.iter().map(|right| self.recheck(user, right)));
            match timeout_at(asked + ANSWER_WITHIN, all).await {
                Ok(allowed) if !allowed.contains(&false) => confirmed = asked,
                Ok(_) => {
                    tracing::info!(user = user.name, "ending streams: access was revoked");
                    return true;
                }
                Err(_) => {
                    tracing::warn!(user = user.name, "ending streams: the hub did not confirm access");
                    return false;
                }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_revocation_ends_streams_within_5_seconds_and_many_streams_cost_few_reviews() {
        for (keys, has_rbac_changed) in [(1, false), (KEYS_AT_FULL_RATE, false), (10_000, true)] {
            assert!(interval(keys, has_rbac_changed) + ANSWER_WITHIN < Duration::from_secs(5));
        }
        assert_eq!([64, 1000].map(|keys| interval(keys, false).as_secs()), [3, 30]);
    }
}
