//! The parts of the view.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};

use super::member::Member;
use super::name_table::Names;
use crate::view::entry::KnownRights;
use crate::view::log::Log;
use crate::view::store::Store;

/// Members are keyed by the UID of their `kube-system` namespace. A change to an unknown one does nothing.
#[derive(Default)]
pub struct Fleet {
    pub(super) store: Store,
    pub(super) names: Names,
    pub(super) members: BTreeMap<Arc<str>, Member>,
    /// By the hash of a caller and a collection.
    pub(super) rights: HashMap<u64, KnownRights>,
    pub(super) rights_forgotten_at: u64,
    pub(super) log: Log,
    /// While this replica numbers the events, the first version of its term.
    pub(super) term: Option<u64>,
}

impl Fleet {
    pub fn new(hub_uid: String, reserved: BTreeSet<String>) -> Self {
        Self { names: Names::new(hub_uid, reserved), ..Self::default() }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn log(&self) -> &Log {
        &self.log
    }

    pub fn names(&self) -> &Names {
        &self.names
    }

    /// An unknown member holds nothing.
    pub fn member(&self, member_uid: &str) -> &Member {
        static EMPTY: LazyLock<Member> = LazyLock::new(Member::default);
        self.members.get(member_uid).unwrap_or(&EMPTY)
    }

    pub fn member_uids(&self) -> impl Iterator<Item = &str> {
        self.members.keys().map(|uid| &**uid)
    }

    pub fn has_member(&self, member_uid: &str) -> bool {
        self.members.contains_key(member_uid)
    }

    /// The UID of the member that a served project name or namespace, plain or qualified, points to.
    pub fn member_of(&self, project: &str) -> Option<&Arc<str>> {
        match project.split_once('.') {
            Some((_, name)) => self.members.iter().find(|(_, member)| *member.name == *name).map(|(uid, _)| uid),
            None => self.names.holder(project),
        }
    }

    pub fn compact(&mut self, version: u64) {
        self.store.compact(version);
        self.log.compact(version);
    }
}
