//! Changes to members and their own objects.

use std::collections::HashSet;

use jiff::Timestamp;

use super::freshness::Freshness;
use super::member::Cursor;
use super::state::Fleet;
use crate::api::claim::HubName;
use crate::api::kinds::Kind;
use crate::view::names::Contender;
use crate::view::{Draft, ForeignObjects, Key, Object, Presentation};

impl Fleet {
    /// Adds a member, or gives it a new name.
    pub fn join(&mut self, member_uid: &str, name: &str) {
        let member = self.members.entry(member_uid.into()).or_default();
        if *member.name != *name {
            member.name = name.into();
            self.refresh_member(member_uid, &Kind::STORED);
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

    pub fn update_freshness(&mut self, member_uid: &str, change: impl FnOnce(Freshness) -> Freshness) {
        let Some(member) = self.members.get_mut(member_uid) else { return };
        let before = member.freshness;
        member.freshness = change(before);
        if member.freshness.stale_since() != before.stale_since() {
            self.refresh_member(member_uid, &[Kind::Project]);
        }
    }

    pub fn update_cursor(&mut self, member_uid: &str, kind: Kind, change: impl FnOnce(&mut Cursor)) {
        if let Some(member) = self.members.get_mut(member_uid) {
            change(member.cursor_mut(kind));
        }
    }

    /// Forgets what is known of `kind`, as after a cold start. Only for a replica that serves no watch.
    pub fn mark_unsynced(&mut self, member_uid: &str, kind: Kind) {
        self.retain(member_uid, kind, &HashSet::new());
        self.update_cursor(member_uid, kind, |cursor| *cursor = Cursor::default());
        self.update_freshness(member_uid, Freshness::unsynced);
    }

    pub fn set_hub_name(&mut self, name: &str, state: Option<HubName>) {
        self.names.set_hub_name(name, state);
        self.refresh_name(name);
    }

    pub fn upsert(&mut self, member_uid: &str, draft: Draft) {
        let Some((member_uid, member)) = self.members.get_key_value(member_uid) else { return };
        let member_uid = member_uid.clone();
        match member.get(draft.kind, &draft.origin) {
            Some(known) if *known.uid != draft.uid => self.hide(&member_uid, draft.kind, &draft.origin),
            Some(known) if (known.member_version, known.checksum) == (draft.member_version, draft.checksum) => return,
            _ => {}
        }
        if draft.kind == Kind::Project {
            let contender = Contender::of(member_uid.clone(), &draft);
            self.set_contender(&member_uid, draft.origin.name(), Some(contender));
        }
        self.present(&member_uid, draft);
    }

    /// Takes another reading of an object, if the view still holds that version of it.
    pub fn correct(&mut self, member_uid: &str, draft: Draft) {
        let known = self.member(member_uid).get(draft.kind, &draft.origin);
        if known.is_some_and(|known| known.member_version == draft.member_version) {
            self.upsert(member_uid, draft);
        }
    }

    pub fn remove(&mut self, member_uid: &str, kind: Kind, origin: &Key) {
        self.hide(member_uid, kind, origin);
        if kind == Kind::Project {
            self.set_contender(member_uid, origin.name(), None);
        }
    }

    /// Ends a list: whatever it did not name is gone.
    pub fn retain(&mut self, member_uid: &str, kind: Kind, listed: &HashSet<Key>) {
        let origins = self.member(member_uid).objects(kind).map(|object| &object.origin);
        for origin in origins.filter(|origin| !listed.contains(*origin)).cloned().collect::<Vec<_>>() {
            self.remove(member_uid, kind, &origin);
        }
    }

    /// Fills in an unsynced member from what another replica knows. What the member itself has said since takes precedence.
    pub fn take_over(&mut self, member_uid: &str, drafts: Vec<Draft>) {
        for draft in drafts {
            let member = self.member(member_uid);
            if member.is_unsynced(draft.kind) && member.get(draft.kind, &draft.origin).is_none() {
                self.upsert(member_uid, draft);
            }
        }
        self.update_freshness(member_uid, Freshness::synced);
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

    fn set_contender(&mut self, member_uid: &str, name: &str, contender: Option<Contender>) {
        if self.names.set_contender(member_uid, name, contender) {
            self.refresh_name(name);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_repeated_event_corrects_its_own_version_and_brings_back_no_other() {
        let draft = |version: &str, spec: &str| {
            let metadata = json!({"name": "shop", "uid": "u", "resourceVersion": version});
            Draft::parse(Kind::Project, &json!({"metadata": metadata, "spec": {spec: 1}}).to_string()).unwrap()
        };
        let key = Key::new("", "shop");
        let shown = |fleet: &Fleet| fleet.store().get(Kind::Project, &key).map(|object| object.checksum);
        let mut fleet = Fleet::default();
        fleet.join("uid", "m");
        fleet.upsert("uid", draft("2", "pruned"));
        for repeated in [draft("2", "whole"), draft("1", "older")] {
            fleet.correct("uid", repeated);
            assert_eq!(shown(&fleet), Some(draft("2", "whole").checksum));
        }
        fleet.remove("uid", Kind::Project, &key);
        fleet.correct("uid", draft("2", "whole"));
        assert_eq!(shown(&fleet), None);
    }
}
