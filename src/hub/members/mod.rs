//! Turns discovered clusters into members: one for each cluster, however many sources lead to it.

pub(super) mod cordons;
mod describe;
mod feed;
mod manager;
mod record;
pub(super) mod roster;
mod session;
mod trouble;
mod versions;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::cordons::Cordons;
use self::manager::ManagerState;
pub use self::record::Record;
use self::roster::Roster;
pub use self::trouble::Trouble;
pub use self::versions::Offered;
use super::foreign::Adapters;
use crate::api::error::ApiError;
use crate::api::kinds::Kind;
use crate::fairness::Limit;
use crate::multicluster::{Cluster, Clusters, Connection};
use crate::view::View;

/// How long a cold start waits for members that have not answered, and for those that are being listed.
const CONNECT_GRACE: Duration = Duration::from_secs(2);
const LIST_GRACE: Duration = Duration::from_secs(30);
/// How long a cold start waits for a provider that cannot read its sources.
const DISCOVERY_GRACE: Duration = Duration::from_secs(10);

/// The way to a member that is ready.
#[derive(Clone)]
pub struct Link {
    pub name: Arc<str>,
    pub uid: Arc<str>,
    pub connection: Connection,
    /// When it last became ready.
    pub since: Instant,
    /// Cancelled when the member stops being ready.
    pub broken: CancellationToken,
    doubted: CancellationToken,
    pub(super) writes: Limit,
    pub(super) lag: describe::Lag,
}

impl Link {
    pub fn client(&self) -> Client {
        self.connection.client()
    }

    /// Says that its watches have missed a change. The member is then in trouble until it has been listed again.
    pub fn doubt(&self) {
        self.doubted.cancel();
    }

    pub fn is_doubted(&self) -> bool {
        self.doubted.is_cancelled()
    }
}

#[derive(Clone)]
enum Health {
    Connecting,
    Listing,
    Ready(Link),
    Troubled(Trouble),
}

/// A discovered cluster, and what is known about it.
#[derive(Clone)]
pub struct Source {
    pub cluster: Arc<Cluster>,
    /// The UID of its `kube-system` namespace.
    pub uid: Option<Arc<str>>,
    /// Another source leads to the same cluster, and names the member.
    duplicate: bool,
    health: Health,
    health_since: Timestamp,
    last_contact: Option<Timestamp>,
    /// The cluster's own Kubernetes version.
    version: Option<String>,
    pub offered: Offered,
    manager: ManagerState,
    /// When the manager last started or stopped running.
    manager_since: Option<Timestamp>,
    record: Arc<Record>,
    cordons: watch::Receiver<Cordons>,
    /// Ends the session's current attempt.
    doubted: CancellationToken,
}

impl Source {
    pub fn link(&self) -> Result<&Link, Trouble> {
        match &self.health {
            Health::Ready(link) => Ok(link),
            Health::Connecting | Health::Listing => Err(Trouble::new("Connecting", "it has not been read yet")),
            Health::Troubled(trouble) => Err(trouble.clone()),
        }
    }

    /// Why its Member is not Ready. If only its manager is down, it is still followed and takes writes.
    pub fn trouble(&self) -> Option<Trouble> {
        self.link().err().or_else(|| self.manager.trouble())
    }

    fn set_manager(&mut self, state: Option<ManagerState>) {
        let Some(state) = state else { return };
        if state.trouble().is_some() != self.manager.trouble().is_some() {
            self.manager_since = Some(Timestamp::now());
        }
        self.manager = state;
    }

    fn is_member(&self, uid: &str) -> bool {
        !self.duplicate && self.uid.as_deref() == Some(uid)
    }

    fn set_health(&mut self, health: Health) {
        if let Health::Ready(link) = &self.health {
            link.broken.cancel();
        }
        if self.link().is_ok() != matches!(health, Health::Ready(_)) {
            self.health_since = Timestamp::now();
        }
        self.health = health;
    }
}

type Sources = BTreeMap<String, Source>;

/// Its lock is taken before the view's, never after.
pub struct Members {
    view: Arc<View>,
    adapters: Adapters,
    sources: Mutex<Sources>,
    /// Signals a change of any source's identity, health or cordon. True once discovery is complete.
    changed: watch::Sender<bool>,
    cordons: watch::Sender<Cordons>,
}

impl Members {
    pub(super) fn new(view: Arc<View>, adapters: Adapters) -> Self {
        Self {
            view,
            adapters,
            sources: Mutex::default(),
            changed: watch::Sender::new(false),
            cordons: Default::default(),
        }
    }

    /// Every member, ready or not.
    pub fn all(&self) -> Vec<Source> {
        self.sources.lock().values().filter(|source| !source.duplicate).cloned().collect()
    }

    pub fn source(&self, uid: &str) -> Option<Source> {
        self.sources.lock().values().find(|source| source.is_member(uid)).cloned()
    }

    pub fn subscribe(&self) -> watch::Receiver<bool> {
        self.changed.subscribe()
    }

    /// The way to a member, or the 503 that says why there is none.
    pub fn link(&self, uid: &str) -> Result<Link, ApiError> {
        let sources = self.sources.lock();
        let (name, source) = (sources.iter().find(|(_, source)| source.is_member(uid)))
            .ok_or_else(|| ApiError::Unavailable("the project's member is not registered on this hub".to_owned()))?;
        // The message may hold the member's address, which is for those who may read Members.
        let unavailable = |trouble: Trouble| format!("member {name} is unavailable ({})", trouble.reason);
        source.link().cloned().map_err(|trouble| ApiError::Unavailable(unavailable(trouble)))
    }

    /// Changes the view unless the member is ready. It cannot become ready meanwhile.
    pub fn unless_ready(&self, uid: &str, change: impl FnOnce(&mut crate::view::Fleet)) {
        let sources = self.sources.lock();
        if !sources.values().any(|source| source.is_member(uid) && source.link().is_ok()) {
            self.view.write(change);
        }
    }

    /// Serves nothing of `kind` until it has been listed again. A link that was just cut still looks ready.
    pub fn set_behind(&self, uid: &str, kind: Kind) {
        let sources = self.sources.lock();
        sources.values().filter(|source| source.is_member(uid)).for_each(|source| source.doubted.cancel());
        self.view.write(|fleet| fleet.set_unheard(uid, kind));
    }

    /// Waits until the first answers are worth giving.
    pub async fn warm(&self) {
        let mut changed = self.subscribe();
        let _ = timeout_at(Instant::now() + DISCOVERY_GRACE, changed.wait_for(|complete| *complete)).await;
        let started = Instant::now();
        loop {
            let grace = |source: &Source| match source.health {
                Health::Connecting if !source.duplicate => Some(CONNECT_GRACE),
                Health::Listing => Some(LIST_GRACE),
                _ => None,
            };
            let Some(grace) = self.sources.lock().values().filter_map(grace).max() else { return };
            if timeout_at(started + grace, changed.changed()).await.is_err() {
                return;
            }
        }
    }

    /// Keeps one session running for each engaged cluster. `known` are the members from before this start.
    pub(super) async fn supervise(self: Arc<Self>, clusters: Clusters, mut known: Roster) {
        let mut inventories = clusters.subscribe();
        let mut sessions: BTreeMap<String, (Connection, AbortOnDropHandle<()>)> = BTreeMap::new();
        // Until its provider has been read, a known member is unheard from, not absent.
        self.view.write(|fleet| {
            for (name, uid) in known.entries() {
                fleet.join(uid, name);
                fleet.set_silent(uid, true);
                fleet.miss_foreign(uid);
            }
        });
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
                        let session = tokio::spawn(session::run(self.clone(), name.to_owned(), connection.clone()));
                        sessions.insert(name.to_owned(), (connection.clone(), AbortOnDropHandle::new(session)));
                    }
                    Err(cause) if cause.reason() == "Connecting" => {}
                    Err(cause) => self.report_trouble(name, Trouble::new(cause.reason(), cause.to_string())),
                }
            }
            if inventory.is_complete() {
                self.forget_unfound(&std::mem::take(&mut known));
                self.changed.send_replace(true);
            }
            if inventories.changed().await.is_err() {
                return;
            }
        }
    }

    fn forget_unfound(&self, known: &Roster) {
        let sources = self.sources.lock();
        for (_, uid) in known.entries() {
            if !sources.values().any(|source| source.is_member(uid)) {
                self.view.write(|fleet| fleet.leave(uid));
            }
        }
    }

    fn admit(&self, cluster: &Arc<Cluster>, known_uid: Option<String>) {
        let (name, mut sources) = (cluster.name(), self.sources.lock());
        match sources.get_mut(name) {
            Some(source) if Arc::ptr_eq(&source.cluster, cluster) => return,
            Some(source) => source.cluster = cluster.clone(),
            None => {
                let source = Source {
                    cluster: cluster.clone(),
                    uid: None,
                    duplicate: false,
                    health: Health::Connecting,
                    health_since: Timestamp::now(),
                    last_contact: None,
                    version: None,
                    offered: Offered::default(),
                    manager: ManagerState::default(),
                    manager_since: None,
                    record: Arc::default(),
                    cordons: self.cordons.subscribe(),
                    doubted: CancellationToken::new(),
                };
                sources.insert(name.to_owned(), source);
            }
        }
        if let Some(uid) = known_uid
            && self.bind(&mut sources, name, &uid)
        {
            self.view.write(|fleet| fleet.set_silent(&uid, true));
        }
        self.describe(&sources, name);
        self.changed.send_modify(|_| {});
    }

    fn remove(&self, name: &str) {
        let mut sources = self.sources.lock();
        self.unbind(&mut sources, name);
        sources.remove(name);
        self.describe(&sources, name);
        tracing::info!(member = name, "member removed");
    }

    /// Records which cluster a source leads to. Returns whether the source names that member.
    fn bind(&self, sources: &mut Sources, name: &str, uid: &str) -> bool {
        if sources.get(name).is_some_and(|source| source.uid.as_deref() != Some(uid)) {
            self.unbind(sources, name);
            let first = sources.iter().find(|(_, source)| source.is_member(uid)).map(|(name, _)| name.clone());
            if let Some(source) = sources.get_mut(name) {
                (source.uid, source.duplicate) = (Some(uid.into()), first.is_some());
            }
            match &first {
                Some(first) => self.describe(sources, first),
                None => self.view.write(|fleet| fleet.join(uid, name)),
            }
            self.describe(sources, name);
            self.changed.send_modify(|_| {});
        }
        sources.get(name).is_some_and(|source| source.is_member(uid))
    }

    /// The cluster's objects stay if another source leads to it.
    fn unbind(&self, sources: &mut Sources, name: &str) {
        let Some(uid) = sources.get_mut(name).and_then(|source| source.uid.take()) else { return };
        let others = sources.iter_mut().filter(|(_, source)| source.uid.as_ref() == Some(&uid));
        match others.min_by_key(|(_, source)| (source.duplicate, matches!(source.health, Health::Troubled(_)))) {
            Some((heir, source)) => {
                source.duplicate = false;
                let heir = heir.clone();
                self.view.write(|fleet| fleet.join(&uid, &heir));
                self.mark_stale(source);
                self.describe(sources, &heir);
            }
            None => self.view.write(|fleet| fleet.leave(&uid)),
        }
        self.changed.send_modify(|_| {});
    }

    /// Changes a source, and shows the change in its Member.
    fn update(&self, name: &str, change: impl FnOnce(&mut Source)) {
        let mut sources = self.sources.lock();
        if let Some(source) = sources.get_mut(name) {
            change(source);
            self.describe(&sources, name);
        }
    }

    fn report_listing(&self, name: &str, doubted: &CancellationToken) {
        self.update(name, |source| {
            source.doubted = doubted.clone();
            if matches!(source.health, Health::Connecting) {
                source.set_health(Health::Listing);
                self.changed.send_modify(|_| {});
            }
        });
    }

    fn report_ready(&self, name: &str, uid: &str, connection: &Connection) {
        self.update(name, |source| {
            if source.link().is_ok() || source.doubted.is_cancelled() {
                return;
            }
            tracing::info!(member = name, "member ready");
            source.last_contact = Some(Timestamp::now());
            source.set_health(Health::Ready(Link {
                name: name.into(),
                uid: uid.into(),
                connection: connection.clone(),
                since: Instant::now(),
                broken: CancellationToken::new(),
                doubted: source.doubted.clone(),
                writes: super::router::write_limit(name),
                lag: describe::lag_of(name),
            }));
            self.view.write(|fleet| {
                fleet.set_silent(uid, false);
                fleet.set_stale(uid, None);
            });
            self.changed.send_modify(|_| {});
        });
    }

    fn report_trouble(&self, name: &str, trouble: Trouble) {
        self.update(name, |source| {
            // The first message of a kind stays, so that retries do not rewrite the Member.
            let repeated = |known: &Trouble| known.reason == trouble.reason && source.cluster.connection().is_ok();
            if !matches!(&source.health, Health::Troubled(known) if *known == trouble || repeated(known)) {
                tracing::warn!(member = name, reason = trouble.reason, error = trouble.message, "member in trouble");
                source.set_health(Health::Troubled(trouble));
                self.changed.send_modify(|_| {});
            }
            self.mark_stale(source);
        });
    }

    fn mark_stale(&self, source: &Source) {
        let (Some(uid), Health::Troubled(trouble), false) = (&source.uid, &source.health, source.duplicate) else {
            return;
        };
        self.view.write(|fleet| {
            // A member without Airfield's CRDs still answers, and its foreign objects are current.
            let is_stale = !trouble.is_missing_crd() || Kind::STORED.iter().any(|kind| fleet.count(uid, *kind) > 0);
            let since = fleet.gap(uid).and_then(|gap| gap.stale_since).or(source.last_contact);
            fleet.set_stale(uid, since.or(Some(source.health_since)).filter(|_| is_stale));
        });
    }
}
