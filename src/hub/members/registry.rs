//! All sources, and which of them names each member.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::failure::Failure;
use super::link::{Home, Link};
use super::manager::ManagerState;
use super::record::Record;
use super::source::{Cordons, Health, Source, Sources, shown_status};
use super::versions::Offered;
use super::{metrics, write_limit};
use crate::api::error::ApiError;
use crate::api::kinds::Kind;
use crate::api::reason::Reason;
use crate::api::release::Version;
use crate::hub::foreign::Adapters;
use crate::multicluster::{Cluster, Connection};
use crate::view::{Freshness, View};

/// Only the holder has sources. Their lock is taken before the view's, never after.
pub struct Members {
    pub(super) view: Arc<View>,
    pub(super) adapters: Adapters,
    pub(super) sources: Mutex<Sources>,
    /// Signals a change of any source's identity, health or cordon. True once discovery is complete.
    pub(super) changed: watch::Sender<bool>,
    pub(super) cordons: watch::Sender<Cordons>,
    pub(super) sessions: TaskTracker,
    /// Whether the start of the term is over.
    pub(super) warmed: watch::Sender<bool>,
}

impl Members {
    pub fn new(view: Arc<View>, adapters: Adapters) -> Self {
        Self {
            view,
            adapters,
            sources: Mutex::default(),
            changed: watch::Sender::new(false),
            cordons: Default::default(),
            sessions: TaskTracker::new(),
            warmed: watch::Sender::new(false),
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

    /// The connection to a member, or the 503 that says why there is none.
    pub fn link(&self, uid: &str) -> Result<Link, ApiError> {
        self.home(uid)?.link
    }

    /// An error if it is not registered, or has withdrawn the hub's access.
    pub fn home(&self, uid: &str) -> Result<Home, ApiError> {
        let sources = self.sources.lock();
        let (name, source) = (sources.iter().find(|(_, source)| source.is_member(uid)))
            .ok_or_else(|| ApiError::Unavailable("the project's member is not registered on this hub".to_owned()))?;
        // The message may hold the member's address, which is for those who may read Members.
        let unavailable =
            |failure: Failure| ApiError::Unavailable(format!("member {name} is unavailable ({})", failure.reason));
        match source.link() {
            Ok(link) => Ok(link.clone().into()),
            Err(failure) if matches!(failure.reason, Reason::Unauthorized | Reason::Forbidden) => {
                Err(unavailable(failure))
            }
            Err(failure) => Ok(Home { name: name.as_str().into(), uid: uid.into(), link: Err(unavailable(failure)) }),
        }
    }

    pub fn set_cordons(&self, cordons: Cordons) {
        self.cordons.send_replace(cordons);
        let sources = self.sources.lock();
        sources.keys().for_each(|name| self.describe(&sources, name));
        self.changed.send_modify(|_| {});
    }

    pub(super) fn admit(&self, cluster: &Arc<Cluster>, known_uid: Option<String>) {
        let (name, mut sources) = (cluster.name(), self.sources.lock());
        match sources.get_mut(name) {
            Some(source) if Arc::ptr_eq(&source.cluster, cluster) => return,
            Some(source) => source.cluster = cluster.clone(),
            None => {
                let shown = shown_status(&self.view.read(), name);
                let (inherited, shown) = (shown.is_some(), shown.unwrap_or_default());
                let source = Source {
                    inherited,
                    offered: Offered::shown_in(&shown),
                    cluster: cluster.clone(),
                    uid: None,
                    duplicate: false,
                    health: Health::Connecting,
                    health_since: Timestamp::now(),
                    last_contact: shown.last_contact_time.map(|time| time.0),
                    version: shown.version,
                    manager: ManagerState::default(),
                    manager_since: None,
                    record: Arc::default(),
                    cordons: self.cordons.subscribe(),
                };
                sources.insert(name.to_owned(), source);
            }
        }
        if let Some(uid) = known_uid.filter(|uid| self.view.read().has_member(uid)) {
            self.bind(&mut sources, name, &uid);
        }
        self.describe(&sources, name);
        self.changed.send_modify(|_| {});
    }

    pub(super) fn remove(&self, name: &str) {
        let mut sources = self.sources.lock();
        self.unbind(&mut sources, name);
        sources.remove(name);
        self.describe(&sources, name);
        tracing::info!(member = name, "member removed");
    }

    /// Records which cluster a source leads to. Returns whether the source names that member.
    pub(super) fn bind(&self, sources: &mut Sources, name: &str, uid: &str) -> bool {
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
    pub(super) fn unbind(&self, sources: &mut Sources, name: &str) {
        let Some(uid) = sources.get_mut(name).and_then(|source| source.uid.take()) else { return };
        let others = sources.iter_mut().filter(|(_, source)| source.uid.as_ref() == Some(&uid));
        match others.min_by_key(|(_, source)| (source.duplicate, matches!(source.health, Health::NotReady(_)))) {
            Some((successor, source)) => {
                source.duplicate = false;
                let successor = successor.clone();
                self.view.write(|fleet| fleet.join(&uid, &successor));
                self.mark_stale(source);
                self.describe(sources, &successor);
            }
            None => self.view.write(|fleet| fleet.leave(&uid)),
        }
        self.changed.send_modify(|_| {});
    }

    /// Changes a source, and shows the change in its Member.
    pub(super) fn update(&self, name: &str, change: impl FnOnce(&mut Source)) {
        let mut sources = self.sources.lock();
        if let Some(source) = sources.get_mut(name) {
            change(source);
            self.describe(&sources, name);
        }
    }

    /// Returns whether the member is being taken over from the last holder.
    pub(super) fn report_listing(&self, name: &str) -> bool {
        let mut inherited = false;
        self.update(name, |source| {
            inherited = source.inherited;
            if matches!(source.health, Health::Connecting) {
                source.set_health(Health::Listing);
                self.changed.send_modify(|_| {});
            }
        });
        inherited
    }

    /// `relist` ends the session's attempt.
    pub(super) fn report_ready(&self, name: &str, uid: &str, connection: &Connection, relist: &CancellationToken) {
        self.update(name, |source| {
            if source.link().is_ok() || relist.is_cancelled() {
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
                relist: relist.clone(),
                writes: write_limit::write_limit(name),
                lag: metrics::lag_of(name),
            }));
            self.view.write(|fleet| {
                fleet.update_freshness(uid, |_| Freshness::Current);
            });
            self.changed.send_modify(|_| {});
        });
    }

    pub(super) fn report_failure(&self, name: &str, failure: Failure) {
        self.update(name, |source| {
            // The first message of a kind stays, so that retries do not rewrite the Member.
            let repeated = |known: &Failure| known.reason == failure.reason && source.cluster.connection().is_ok();
            if !matches!(&source.health, Health::NotReady(known) if *known == failure || repeated(known)) {
                tracing::warn!(member = name, reason = %failure.reason, error = failure.message, "member not ready");
                source.set_health(Health::NotReady(failure));
                self.changed.send_modify(|_| {});
            }
            self.mark_stale(source);
        });
    }

    pub(super) fn mark_stale(&self, source: &Source) {
        let (Some(uid), Health::NotReady(failure), false) = (&source.uid, &source.health, source.duplicate) else {
            return;
        };
        self.view.write(|fleet| {
            let member = fleet.member(uid);
            let has_objects = Kind::STORED.iter().any(|kind| member.count(*kind) > 0);
            let since = member.freshness().stale_since().or(source.last_contact).unwrap_or(source.health_since);
            fleet.update_freshness(uid, |it| it.stale(failure.makes_stale(has_objects).then_some(since)));
        });
    }

    /// Stores what the member's record holds now.
    pub fn set_record(&self, name: &str, record: Record) {
        self.update(name, |source| source.record = record.into());
    }

    /// Whether the member's record, as last read, holds a suspension of this project.
    pub fn records_suspension(&self, member_uid: &str, project_uid: &str) -> bool {
        let sources = self.sources.lock();
        let member = sources.values().find(|source| source.is_member(member_uid));
        member.is_some_and(|member| member.record.suspensions.contains_key(project_uid))
    }

    /// As [`Offered::check`]. It asks the member before it refuses, so that a Release made a moment ago counts.
    pub async fn check_version(&self, member: &Link, version: Version) -> Result<(), String> {
        let known = self.offered(member);
        if known.check(version).is_ok() {
            return Ok(());
        }
        Offered::read(&member.connection).await.unwrap_or(known).check(version)
    }

    /// What the member offers at this moment, if it answers.
    pub async fn offered_now(&self, member: &Link) -> Offered {
        Offered::read(&member.connection).await.unwrap_or_else(|| self.offered(member))
    }

    pub fn offered(&self, member: &Link) -> Offered {
        self.sources.lock().get(&*member.name).map(|source| source.offered.clone()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::reason::Reason;
    use crate::view::Fleet;

    /// Sources that all lead to the cluster `uid`.
    fn leading_to_one_cluster(names: &[&str]) -> Members {
        let view = Arc::new(View::new(Fleet::new("hub".into(), Default::default())));
        view.write(|fleet| fleet.join("uid", names[0]));
        let members = Members::new(view, Adapters::new(&[]));
        names.iter().for_each(|name| members.admit(&Cluster::example(name), Some("uid".into())));
        members
    }

    fn name(members: &Members) -> Option<String> {
        members.source("uid").map(|source| source.cluster.name().to_owned())
    }

    #[test]
    fn the_first_source_names_a_member_and_a_working_one_succeeds_it() {
        let members = leading_to_one_cluster(&["z", "a", "b"]);
        assert_eq!((name(&members).unwrap(), members.all().len()), ("z".into(), 1));
        members.report_failure("a", Failure::new(Reason::Unreachable, ""));
        members.remove("z");
        assert_eq!(name(&members).unwrap(), "b");
        members.remove("b");
        assert!(name(&members).unwrap() == "a" && members.view.read().has_member("uid"));
        members.remove("a");
        assert!(name(&members).is_none() && !members.view.read().has_member("uid"));
    }

    #[test]
    fn a_member_is_stale_since_its_first_failure_and_not_for_a_duplicates() {
        let members = leading_to_one_cluster(&["a", "b"]);
        let stale_since = || members.view.read().member("uid").freshness().stale_since();
        members.report_failure("b", Failure::new(Reason::Unreachable, ""));
        assert_eq!(stale_since(), None);
        members.report_failure("a", Failure::new(Reason::Unreachable, ""));
        let first = stale_since().unwrap();
        members.report_failure("a", Failure::new(Reason::Unauthorized, ""));
        assert_eq!(stale_since(), Some(first));
    }
}
