//! Leader election among the replicas.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::{OwnedRwLockReadGuard, RwLock, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::link::Links;
use super::{progress, timeline};
use crate::api::error::ApiError;
use crate::api::names::SERVER_LEASE;
use crate::hub::Hub;
use crate::leader::{Elector, Holder, Term, Validity};
use crate::server::metrics::SERVING;
use crate::server::request::Target;
use crate::server::respond::{Request, Response};
use crate::server::tls::{Certificates, Trust};
use crate::server::user::User;

/// Annotation of the Lease: where its holder is reached.
pub(super) const ADDRESS: &str = "fleet.airfield.dev/address";
/// How long a handover waits for the writes that are under way.
pub(super) const WRITES_TIMEOUT: Duration = Duration::from_secs(5);
/// This replica's right to answer one request.
#[derive(Clone)]
pub struct Serving {
    pub term: Validity,
    /// Delays a handover until the write is done.
    pub(super) _write_guard: Option<Arc<OwnedRwLockReadGuard<()>>>,
}

pub enum Routed {
    Here(Request, Serving),
    Elsewhere(Response),
}

pub struct Replicas {
    pub(super) hub: Arc<Hub>,
    pub(super) identity: String,
    pub(super) elector: Elector,
    pub(super) holder: watch::Receiver<Option<Holder>>,
    /// This replica's own term, while it serves.
    pub(super) term: watch::Sender<Option<Validity>>,
    /// Whether this replica, since it last took the Lease, has compared itself with the holder before it.
    pub(super) caught_up: Arc<AtomicBool>,
    pub(super) writing: Arc<RwLock<()>>,
    pub(super) links: Links,
    pub(super) ready: AtomicBool,
    /// Cancelled when the process is about to end.
    pub(super) closing: CancellationToken,
}

impl Replicas {
    pub fn new(hub: Arc<Hub>, certificates: Arc<Certificates>, identity: &str, address: String) -> Self {
        let (view, caught_up) = (hub.view.clone(), Arc::new(AtomicBool::new(false)));
        let has_caught_up = caught_up.clone();
        let elector = Elector::new(hub.client.clone(), &hub.namespace, SERVER_LEASE, identity).annotating(
            move |annotations, taking| {
                annotations.insert(ADDRESS.to_owned(), address.clone());
                let fleet = view.read();
                timeline::raise_ceiling(annotations, taking, fleet.store().version(), jiff::Timestamp::now());
                if taking {
                    has_caught_up.store(false, Ordering::Relaxed);
                }
                progress::record(annotations, &fleet, has_caught_up.load(Ordering::Relaxed));
            },
        );
        SERVING.set(0);
        Self {
            identity: identity.to_owned(),
            holder: elector.holder(),
            elector,
            term: watch::Sender::new(None),
            caught_up,
            writing: Arc::default(),
            links: Links::new(certificates),
            ready: AtomicBool::new(false),
            closing: CancellationToken::new(),
            hub,
        }
    }

    pub fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Relaxed)
    }

    pub fn is_serving(&self) -> bool {
        self.term.borrow().is_some()
    }

    /// The CA of the other replicas.
    pub fn trust(&self) -> Option<Trust> {
        self.links.current().map(|link| link.trust.clone())
    }

    pub fn close(&self) {
        self.closing.cancel();
    }

    /// Runs leader election until `shutdown`, then hands over and forwards until `drain` is done.
    pub async fn run(&self, shutdown: &CancellationToken, drain: impl Future<Output = ()>) {
        let work = async {
            let warm = async {
                self.hub.members.warm().await;
                self.fetch_last_known().await;
                self.ready.store(true, Ordering::Relaxed);
                tracing::info!("ready");
            };
            shutdown.run_until_cancelled(warm).await;
            while let Some(term) = shutdown.run_until_cancelled(self.elector.acquire()).await {
                self.lead(term, shutdown).await;
            }
            self.ready.store(false, Ordering::Relaxed);
            drain.await;
        };
        tokio::select! {
            () = work => {}
            () = self.elector.follow() => {}
            () = self.links.follow(&self.hub) => {}
        }
    }

    pub(super) async fn lead(&self, term: Term, shutdown: &CancellationToken) {
        let caught_up = term.validity.run(progress::catch_up(&self.hub, &term.previous)).await.is_some();
        self.caught_up.store(caught_up, Ordering::Relaxed);
        self.hub.view.write(|fleet| fleet.begin_term(timeline::floor(&term.previous, jiff::Timestamp::now())));
        self.term.send_replace(Some(term.validity.clone()));
        SERVING.set(1);
        // Asking for the lock holds new writes back for the next holder, while reads go on.
        let drained = async {
            shutdown.cancelled().await;
            timeout(WRITES_TIMEOUT, self.writing.write()).await
        };
        let serve = async {
            tokio::select! {
                () = self.hub.lead() => None,
                no_writes = drained => no_writes.ok(),
            }
        };
        let no_writes = term.validity.run(serve).await;
        self.term.send_replace(None);
        drop(no_writes);
        SERVING.set(0);
        term.release().await;
    }

    /// Decides who answers. While no replica serves, the request waits.
    pub async fn route(&self, request: Request, user: &User, target: &Target) -> Result<Routed, ApiError> {
        match self.own_term(target) {
            Some(serving) => Ok(Routed::Here(request, serving)),
            None => Box::pin(self.forward(request, user, target)).await,
        }
    }

    pub(super) fn own_term(&self, target: &Target) -> Option<Serving> {
        // The guard is taken first: a handover waits for the guards, and then withdraws the term.
        let writes = !target.verb.reads() && !target.connects();
        let guard = if writes { Some(self.writing.clone().try_read_owned().ok()?) } else { None };
        Some(Serving { term: self.term.borrow().clone().filter(Validity::holds)?, _write_guard: guard.map(Arc::new) })
    }

    /// The identity and address of the holder, if it is another replica.
    pub(super) fn other_holder(&self) -> Option<(String, String)> {
        let holder = self.holder.borrow();
        let holder = holder.as_ref().filter(|holder| holder.identity != self.identity)?;
        Some((holder.identity.clone(), holder.annotations.get(ADDRESS)?.clone()))
    }
}
