//! Where the view is out of date or incomplete.

use std::sync::Arc;

use super::member::Member;
use super::state::Fleet;
use crate::api::kinds::Kind;
use crate::view::freshness::{Freshness, Gap};
use crate::view::key::Key;
use crate::view::object::Object;

impl Fleet {
    pub fn gap(&self, member_uid: &str) -> Option<Gap> {
        let (uid, member) = self.members.get_key_value(member_uid)?;
        (member.freshness != Freshness::Current).then(|| gap(uid, member, member.freshness))
    }

    pub fn gaps(&self) -> impl Iterator<Item = Gap> {
        self.members.keys().filter_map(|uid| self.gap(uid))
    }

    /// Why a served object may be out of date.
    pub fn gap_of(&self, object: &Object) -> Option<Gap> {
        let uid = self.member_of(object.key.project()).filter(|_| object.kind != Kind::Member)?;
        let place = (object.kind, object.origin.clone());
        self.gap(uid).or_else(|| self.unlisted(uid, &place).filter(|_| object.presentation.stale_since.is_some()))
    }

    /// For each member, a resource that cannot be listed and has an object of `kind` whose served key is `wanted`.
    pub fn unlisted_gaps(&self, kind: Kind, wanted: impl Fn(&Key) -> bool) -> Vec<Gap> {
        let affected = self.members.iter().filter(|(_, member)| !member.foreign.unlisted.is_empty());
        let gaps = affected.filter_map(|(uid, member)| {
            let is_stale = |place: &&(Kind, Key)| place.0 == kind && member.foreign.staleness(place).is_some();
            let mut places = member.foreign.known.keys().filter(is_stale);
            self.unlisted(uid, places.find(|(_, origin)| wanted(&origin.qualified(&member.name)))?)
        });
        gaps.collect()
    }

    /// The members whose foreign objects of `kind` the view may lack.
    pub fn foreign_gaps(&self, kind: Kind) -> impl Iterator<Item = Gap> {
        let missing = self.members.iter().filter(move |(_, member)| member.foreign.unsynced.contains(&kind));
        missing.map(|(uid, member)| gap(uid, member, Freshness::Current.unsynced()))
    }

    fn unlisted(&self, member_uid: &Arc<str>, place: &(Kind, Key)) -> Option<Gap> {
        let member = self.member(member_uid);
        let (resource, since) = member.foreign.staleness(place)?;
        Some(Gap { resource: Some(resource.clone()), ..gap(member_uid, member, Freshness::Stale { since: *since }) })
    }
}

fn gap(uid: &Arc<str>, member: &Member, freshness: Freshness) -> Gap {
    Gap { member: member.name.clone(), member_uid: uid.clone(), freshness, resource: None }
}
