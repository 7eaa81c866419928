//! Merges what the members hold into the store, under the names that the claims give.

mod changes;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use super::foreign::{ForeignObjects, Guests};
use super::key::Key;
use super::names::{Claim, Contender, HubName};
use super::object::Object;
use super::store::Store;
use crate::api::kinds::Kind;
use crate::api::names::is_reserved;

/// A member whose objects are out of date or missing.
#[derive(Clone, Debug)]
pub struct Gap {
    pub member: Arc<str>,
    pub member_uid: Arc<str>,
    /// Known from before this process started, and not heard from since.
    pub silent: bool,
    pub stale_since: Option<Timestamp>,
    /// The foreign resource that cannot be listed, if the member answers otherwise.
    pub resource: Option<String>,
}

/// The text of a `Warning`.
impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let member = &self.member;
        match (self.stale_since.filter(|_| !self.silent), &self.resource) {
            (None, _) => {
                write!(f, "member {member} has not been read in full since this server started; objects are missing")
            }
            (Some(since), None) => write!(f, "member {member} is unreachable; its objects are stale since {since:.0}"),
            (Some(since), Some(resource)) => {
                write!(f, "cannot list {resource} on member {member}; those objects are stale since {since:.0}")
            }
        }
    }
}

#[derive(Default)]
struct Member {
    name: Arc<str>,
    silent: bool,
    stale_since: Option<Timestamp>,
    /// The member's version of the last event or list of each kind. Unlike a position, no bookmark moves it.
    last_changes: [u64; Kind::STORED.len()],
    /// By their keys on the member.
    objects: [BTreeMap<Key, Arc<Object>>; Kind::STORED.len()],
    /// The member's version up to which each kind has been applied.
    positions: [u64; Kind::STORED.len()],
    /// For each kind, the sum of [`version_hash`] over its objects.
    digests: [u32; Kind::STORED.len()],
    guests: Guests,
}

impl Member {
    /// The project of this name, then everything in its namespace.
    fn under(&self, name: &str) -> impl Iterator<Item = &Arc<Object>> {
        let [projects, contents @ ..] = &self.objects;
        let namespace = Key::all_in(name);
        let contents = contents.iter().flat_map(move |objects| objects.range::<Key, _>(namespace.clone()));
        projects.get(name).into_iter().chain(contents.map(|(_, object)| object))
    }
}

fn version_hash(object: &Object) -> u32 {
    crc32fast::hash(&object.member_version.to_le_bytes())
}

/// Members are keyed by the UID of their `kube-system` namespace; calls about an unknown one do nothing.
#[derive(Default)]
pub struct Fleet {
    store: Store,
    hub_uid: String,
    reserved: BTreeSet<String>,
    members: BTreeMap<Arc<str>, Member>,
    hub_names: HashMap<String, HubName>,
    contenders: HashMap<String, Vec<Contender>>,
    /// The member whose objects go by each plain name.
    holders: HashMap<String, Arc<str>>,
}

impl Fleet {
    pub fn new(hub_uid: String, reserved: BTreeSet<String>) -> Self {
        Self { hub_uid, reserved, ..Self::default() }
    }

    pub fn store(&self) -> &Store {
        &self.store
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

    /// The UID of the member that a served project name or namespace, plain or qualified, points to.
    pub fn member_of(&self, project: &str) -> Option<&Arc<str>> {
        match project.split_once('.') {
            Some((_, name)) => self.members.iter().find(|(_, member)| *member.name == *name).map(|(uid, _)| uid),
            None => self.holder(project),
        }
    }

    pub fn gap(&self, member_uid: &str) -> Option<Gap> {
        let (uid, member) = self.members.get_key_value(member_uid)?;
        (member.silent || member.stale_since.is_some()).then(|| Gap {
            member: member.name.clone(),
            member_uid: uid.clone(),
            silent: member.silent,
            stale_since: member.stale_since,
            resource: None,
        })
    }

    /// Why a served object may be out of date.
    pub fn gap_of(&self, object: &Object) -> Option<Gap> {
        let uid = self.member_of(object.key.project()).filter(|_| object.kind != Kind::Member)?;
        let place = (object.kind, object.origin.clone());
        self.gap(uid).or_else(|| self.unlisted(uid, &place).filter(|_| object.presentation.stale_since.is_some()))
    }

    /// For each member, a resource that cannot be listed and has an object of `kind` whose served key is `wanted`.
    pub fn unlisted_gaps(&self, kind: Kind, wanted: impl Fn(&Key) -> bool) -> Vec<Gap> {
        let affected = self.members.iter().filter(|(_, member)| !member.guests.stale.is_empty());
        let gaps = affected.filter_map(|(uid, member)| {
            let is_stale = |place: &&(Kind, Key)| place.0 == kind && member.guests.staleness(place).is_some();
            let mut places = member.guests.known.keys().filter(is_stale);
            self.unlisted(uid, places.find(|(_, origin)| wanted(&origin.qualified(&member.name)))?)
        });
        gaps.collect()
    }

    fn unlisted(&self, member_uid: &Arc<str>, place: &(Kind, Key)) -> Option<Gap> {
        let member = self.members.get(member_uid)?;
        member.guests.staleness(place).map(|(resource, since)| Gap {
            member: member.name.clone(),
            member_uid: member_uid.clone(),
            silent: false,
            stale_since: Some(*since),
            resource: Some(resource.clone()),
        })
    }

    pub fn member_uids(&self) -> impl Iterator<Item = &str> {
        self.members.keys().map(|uid| &**uid)
    }

    pub fn has_member(&self, member_uid: &str) -> bool {
        self.members.contains_key(member_uid)
    }

    /// Whether the member may hold objects of `kind` that the view lacks and a client has seen.
    pub fn is_unheard(&self, member_uid: &str, kind: Kind) -> bool {
        self.members
            .get(member_uid)
            .is_some_and(|member| member.silent && member.positions.get(kind as usize) == Some(&0))
    }

    pub fn last_changes(&self, member_uid: &str) -> [u64; Kind::STORED.len()] {
        self.members.get(member_uid).map(|member| member.last_changes).unwrap_or_default()
    }

    /// The same on every replica that has the same versions of the member's objects of `kind`.
    pub fn digest(&self, member_uid: &str, kind: Kind) -> u32 {
        self.members.get(member_uid).map_or(0, |member| member.digests[kind as usize])
    }

    pub fn gaps(&self) -> impl Iterator<Item = Gap> {
        self.members.keys().filter_map(|uid| self.gap(uid))
    }

    /// The members whose foreign objects of `kind` the view may lack.
    pub fn foreign_gaps(&self, kind: Kind) -> impl Iterator<Item = Gap> {
        let missing = self.members.iter().filter(move |(_, member)| member.guests.unheard.contains(&kind));
        missing.map(|(uid, member)| Gap {
            member: member.name.clone(),
            member_uid: uid.clone(),
            silent: true,
            stale_since: None,
            resource: None,
        })
    }

    pub fn unheard_foreign(&self, member_uid: &str) -> &[Kind] {
        self.members.get(member_uid).map_or(&[], |member| &member.guests.unheard)
    }

    pub fn objects_of(&self, member_uid: &str, kind: Kind) -> impl Iterator<Item = &Arc<Object>> {
        self.members.get(member_uid).into_iter().flat_map(move |member| member.objects[kind as usize].values())
    }

    pub fn count(&self, member_uid: &str, kind: Kind) -> usize {
        self.members.get(member_uid).map_or(0, |member| member.objects[kind as usize].len())
    }

    /// Whether the member has any object of `kind`, its own or another tool's.
    pub fn has_kind(&self, member_uid: &str, kind: Kind) -> bool {
        let mut foreign = self.foreign_of(member_uid).into_iter().flat_map(BTreeMap::keys);
        self.count(member_uid, kind) > 0 || foreign.any(|place| place.0 == kind)
    }

    pub fn foreign_of(&self, member_uid: &str) -> Option<&ForeignObjects> {
        self.members.get(member_uid).map(|member| &member.guests.known)
    }

    /// Whether the member has a project of this name, or anything in its namespace.
    pub fn has_any(&self, member_uid: &str, name: &str) -> bool {
        self.members.get(member_uid).is_some_and(|member| member.under(name).next().is_some())
    }

    pub fn position(&self, member_uid: &str, kind: Kind) -> u64 {
        self.members.get(member_uid).map_or(0, |member| member.positions[kind as usize])
    }
}
