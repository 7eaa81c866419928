//! Every change to the fleet, and the events that it becomes.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::{Fleet, Member, version_hash};
use crate::api::kinds::Kind;
use crate::api::names::CLAIM_OUTCOME;
use crate::view::names::{Contender, Contest};
use crate::view::{Draft, ForeignObjects, HubName, Key, Object, Outcome, Presentation};

impl Fleet {
    /// Adds a member, or gives it a new name.
    pub fn join(&mut self, member_uid: &str, name: &str) {
        let member = self.members.entry(member_uid.into()).or_default();
        if *member.name != *name {
            member.name = name.into();
            self.present_member_again(member_uid, &Kind::STORED);
        }
    }

    pub fn leave(&mut self, member_uid: &str) {
        self.set_foreign(member_uid, ForeignObjects::new(), &[], Timestamp::default());
        // Contents first, so that they are not renamed when their project goes.
        for kind in Kind::STORED.into_iter().rev() {
            self.retain(member_uid, kind, &HashSet::new());
        }
        self.members.remove(member_uid);
    }

    pub fn set_silent(&mut self, member_uid: &str, silent: bool) {
        if let Some(member) = self.members.get_mut(member_uid) {
            member.silent = silent;
        }
    }

    pub fn set_stale(&mut self, member_uid: &str, since: Option<Timestamp>) {
        if let Some(member) = self.members.get_mut(member_uid)
            && std::mem::replace(&mut member.stale_since, since) != since
        {
            self.present_member_again(member_uid, &[Kind::Project]);
        }
    }

    pub fn set_position(&mut self, member_uid: &str, kind: Kind, position: u64) {
        if let Some(member) = self.members.get_mut(member_uid) {
            member.positions[kind as usize] = position;
        }
    }

    pub fn set_last_change(&mut self, member_uid: &str, kind: Kind, version: u64) {
        if let Some(member) = self.members.get_mut(member_uid) {
            member.last_changes[kind as usize] = version;
        }
    }

    pub fn raise_last_change(&mut self, member_uid: &str, kind: Kind, version: u64) {
        self.set_last_change(member_uid, kind, version.max(self.last_changes(member_uid)[kind as usize]));
    }

    /// Forgets what is known of `kind`, as after a cold start. Only for a replica that serves no watch.
    pub fn set_unheard(&mut self, member_uid: &str, kind: Kind) {
        self.retain(member_uid, kind, &HashSet::new());
        self.set_last_change(member_uid, kind, 0);
        self.set_silent(member_uid, true);
        self.set_position(member_uid, kind, 0);
    }

    pub fn set_hub_name(&mut self, name: &str, state: Option<HubName>) {
        match state {
            Some(state) => self.hub_names.insert(name.to_owned(), state),
            None => self.hub_names.remove(name),
        };
        self.settle(name);
    }

    pub fn upsert(&mut self, member_uid: &str, draft: Draft) {
        let Some((member_uid, member)) = self.members.get_key_value(member_uid) else { return };
        let member_uid = member_uid.clone();
        match member.objects[draft.kind as usize].get(&draft.origin) {
            Some(known) if *known.uid != draft.uid => self.withdraw(&member_uid, draft.kind, &draft.origin),
            Some(known) if (known.member_version, known.checksum) == (draft.member_version, draft.checksum) => return,
            _ => {}
        }
        if draft.kind == Kind::Project {
            let outcome = draft.annotations.get(CLAIM_OUTCOME).and_then(|text| Outcome::parse(text));
            let contender = Contender { member_uid: member_uid.clone(), project_uid: draft.uid.clone(), outcome };
            self.set_contender(&member_uid, draft.origin.name(), Some(contender));
        }
        self.present(&member_uid, draft);
    }

    pub fn remove(&mut self, member_uid: &str, kind: Kind, origin: &Key) {
        self.withdraw(member_uid, kind, origin);
        if kind == Kind::Project {
            self.set_contender(member_uid, origin.name(), None);
        }
    }

    /// Ends a list: whatever it did not name is gone.
    pub fn retain(&mut self, member_uid: &str, kind: Kind, listed: &HashSet<Key>) {
        let origins = self.objects_of(member_uid, kind).map(|object| &object.origin);
        for origin in origins.filter(|origin| !listed.contains(*origin)).cloned().collect::<Vec<_>>() {
            self.remove(member_uid, kind, &origin);
        }
    }

    /// Replaces a member's foreign objects, except those of the resources that are `unread`, which are marked stale.
    pub fn set_foreign(&mut self, member_uid: &str, mut objects: ForeignObjects, unread: &[String], now: Timestamp) {
        let Some(member) = self.members.get_mut(member_uid) else { return };
        member.guests.unread = Some(unread.to_vec());
        let was_stale = std::mem::take(&mut member.guests.stale);
        let since = |resource: &String| (resource.clone(), was_stale.get(resource).copied().unwrap_or(now));
        member.guests.stale = unread.iter().map(since).collect();
        let known = &mut member.guests.known;
        let kept = known.iter().filter(|(_, foreign)| unread.contains(&foreign.resource));
        objects.extend(kept.map(|(place, foreign)| (place.clone(), foreign.clone())));
        let changed = known.keys().chain(objects.keys()).filter(|place| known.get(place) != objects.get(place));
        let remarked =
            objects.iter().filter(|(_, it)| was_stale.contains_key(&it.resource) != unread.contains(&it.resource));
        let changed: BTreeSet<_> = changed.chain(remarked.map(|(place, _)| place)).cloned().collect();
        *known = objects;
        changed.iter().for_each(|place| self.present_foreign(member_uid, place));
    }

    /// Vouches for the absence of no foreign object until it has been looked for.
    pub fn miss_foreign(&mut self, member_uid: &str) {
        if let Some(member) = self.members.get_mut(member_uid) {
            member.guests.unheard = vec![Kind::Project, Kind::ControlPlane];
        }
    }

    /// The member's foreign objects have been listed, but for those of the `awaited` kinds.
    pub fn hear_foreign(&mut self, member_uid: &str, awaited: &[Kind]) {
        if let Some(member) = self.members.get_mut(member_uid) {
            member.guests.unheard.retain(|kind| awaited.contains(kind));
        }
    }

    /// Fills in the resources that could not be listed from another replica, which itself lacks the `unheard` kinds.
    pub fn take_over_foreign(&mut self, member_uid: &str, mut objects: ForeignObjects, unheard: &[Kind]) {
        let Some(Member { guests, .. }) = self.members.get_mut(member_uid) else { return };
        let is_unread = |resource| guests.unread.as_ref().is_none_or(|unread| unread.contains(&resource));
        objects.retain(|place, foreign| !guests.known.contains_key(place) && is_unread(foreign.resource.clone()));
        guests.known.extend(objects.clone());
        objects.keys().for_each(|place| self.present_foreign(member_uid, place));
        self.hear_foreign(member_uid, unheard);
    }

    /// Fills in a silent member from what another replica knows. What the member itself has said since counts for more.
    pub fn take_over(&mut self, member_uid: &str, drafts: Vec<Draft>) {
        for draft in drafts {
            let unheard = |member: &Member| {
                let kind = draft.kind as usize;
                member.silent
                    && member.positions.get(kind) == Some(&0)
                    && !member.objects[kind].contains_key(&draft.origin)
            };
            if self.members.get(member_uid).is_some_and(unheard) {
                self.upsert(member_uid, draft);
            }
        }
        self.set_silent(member_uid, false);
    }

    /// Shows or hides the Member object of this name.
    pub fn describe_member(&mut self, name: &str, draft: Option<Draft>) {
        let key = Key::new("", name);
        let shown = self.store.get(Kind::Member, &key).cloned();
        if shown.as_ref().map(|shown| &*shown.uid) != draft.as_ref().map(|draft| draft.uid.as_str()) {
            self.store.remove(Kind::Member, &key);
        }
        if let Some(draft) = draft.filter(|draft| shown.is_none_or(|shown| shown.checksum != draft.checksum)) {
            self.store.put(|version| Object::new(draft, Presentation::plain(name.into()), version));
        }
    }

    /// Takes a version that no event has, to place something else on the timeline.
    pub fn tick(&mut self) -> u64 {
        self.store.tick()
    }

    pub fn compact(&mut self, version: u64) {
        self.store.compact(version);
    }

    /// Starts a term: all versions are above `floor`, and all earlier ones have expired.
    pub fn begin_term(&mut self, floor: u64) {
        self.store.restart_above(floor);
        for object in self.members.values_mut().flat_map(|member| &mut member.objects).flat_map(BTreeMap::values_mut) {
            if let Some(renumbered) = self.store.get(object.kind, &object.key) {
                *object = renumbered.clone();
            }
        }
    }

    fn set_contender(&mut self, member_uid: &str, name: &str, contender: Option<Contender>) {
        if contender.as_ref().is_some_and(|contender| self.contenders(name).contains(contender)) {
            return;
        }
        let mut contenders = self.contenders.remove(name).unwrap_or_default();
        contenders.retain(|other| *other.member_uid != *member_uid);
        contenders.extend(contender);
        if !contenders.is_empty() {
            self.contenders.insert(name.to_owned(), contenders);
        }
        self.settle(name);
    }

    fn contest<'a>(&'a self, name: &'a str) -> Contest<'a> {
        Contest {
            name,
            reserved: self.is_reserved(name),
            hub_uid: &self.hub_uid,
            on_hub: self.hub_name(name),
            contenders: self.contenders(name).iter().collect(),
            incumbent: self.holder(name).map(|uid| &**uid),
        }
    }

    /// Decides a name anew, and renames what that affects.
    fn settle(&mut self, name: &str) {
        match self.contest(name).holder() {
            Some(holder) => self.holders.insert(name.to_owned(), holder),
            None => self.holders.remove(name),
        };
        let affected =
            self.members.iter().flat_map(|(uid, member)| member.under(name).map(move |object| (uid, object)));
        self.present_again(affected.map(|(uid, object)| (uid.clone(), object.clone())).collect());
    }

    fn present_member_again(&mut self, member_uid: &str, kinds: &[Kind]) {
        let uid: Arc<str> = member_uid.into();
        let objects = kinds.iter().flat_map(|kind| self.objects_of(member_uid, *kind));
        self.present_again(objects.map(|object| (uid.clone(), object.clone())).collect());
        let foreign = self.foreign_of(member_uid).into_iter().flat_map(BTreeMap::keys);
        let foreign: Vec<_> = foreign.filter(|(kind, _)| kinds.contains(kind)).cloned().collect();
        foreign.iter().for_each(|place| self.present_foreign(member_uid, place));
    }

    fn present_again(&mut self, mut objects: Vec<(Arc<str>, Arc<Object>)>) {
        // Every old key is given up first, because another member's object may be about to take it.
        objects.retain(|(member_uid, object)| {
            let wanted = self.presentation(member_uid, object.kind, &object.origin);
            if wanted.key(&object.origin) != object.key {
                self.withdraw(member_uid, object.kind, &object.origin);
            }
            wanted != object.presentation
        });
        for (member_uid, object) in objects {
            // What the view encoded itself always parses.
            if let Ok(draft) = object.draft() {
                self.present(&member_uid, draft);
            }
        }
    }

    fn presentation(&self, member_uid: &str, kind: Kind, origin: &Key) -> Presentation {
        let member = self.members.get(member_uid);
        let holds = self.holder(origin.project()).is_some_and(|holder| **holder == *member_uid);
        Presentation {
            member: member.map(|member| member.name.clone()).unwrap_or_default(),
            read_only: (!holds).then(|| self.contest(origin.project()).refusal(member_uid).into()),
            stale_since: member.and_then(|member| member.stale_since).filter(|_| kind == Kind::Project),
        }
    }

    fn present(&mut self, member_uid: &str, draft: Draft) {
        let presentation = self.presentation(member_uid, draft.kind, &draft.origin);
        if let Some(member) = self.members.get_mut(member_uid) {
            if presentation.read_only.is_some() {
                member.guests.hide(&mut self.store, &(draft.kind, draft.origin.clone()));
            }
            let object = self.store.put(|version| Object::new(draft, presentation, version));
            let (kind, added) = (object.kind as usize, version_hash(&object));
            let replaced = member.objects[kind].insert(object.origin.clone(), object);
            let removed = replaced.map_or(0, |object| version_hash(&object));
            member.digests[kind] = member.digests[kind].wrapping_add(added).wrapping_sub(removed);
        }
    }

    /// One of Airfield's own objects that has the same qualified name goes first.
    fn present_foreign(&mut self, member_uid: &str, place: &(Kind, Key)) {
        if let Some(member) = self.members.get_mut(member_uid)
            && member.objects[place.0 as usize].get(&place.1).is_none_or(|own| own.presentation.read_only.is_none())
        {
            member.guests.show(&mut self.store, place, &member.name, member.stale_since);
        }
    }

    fn withdraw(&mut self, member_uid: &str, kind: Kind, origin: &Key) {
        if let Some(member) = self.members.get_mut(member_uid)
            && let Some(object) = member.objects[kind as usize].remove(origin)
        {
            member.digests[kind as usize] = member.digests[kind as usize].wrapping_sub(version_hash(&object));
            self.store.remove(kind, &object.key);
            self.present_foreign(member_uid, &(kind, origin.clone()));
        }
    }
}
