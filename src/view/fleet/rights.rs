//! When each caller's rights last changed. It is a part of the view, so that a watch can resume on any replica.

use super::state::Fleet;
use crate::view::entry::{Entry, KnownRights};

/// Beyond this all are forgotten, and watches that resume from before then get 410.
const MAX_SCOPES: usize = 50_000;

impl Fleet {
    pub fn known_rights(&self, scope: u64) -> Option<KnownRights> {
        self.rights.get(&scope).copied()
    }

    /// Since when rights count of which nothing is known, if they may have changed at `changed_at`.
    pub fn unknown_rights_since(&self, changed_at: u64) -> u64 {
        changed_at.max(self.rights_forgotten_at)
    }

    /// Notes the rights of `scope`. Only the holder can.
    pub fn record_rights(&mut self, scope: u64, digest: u64, changed_at: u64) -> Option<KnownRights> {
        self.term?;
        if self.rights.len() >= MAX_SCOPES {
            let now = self.store.tick();
            self.change(Entry::RightsForgotten(now));
        }
        let since = match self.known_rights(scope) {
            Some(known) if known.digest == digest => return Some(known),
            None if changed_at <= self.store.version() => self.unknown_rights_since(changed_at),
            _ => self.store.tick(),
        };
        self.change(Entry::Rights(scope, KnownRights { digest, since }));
        self.known_rights(scope)
    }
}
