//! The standbys that a write waits for, during one term.
//!
//! Writes wait for one from before the Lease names it until after the Lease no longer does. It is given grants only
//! in between, and its last one has run out before it leaves.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::leader::Term;
use crate::view::Position;

/// How long after a ping its standby may take its own view for the latest. So also how long it can hold up writes.
pub const GRANT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    /// Writes up to this position have not waited for it.
    CatchingUp(Position),
    Entering,
    InSync,
    Leaving,
}

#[derive(Debug)]
struct Standby {
    phase: Phase,
    applied: Position,
    expires: Instant,
}

#[derive(Debug, Default)]
struct Roll(BTreeMap<String, Standby>);

impl Roll {
    /// Returns whether the standby gets a grant. If it is new, it starts to count only when `joining_at` is given.
    fn ping(&mut self, id: &str, joining_at: Option<Position>, now: Instant) -> bool {
        if let Some(end) = joining_at {
            let joining = Standby { phase: Phase::CatchingUp(end), applied: Position::default(), expires: now };
            self.0.entry(id.to_owned()).or_insert(joining);
        }
        let Some(standby) = self.0.get_mut(id).filter(|standby| standby.phase != Phase::Leaving) else { return false };
        standby.expires = now + GRANT;
        standby.phase == Phase::InSync
    }

    /// Returns whether the Lease must be written.
    fn advance(&mut self, now: Instant) -> bool {
        for standby in self.0.values_mut() {
            standby.phase = match standby.phase {
                _ if standby.expires <= now => Phase::Leaving,
                Phase::CatchingUp(end) if standby.applied >= end => Phase::Entering,
                phase => phase,
            };
        }
        self.0.values().any(|standby| matches!(standby.phase, Phase::Entering | Phase::Leaving))
    }

    /// The Lease has been written since [`Self::advance`].
    fn stored(&mut self) {
        self.0.retain(|id, standby| {
            match standby.phase {
                Phase::Entering => tracing::info!(standby = id, "a standby is in sync"),
                Phase::Leaving => tracing::info!(standby = id, "a standby is no longer in sync"),
                Phase::CatchingUp(_) | Phase::InSync => return true,
            }
            std::mem::replace(&mut standby.phase, Phase::InSync) == Phase::Entering
        });
    }

    fn named(&self) -> BTreeSet<String> {
        let named = self.0.iter().filter(|(_, standby)| matches!(standby.phase, Phase::Entering | Phase::InSync));
        named.map(|(id, _)| id.clone()).collect()
    }

    fn have_applied(&self, position: Position) -> bool {
        self.0.values().all(|standby| standby.applied >= position)
    }
}

pub struct Standbys(watch::Sender<Roll>);

impl Standbys {
    /// `inherited` are on the Lease, and may hold a grant of the last holder.
    pub(super) fn new(inherited: BTreeSet<String>) -> Self {
        let expires = Instant::now() + GRANT;
        let standby = |id| (id, Standby { phase: Phase::InSync, applied: Position::default(), expires });
        Self(watch::Sender::new(Roll(inherited.into_iter().map(standby).collect())))
    }

    /// Waits until every replica that could take over, or serve a read, has the log up to `position`.
    pub async fn until_applied(&self, position: Position) {
        let _ = self.0.subscribe().wait_for(|roll| roll.have_applied(position)).await;
    }

    /// Those that the Lease should name.
    pub(super) fn named(&self) -> BTreeSet<String> {
        self.0.borrow().named()
    }

    pub(super) fn ping(&self, id: &str, joining_at: Option<Position>) -> bool {
        self.change(|roll| roll.ping(id, joining_at, Instant::now()))
    }

    pub(super) fn applied(&self, id: &str, position: Position) {
        self.change(|roll| roll.0.get_mut(id).filter(|it| it.applied < position).map(|it| it.applied = position));
    }

    /// The standby has given up its grant.
    pub(super) fn leave(&self, id: &str) {
        self.change(|roll| roll.0.get_mut(id).map(|standby| standby.expires = Instant::now()));
    }

    /// Keeps the Lease's set right. It never returns.
    pub(super) async fn keep(&self, term: &Term) {
        let mut changed = self.0.subscribe();
        loop {
            let mut must_write = false;
            self.0.send_if_modified(|roll| {
                must_write = roll.advance(Instant::now());
                false
            });
            if must_write {
                term.renew_now().await;
                self.change(Roll::stored);
            }
            let first_expiry = self.0.borrow().0.values().map(|standby| standby.expires).min();
            let _ = timeout_at(first_expiry.unwrap_or_else(|| Instant::now() + 30 * GRANT), changed.changed()).await;
        }
    }

    fn change<T: Default>(&self, change: impl FnOnce(&mut Roll) -> T) -> T {
        let mut result = T::default();
        self.0.send_modify(|roll| result = change(roll));
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_wait_for_a_standby_whenever_the_lease_may_name_it_or_it_may_hold_a_grant() {
        let (mut roll, now, at) = (Roll::default(), Instant::now(), |index| Position { term: 1, index });
        assert!(!roll.ping("a", None, now) && roll.have_applied(at(5)));
        assert!(!roll.ping("a", Some(at(5)), now) && !roll.have_applied(at(6)));
        assert!(!roll.advance(now) && roll.named().is_empty(), "it lacks writes that did not wait for it");

        roll.0.get_mut("a").unwrap().applied = at(5);
        assert!(roll.advance(now) && roll.named().contains("a") && !roll.ping("a", None, now));
        roll.stored();
        assert!(roll.ping("a", None, now) && !roll.advance(now + GRANT / 2));

        assert!(roll.advance(now + GRANT) && roll.named().is_empty());
        assert!(!roll.ping("a", Some(at(6)), now + GRANT) && !roll.have_applied(at(6)));
        roll.stored();
        assert!(roll.have_applied(at(6)));
    }
}
