//! Which member each project name belongs to.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::api::claim::{Claim, HubName};
use crate::api::names::is_reserved;
use crate::api::project_move::Stage;
use crate::view::names::{Contender, Contest};

#[derive(Default)]
pub struct Names {
    hub_uid: String,
    reserved: BTreeSet<String>,
    hub_names: HashMap<String, HubName>,
    contenders: HashMap<String, Vec<Contender>>,
    /// The member whose objects go by each plain name.
    holders: HashMap<String, Arc<str>>,
    /// The names with a move that is not over, or a replaced copy.
    in_transit: BTreeSet<String>,
}

impl Names {
    pub(super) fn new(hub_uid: String, reserved: BTreeSet<String>) -> Self {
        Self { hub_uid, reserved, ..Self::default() }
    }

    pub(super) fn emptied(&self) -> Self {
        Self::new(self.hub_uid.clone(), self.reserved.clone())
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

    pub fn contender(&self, name: &str, member_uid: &str) -> Option<&Contender> {
        self.contenders(name).iter().find(|contender| *contender.member_uid == *member_uid)
    }

    pub fn in_transit(&self) -> impl Iterator<Item = &String> {
        self.in_transit.iter()
    }

    /// Whether what this member has of the name is the copy of a move that is not shown.
    pub fn is_hidden(&self, name: &str, member_uid: &str) -> bool {
        self.in_transit.contains(name)
            && self.holder(name).is_some_and(|holder| **holder != *member_uid)
            && (self.claim(name).is_some_and(|claim| claim.other_member_uid.as_deref() == Some(member_uid))
                || self.contender(name, member_uid).is_some_and(|copy| copy.moving.is_some()))
    }

    /// Whether the copy that is shown is the source of a move. A change to it would not reach the destination.
    pub fn is_frozen(&self, name: &str) -> bool {
        let shown = self.holder(name).and_then(|holder| self.contender(name, holder));
        matches!(shown.and_then(Contender::stage), Some(Stage::Leaving | Stage::Left | Stage::Clearing))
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
    }

    /// Keeps only the holders. Returns the names that must be decided again.
    pub(super) fn replace(
        &mut self,
        hub_names: HashMap<String, HubName>,
        contenders: Vec<(String, Contender)>,
    ) -> BTreeSet<String> {
        *self = Self { hub_names, holders: std::mem::take(&mut self.holders), ..self.emptied() };
        contenders.into_iter().for_each(|(name, contender)| self.contenders.entry(name).or_default().push(contender));
        self.hub_names.keys().chain(self.contenders.keys()).chain(self.holders.keys()).cloned().collect()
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
        true
    }

    /// Returns the member that should hold the name.
    pub(super) fn decide(&mut self, name: &str) -> Option<Arc<str>> {
        if self.claim(name).is_some_and(|claim| claim.other_member_uid.is_some())
            || self.contenders(name).iter().any(|copy| copy.moving.is_some() || copy.replaced_by.is_some())
        {
            self.in_transit.insert(name.to_owned());
        } else {
            self.in_transit.remove(name);
        }
        self.contest(name).holder()
    }

    pub(super) fn holders(&self) -> impl Iterator<Item = (&String, &Arc<str>)> {
        self.holders.iter()
    }

    pub(super) fn set_holder(&mut self, name: &str, holder: Option<Arc<str>>) {
        match holder {
            Some(holder) => self.holders.insert(name.to_owned(), holder),
            None => self.holders.remove(name),
        };
    }
}
