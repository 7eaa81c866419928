//! Puts a member's objects in the store under their served names, which makes the events.

use std::collections::HashSet;
use std::sync::Arc;

use super::replication;
use super::state::Fleet;
use crate::api::kinds::Kind;
use crate::view::entry::Entry;
use crate::view::{Draft, Key, Object, Presentation};

impl Fleet {
    /// Renames what a change of the name's holder affects.
    pub(super) fn refresh_name(&mut self, name: &str) {
        let affected =
            self.members.iter().flat_map(|(uid, member)| member.under(name).map(move |object| (uid, object)));
        self.refresh(affected.map(|(uid, object)| (uid.clone(), object.clone())).collect());
    }

    pub(super) fn refresh_member(&mut self, member_uid: &str, kinds: &[Kind]) {
        let uid: Arc<str> = member_uid.into();
        let objects = kinds.iter().flat_map(|kind| self.member(member_uid).objects(*kind));
        self.refresh(objects.map(|object| (uid.clone(), object.clone())).collect());
        let foreign = self.member(member_uid).foreign().keys();
        let foreign: Vec<_> = foreign.filter(|(kind, _)| kinds.contains(kind)).cloned().collect();
        foreign.iter().for_each(|place| self.present_foreign(member_uid, place));
    }

    pub(super) fn refresh(&mut self, objects: Vec<(Arc<str>, Arc<Object>)>) {
        let changed = objects.into_iter().filter_map(|(member_uid, object)| {
            let wanted = self.presentation(&member_uid, object.kind, &object.origin);
            (wanted != object.presentation)
                .then(|| (member_uid, (!wanted.hidden).then(|| wanted.key(&object.origin)), object))
        });
        let changed: Vec<_> = changed.collect();
        let taken: HashSet<_> =
            changed.iter().filter_map(|(_, key, object)| Some((object.kind, key.as_ref()?, &*object.uid))).collect();
        // Every old key is given up first, because another member's object may be about to take it.
        for (member_uid, _, object) in changed.iter().filter(|(_, key, object)| key.as_ref() != Some(&object.key)) {
            if !taken.contains(&(object.kind, &object.key, &*object.uid)) {
                self.hide(member_uid, object.kind, &object.origin);
            } else {
                // It has moved. Its counterpart replaces it in the store, which is a modification.
                self.change(Entry::Gone(member_uid.clone(), object.kind, object.origin.clone()));
            }
        }
        for (member_uid, _, object) in changed {
            // What the view encoded itself always parses.
            if let Ok(draft) = object.draft() {
                self.present(&member_uid, draft);
            }
        }
    }

    pub(super) fn presentation(&self, member_uid: &str, kind: Kind, origin: &Key) -> Presentation {
        let member = self.members.get(member_uid);
        let holds = self.names.holder(origin.project()).is_some_and(|holder| **holder == *member_uid);
        Presentation {
            member: member.map(|member| member.name.clone()).unwrap_or_default(),
            read_only: (!holds).then(|| self.names.contest(origin.project()).refusal(member_uid).into()),
            stale_since: member.and_then(|member| member.freshness.stale_since()).filter(|_| kind == Kind::Project),
            suspended: kind == Kind::Project && holds && self.names.claim(origin.name()).is_some_and(|it| it.suspended),
            hidden: !holds && self.names.is_hidden(origin.project(), member_uid),
        }
    }

    pub(super) fn present(&mut self, member_uid: &Arc<str>, draft: Draft) {
        let (presentation, place) =
            (self.presentation(member_uid, draft.kind, &draft.origin), (draft.kind, draft.origin.clone()));
        let Some(member) = self.members.get_mut(member_uid) else { return };
        let object = if presentation.hidden {
            Arc::new(Object::new(draft, presentation, 0))
        } else {
            if presentation.read_only.is_some() && member.foreign.shown.contains_key(&place) {
                member.foreign.hide(&mut self.store, &place);
                self.store.journal.push(replication::foreign(member_uid.clone(), member, &place));
            }
            self.store.put(|version| Object::new(draft, presentation, version))
        };
        self.change(replication::holding(member_uid.clone(), &object));
    }

    /// One of Airfield's own objects that has the same qualified name goes first.
    pub(super) fn present_foreign(&mut self, member_uid: &str, place: &(Kind, Key)) {
        let Some(member) = self.members.get_mut(member_uid) else { return };
        let own = member.get(place.0, &place.1);
        if own.is_none_or(|own| own.presentation.read_only.is_none() || own.presentation.hidden) {
            member.foreign.show(&mut self.store, place, &member.name, member.freshness.stale_since());
        }
        self.store.journal.push(replication::foreign(member_uid.into(), member, place));
    }

    pub(super) fn hide(&mut self, member_uid: &str, kind: Kind, origin: &Key) {
        let Some(object) = self.member(member_uid).get(kind, origin).cloned() else { return };
        self.change(Entry::Gone(member_uid.into(), kind, origin.clone()));
        if !object.presentation.hidden {
            self.store.remove(kind, &object.key);
            self.present_foreign(member_uid, &(kind, origin.clone()));
        }
    }
}
