//! Which member each project name belongs to.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::api::claim::{Claim, HubName};
use crate::api::names::is_reserved;
use crate::view::names::{Contender, Contest};

#[derive(Default)]
pub struct Names {
    hub_uid: String,
    reserved: BTreeSet<String>,
    hub_names: HashMap<String, HubName>,
    contenders: HashMap<String, Vec<Contender>>,
    /// The member whose objects go by each plain name.
    holders: HashMap<String, Arc<str>>,
}

impl Names {
    pub(super) fn new(hub_uid: String, reserved: BTreeSet<String>) -> Self {
        Self { hub_uid, reserved, ..Self::default() }
    }

    pub fn hub_uid(&self) -> &str {
        &self.hub_uid
    }

    /// Reserving a name takes it from no project that has claimed it.
    pub fn is_reserved(&self, name: &str) -> bool {
        is_reserved(name) || (self.reserved.contains(name) && !self.claim(name).is_some_and(|claim| claim.recorded))
    }

    pub fn hub_name(&self, name: &str) -> Option<&HubName> {
        self.hub_names.get(name)
    }

    pub fn claim(&self, name: &str) -> Option<&Claim> {
        match self.hub_names.get(name)? {
            HubName::Claimed(claim) => Some(claim),
            HubName::Foreign => None,
        }
    }

    pub fn claims(&self) -> impl Iterator<Item = (&String, &Claim)> {
        self.hub_names.keys().filter_map(|name| Some((name, self.claim(name)?)))
    }

    pub fn contested_names(&self) -> impl Iterator<Item = &String> {
        self.contenders.keys()
    }

    pub fn contenders(&self, name: &str) -> &[Contender] {
        self.contenders.get(name).map_or(&[], Vec::as_slice)
    }

    /// The UID of the member that holds a project's name.
    pub fn holder(&self, name: &str) -> Option<&Arc<str>> {
        self.holders.get(name)
    }

    pub(super) fn contest<'a>(&'a self, name: &'a str) -> Contest<'a> {
        Contest {
            name,
            reserved: self.is_reserved(name),
            hub_uid: &self.hub_uid,
            on_hub: self.hub_name(name),
            contenders: self.contenders(name).iter().collect(),
            incumbent: self.holder(name).map(|uid| &**uid),
        }
    }

    pub(super) fn set_hub_name(&mut self, name: &str, state: Option<HubName>) {
        match state {
            Some(state) => self.hub_names.insert(name.to_owned(), state),
            None => self.hub_names.remove(name),
        };
        self.decide(name);
    }

    /// Returns whether anything changed.
    pub(super) fn set_contender(&mut self, member_uid: &str, name: &str, contender: Option<Contender>) -> bool {
        if contender.as_ref().is_some_and(|contender| self.contenders(name).contains(contender)) {
            return false;
        }
        let mut contenders = self.contenders.remove(name).unwrap_or_default();
        contenders.retain(|other| *other.member_uid != *member_uid);
        contenders.extend(contender);
        if !contenders.is_empty() {
            self.contenders.insert(name.to_owned(), contenders);
        }
        self.decide(name);
        true
    }

    fn decide(&mut self, name: &str) {
        match self.contest(name).holder() {
            Some(holder) => self.holders.insert(name.to_owned(), holder),
            None => self.holders.remove(name),
        };
    }
}
