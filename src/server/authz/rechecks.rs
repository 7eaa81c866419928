//! The open streams whose rights are checked again and again.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Attributes;
use crate::fairness::{Limit, Shares};
use crate::server::user::User;

pub(super) const MAX_REVIEWS: usize = 64;
/// A user, and the rights that a stream needs.
pub(super) type Key = (Arc<User>, Vec<Attributes>);

pub struct Rechecks {
    /// Streams with the same key share their reviews.
    pub(super) running: Mutex<HashMap<Key, Weak<Revocation>>>,
    /// How many keys each user has.
    pub(super) keys: Mutex<HashMap<Arc<User>, usize>>,
    /// Apart from other reviews, so that a burst of those ends no stream.
    pub(super) reviews: Limit,
}

impl Default for Rechecks {
    fn default() -> Self {
        let reviews = Limit::new("access reviews", MAX_REVIEWS, Shares::DEFAULT);
        Self { running: Mutex::default(), keys: Mutex::default(), reviews }
    }
}

impl Rechecks {
    pub(super) fn count(&self, user: &Arc<User>, change: isize) {
        let mut keys = self.keys.lock();
        let count = keys.remove(user).unwrap_or(0).saturating_add_signed(change);
        keys.extend((count > 0).then(|| (user.clone(), count)));
    }
}

/// The rights are checked for as long as this lives.
pub struct Revocation {
    /// Cancelled once a right is gone, or cannot be confirmed.
    pub revoked: CancellationToken,
    /// Set before that, if the hub said no.
    pub(super) denied: AtomicBool,
    pub(super) _stop: DropGuard,
}

impl Revocation {
    pub fn was_denied(&self) -> bool {
        self.denied.load(Ordering::SeqCst)
    }
}
