//! What this replica is at the moment, and so which requests it can answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, RwLock, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::link::Links;
use super::standbys::Standbys;
use crate::api::error::ApiError;
use crate::hub::Hub;
use crate::leader::{Elector, Observed, Validity};
use crate::server::tls::Trust;

/// Annotation of the Lease: where its holder is reached.
pub(super) const ADDRESS: &str = "fleet.airfield.dev/address";

/// What a request needs of the replica that answers it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    Write,
    /// The connections to the members, which only the holder has.
    Members,
    /// Every write that has been acknowledged.
    Latest,
    /// Any state from this version on.
    Version(u64),
}

/// This replica's term as the holder, from when it serves.
pub struct OwnTerm {
    pub validity: Validity,
    pub standbys: Standbys,
    /// The members have been let go.
    pub(super) ending: AtomicBool,
    /// The standbys have the whole log, and nothing more is added.
    pub(super) handed_over: AtomicBool,
}

/// This replica's right to answer one request.
#[derive(Clone)]
pub struct Serving {
    /// Cancelled when this replica's view falls behind for good, which ends a watch.
    pub outdated: CancellationToken,
    term: Option<Arc<OwnTerm>>,
    /// Delays a handover until the write is done.
    _write_guard: Option<Arc<OwnedRwLockReadGuard<()>>>,
}

impl Serving {
    pub fn term(&self) -> Result<&OwnTerm, ApiError> {
        self.term.as_deref().ok_or_else(stopped_serving)
    }
}

pub fn stopped_serving() -> ApiError {
    ApiError::Unavailable("this replica does not hold the Lease".to_owned())
}

/// Another replica that holds the Lease.
pub(super) struct Holder {
    pub identity: String,
    pub address: String,
}

pub struct Replicas {
    pub(super) hub: Arc<Hub>,
    pub(super) identity: String,
    /// Names this process in the set of those that are in sync.
    pub(super) id: String,
    pub(super) elector: Elector,
    pub(super) links: Links,
    pub(super) term: watch::Sender<Option<Arc<OwnTerm>>>,
    /// Until then no write is acknowledged that this standby lacks.
    pub(super) grant: Mutex<Option<Instant>>,
    /// Whether the Lease, as last seen, has this replica in the set, and it is not shutting down.
    pub(super) named: AtomicBool,
    pub(super) outdated: Mutex<CancellationToken>,
    pub(super) writing: Arc<RwLock<()>>,
    pub(super) ready: AtomicBool,
    /// Cancelled when the process is about to end.
    pub(super) closing: CancellationToken,
}

impl Replicas {
    pub fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Relaxed)
    }

    pub fn is_leading(&self) -> bool {
        self.own_term().is_some()
    }

    /// Whether this is a standby that has every acknowledged write. It reads the clock, so a freeze cannot fool it.
    pub fn is_in_sync(&self) -> bool {
        self.grant.lock().is_some_and(|until| Instant::now() < until)
    }

    /// The CA of the other replicas.
    pub fn trust(&self) -> Option<Trust> {
        self.links.current().map(|link| link.trust.clone())
    }

    pub fn close(&self) {
        self.closing.cancel();
    }

    pub(super) fn become_ready(&self) {
        if !self.ready.swap(true, Ordering::Relaxed) {
            tracing::info!("ready");
        }
    }

    pub(super) fn own_term(&self) -> Option<Arc<OwnTerm>> {
        self.term.borrow().clone().filter(|term| term.validity.holds())
    }

    /// Whether reads that allow old data may be served.
    pub(super) fn has_view(&self) -> bool {
        self.named.load(Ordering::SeqCst) || self.is_in_sync() || self.is_leading()
    }

    pub(super) fn serving(&self, need: Need) -> Option<Serving> {
        // Both come before the checks. What makes those fail then cancels the one, or waits for the other.
        let outdated = self.outdated.lock().clone();
        let guard = if need == Need::Write { Some(self.writing.clone().try_read_owned().ok()?) } else { None };
        let term = self.own_term();
        let can_answer = match need {
            Need::Write | Need::Members => term.as_ref().is_some_and(|term| !term.ending.load(Ordering::SeqCst)),
            _ if term.is_some() => true,
            Need::Latest => self.is_in_sync(),
            Need::Version(version) => self.has_view() && self.hub.view.read().store().version() >= version,
        };
        can_answer.then(|| Serving { outdated, term, _write_guard: guard.map(Arc::new) })
    }

    pub(super) fn other_holder(&self) -> Option<Holder> {
        let lease = self.elector.subscribe();
        let Observed { holder, annotations } = &*lease.borrow();
        let identity = holder.clone().filter(|holder| *holder != self.identity)?;
        Some(Holder { identity, address: annotations.get(ADDRESS)?.clone() })
    }

    /// Waits until a third replica, or this one, has taken the Lease.
    pub(super) fn replaced(&self, holder: &Holder) -> impl Future<Output = ()> + use<> {
        let (mut lease, identity) = (self.elector.subscribe(), holder.identity.clone());
        async move { drop(lease.wait_for(|lease| lease.holder.as_ref().is_some_and(|it| *it != identity)).await) }
    }
}
