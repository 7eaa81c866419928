//! A discovered cluster, and what is known about it.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::watch;

use super::failure::Failure;
use super::link::Link;
use super::manager::ManagerState;
use super::record::Record;
use super::versions::Offered;
use crate::api::kinds::Kind;
use crate::api::member::{Member, MemberStatus};
use crate::api::reason::Reason;
use crate::multicluster::Cluster;
use crate::view::{Fleet, Key};

#[derive(Clone)]
pub(super) enum Health {
    Connecting,
    Listing,
    Ready(Link),
    NotReady(Failure),
}

#[derive(Clone)]
pub struct Source {
    pub cluster: Arc<Cluster>,
    /// The UID of its `kube-system` namespace.
    pub uid: Option<Arc<str>>,
    /// Another source leads to the same cluster, and names the member.
    pub(super) duplicate: bool,
    pub(super) health: Health,
    pub(super) health_since: Timestamp,
    pub(super) last_contact: Option<Timestamp>,
    /// The cluster's own Kubernetes version.
    pub(super) version: Option<String>,
    pub offered: Offered,
    pub(super) manager: ManagerState,
    /// When the manager last started or stopped running.
    pub(super) manager_since: Option<Timestamp>,
    pub(super) record: Arc<Record>,
    pub(super) cordons: watch::Receiver<Cordons>,
    /// The last holder showed it, and this one has yet to learn how it is.
    pub(super) inherited: bool,
}

impl Source {
    pub fn link(&self) -> Result<&Link, Failure> {
        match &self.health {
            Health::Ready(link) => Ok(link),
            Health::Connecting | Health::Listing => Err(Failure::new(Reason::Connecting, "it has not been read yet")),
            Health::NotReady(failure) => Err(failure.clone()),
        }
    }

    /// Why its Member is not Ready. If only its manager is down, it is still followed and takes writes.
    pub fn failure(&self) -> Option<Failure> {
        self.link().err().or_else(|| self.manager.failure())
    }

    pub(super) fn set_manager(&mut self, state: Option<ManagerState>) {
        let Some(state) = state else { return };
        if state.failure().is_some() != self.manager.failure().is_some() {
            self.manager_since = Some(Timestamp::now());
        }
        self.manager = state;
    }

    pub(super) fn is_member(&self, uid: &str) -> bool {
        !self.duplicate && self.uid.as_deref() == Some(uid)
    }

    pub(super) fn set_health(&mut self, health: Health) {
        if let Health::Ready(link) = &self.health {
            link.broken.cancel();
        }
        if self.link().is_ok() != matches!(health, Health::Ready(_)) {
            self.health_since = Timestamp::now();
        }
        self.inherited &= matches!(health, Health::Connecting | Health::Listing);
        self.health = health;
    }
}

/// The status that the view has for the Member of this name.
pub(super) fn shown_status(fleet: &Fleet, name: &str) -> Option<MemberStatus> {
    serde_json::from_str::<Member>(&fleet.store().get(Kind::Member, &Key::new("", name))?.json()).ok()?.status
}

pub(super) type Sources = BTreeMap<String, Source>;

/// By member UID, the ID of the source that was cordoned.
pub type Cordons = BTreeMap<String, String>;
