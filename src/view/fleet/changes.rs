//! Changes to members and their own objects.

use std::collections::HashSet;

use jiff::Timestamp;

use super::state::Fleet;
use crate::api::claim::HubName;
use crate::api::kinds::Kind;
use crate::view::entry::{Entry, Summary};
use crate::view::names::Contender;
use crate::view::{Cursor, Draft, ForeignObjects, Freshness, Key, Object, Presentation};

impl Fleet {
    /// Adds a member, or gives it a new name.
    pub fn join(&mut self, member_uid: &str, name: &str) {
        if !self.has_member(member_uid) || self.member(member_uid).name() != name {
            let summary = Summary { name: name.into(), ..self.member(member_uid).summary() };
            self.change(Entry::Member(member_uid.into(), Some(summary.into())));
            self.refresh_member(member_uid, &Kind::STORED);
        }
    }

    pub fn leave(&mut self, member_uid: &str) {
        self.set_foreign(member_uid, ForeignObjects::new(), &[], Timestamp::default());
        // Contents first, so that they are not renamed when their project goes.
        for kind in Kind::STORED.into_iter().rev() {
            self.retain(member_uid, kind, &HashSet::new());
        }
        self.change(Entry::Member(member_uid.into(), None));
    }

    pub fn update_freshness(&mut self, member_uid: &str, change: impl FnOnce(Freshness) -> Freshness) {
        let before = self.member(member_uid).freshness;
        self.change_member(member_uid, |member| member.freshness = change(before));
        if self.member(member_uid).freshness.stale_since() != before.stale_since() {
            self.refresh_member(member_uid, &[Kind::Project]);
        }
    }

    pub fn update_cursor(&mut self, member_uid: &str, kind: Kind, change: impl FnOnce(&mut Cursor)) {
        let mut cursor = self.member(member_uid).cursor(kind);
        change(&mut cursor);
        if cursor != self.member(member_uid).cursor(kind) {
            self.change(Entry::Cursor(member_uid.into(), kind, cursor));
        }
    }

    pub fn set_hub_name(&mut self, name: &str, state: Option<HubName>) {
        self.names.set_hub_name(name, state);
        self.decide_name(name);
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
            self.decide_name(name);
            self.refresh_name(name);
        }
    }

    pub(super) fn decide_name(&mut self, name: &str) {
        let holder = self.names.decide(name);
        if holder.as_ref() != self.names.holder(name) {
            self.change(Entry::Holder(name.to_owned(), holder));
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
