//! A replica's life: it follows the holder, takes the Lease when that is free, and hands over when it must end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::in_sync::InSync;
use super::link::Links;
use super::standbys::Standbys;
use super::state::{ADDRESS, OwnTerm, Replicas};
use super::timeline;
use crate::api::names::{FLEET_GROUP, SERVER_LEASE};
use crate::hub::Hub;
use crate::leader::{Annotations, Elector, Term};
use crate::server::metrics::{FORWARDED, IN_SYNC, LEADING};
use crate::server::tls::Certificates;

/// How long a handover waits for the writes that are under way.
const WRITES_TIMEOUT: Duration = Duration::from_secs(5);

impl Replicas {
    pub fn new(hub: Arc<Hub>, certificates: Arc<Certificates>, identity: &str, address: String) -> Self {
        let (id, term) = (format!("{identity}/{:016x}", rand::random::<u64>()), watch::Sender::new(None));
        let annotate = {
            let (view, id, term) = (hub.view.clone(), id.clone(), term.subscribe());
            move |annotations: &mut Annotations, taking: bool| {
                let set = match term.borrow().as_deref() {
                    _ if taking => InSync::read(annotations).taken_by(&id),
                    Some(term) => in_sync(term, &id),
                    None => InSync::read(annotations),
                };
                annotations.retain(|key, _| !key.starts_with(FLEET_GROUP) || key == timeline::CEILING);
                annotations.insert(ADDRESS.to_owned(), address.clone());
                timeline::raise_ceiling(annotations, taking, view.read().store().version(), Timestamp::now());
                set.write(annotations);
            }
        };
        let defer = {
            let id = id.clone();
            move |annotations: &Annotations| InSync::read(annotations).deferral(&id)
        };
        let elector = Elector::new(hub.client.clone(), &hub.namespace, SERVER_LEASE, identity);
        // So that each series is there from the start.
        let _ = (LEADING.get(), IN_SYNC.get(), FORWARDED.get());
        Self {
            identity: identity.to_owned(),
            id,
            elector: elector.annotating(annotate).deferring(defer),
            links: Links::new(certificates),
            term,
            grant: Default::default(),
            named: AtomicBool::new(false),
            outdated: Default::default(),
            writing: Arc::default(),
            ready: AtomicBool::new(false),
            closing: CancellationToken::new(),
            hub,
        }
    }

    /// Follows or leads until `shutdown`, then hands over and forwards until `drain` is done.
    pub async fn run(&self, shutdown: &CancellationToken, drain: impl Future<Output = ()>) {
        let work = async {
            let take_part = async {
                while let Some(term) = self.stand_by(shutdown).await {
                    self.lead(term, shutdown).await;
                }
            };
            tokio::select! {
                () = take_part => {}
                () = self.note_membership() => {}
            }
            *self.grant.lock() = None;
            self.set_named(false);
            self.ready.store(false, Ordering::Relaxed);
            drain.await;
        };
        tokio::select! {
            () = work => {}
            () = self.elector.follow() => {}
            () = self.links.follow(&self.hub) => {}
        }
    }

    async fn stand_by(&self, shutdown: &CancellationToken) -> Option<Term> {
        tokio::select! {
            Some(term) = shutdown.run_until_cancelled(self.elector.acquire()) => Some(term),
            () = self.follow(shutdown) => None,
        }
    }

    /// Never returns.
    async fn note_membership(&self) {
        let mut lease = self.elector.subscribe();
        loop {
            let is_named = InSync::read(&lease.borrow_and_update().annotations).contains(&self.id);
            self.set_named(is_named);
            let _ = lease.changed().await;
        }
    }

    fn set_named(&self, is_named: bool) {
        if self.named.swap(is_named, Ordering::SeqCst) && !is_named {
            *self.grant.lock() = None;
        }
        IN_SYNC.set(is_named.into());
        if !self.has_view() {
            std::mem::take(&mut *self.outdated.lock()).cancel();
        }
    }

    async fn lead(&self, term: Term, shutdown: &CancellationToken) {
        let previous = InSync::read(&term.previous);
        let silence = self.grant.lock().map_or(Duration::MAX, |until| until.elapsed());
        let succession = previous.succession(&self.id, silence);
        let (floor, serving) = (timeline::floor(&term.previous, Timestamp::now()), CancellationToken::new());
        tracing::info!(?succession, "starting a term");
        let serve = async {
            serving.cancelled().await;
            let standbys = Standbys::new(previous.taken_by(&self.id).standbys);
            let (ending, handed_over) = Default::default();
            let own = Arc::new(OwnTerm { validity: term.validity.clone(), standbys, ending, handed_over });
            self.term.send_replace(Some(own.clone()));
            LEADING.set(1);
            self.become_ready();
            tokio::join!(term.renew_now(), own.standbys.keep(&term));
        };
        let work = async {
            // Asking for the lock holds new writes back for the next holder, while reads go on.
            let drained = async {
                shutdown.cancelled().await;
                timeout(WRITES_TIMEOUT, self.writing.write()).await.ok()
            };
            let no_writes = tokio::select! {
                () = Box::pin(self.hub.lead(&term.validity, succession, floor, &serving)) => None,
                no_writes = drained => no_writes,
            };
            self.hand_over().await;
            no_writes
        };
        let no_writes = term.validity.run(async {
            tokio::select! {
                () = serve => None,
                no_writes = work => no_writes,
            }
        });
        let no_writes = no_writes.await;
        self.hub.stand_down().await;
        // The next holder does not know of a grant from before this term.
        *self.grant.lock() = None;
        term.release().await;
        self.term.send_replace(None);
        LEADING.set(0);
        drop(no_writes);
    }

    /// Ends the log, and waits until the standbys have all of it.
    async fn hand_over(&self) {
        let term = self.own_term().inspect(|term| term.ending.store(true, Ordering::SeqCst));
        self.hub.stand_down().await;
        if let Some(term) = term {
            let end = self.hub.view.read().log().end();
            term.standbys.until_applied(end).await;
            term.handed_over.store(true, Ordering::SeqCst);
        }
    }
}

fn in_sync(term: &OwnTerm, id: &str) -> InSync {
    let holder = (!term.handed_over.load(Ordering::SeqCst)).then(|| id.to_owned());
    InSync { holder, standbys: term.standbys.named() }
}
