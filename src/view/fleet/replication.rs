//! Turns changes into batches of the log, and batches back into changes.

use std::sync::Arc;

use super::member::Member;
use super::state::Fleet;
use crate::api::kinds::Kind;
use crate::view::entry::Entry;
use crate::view::key::Key;
use crate::view::log::{Batch, Log, Position};
use crate::view::object::Object;

impl Fleet {
    /// Makes a change in the way that the standbys will.
    pub(super) fn change(&mut self, entry: Entry) {
        self.apply(&entry);
        self.store.journal.push(entry);
    }

    /// Changes a member's summary. Returns `None` for an unknown member.
    pub(super) fn change_member<T>(&mut self, member_uid: &str, change: impl FnOnce(&mut Member) -> T) -> Option<T> {
        let member = self.members.get_mut(member_uid)?;
        let (before, result) = (member.summary(), change(member));
        let after = Some(member.summary()).filter(|after| *after != before);
        self.store.journal.extend(after.map(|after| Entry::Member(member_uid.into(), Some(after.into()))));
        Some(result)
    }

    /// Ends a batch.
    pub(in crate::view) fn commit(&mut self) {
        let entries = std::mem::take(&mut self.store.journal);
        if !entries.is_empty() {
            let end = self.log.end();
            let position = Position { term: self.term.unwrap_or(end.term), index: end.index + 1 };
            self.log.append(Batch { position, entries }, self.store.version());
        }
    }

    /// Applies the holder's next batch.
    pub fn follow(&mut self, batch: Batch) {
        batch.entries.iter().for_each(|entry| self.apply(entry));
        self.log.append(batch, self.store.version());
    }

    /// The one batch that makes an empty view equal to this one.
    pub fn snapshot(&self) -> Batch {
        let mut entries = self.store.entries();
        for (uid, member) in &self.members {
            entries.push(Entry::Member(uid.clone(), Some(member.summary().into())));
            for kind in Kind::STORED {
                entries.push(Entry::Cursor(uid.clone(), kind, member.cursor(kind)));
                entries.extend(member.objects(kind).map(|object| holding(uid.clone(), object)));
            }
            entries.extend(member.foreign.known.keys().map(|place| foreign(uid.clone(), member, place)));
        }
        entries.extend(self.names.holders().map(|(name, uid)| Entry::Holder(name.clone(), Some(uid.clone()))));
        entries.push(Entry::RightsForgotten(self.rights_forgotten_at));
        entries.extend(self.rights.iter().map(|(scope, known)| Entry::Rights(*scope, *known)));
        Batch { position: self.log.end(), entries }
    }

    /// A view of the same hub that holds nothing.
    pub fn emptied(&self) -> Self {
        Self { names: self.names.emptied(), ..Self::default() }
    }

    /// Fills an empty view.
    pub fn restored(mut self, snapshot: Batch) -> Self {
        snapshot.entries.iter().for_each(|entry| self.apply(entry));
        Self { log: Log::starting_at(snapshot.position), ..self }
    }

    fn apply(&mut self, entry: &Entry) {
        match entry {
            Entry::Member(uid, Some(summary)) => {
                self.members.entry(uid.clone()).or_default().set_summary(*summary.clone())
            }
            Entry::Member(uid, None) => drop(self.members.remove(uid)),
            Entry::Cursor(uid, ..)
            | Entry::Own(uid, ..)
            | Entry::Hidden(uid, ..)
            | Entry::Gone(uid, ..)
            | Entry::Foreign(uid, ..) => self.apply_to_member(uid, entry),
            Entry::Holder(name, holder) => self.names.set_holder(name, holder.clone()),
            Entry::Rights(scope, known) => drop(self.rights.insert(*scope, *known)),
            Entry::RightsForgotten(version) => (self.rights, self.rights_forgotten_at) = (Default::default(), *version),
            _ => self.store.apply(entry),
        }
    }

    fn apply_to_member(&mut self, member_uid: &str, entry: &Entry) {
        let Some(member) = self.members.get_mut(member_uid) else { return };
        match entry {
            Entry::Cursor(_, kind, cursor) => *member.cursor_mut(*kind) = *cursor,
            Entry::Own(_, kind, key) => self.store.get(*kind, key).into_iter().for_each(|it| member.insert(it.clone())),
            Entry::Hidden(_, object) => member.insert(object.clone()),
            Entry::Gone(_, kind, origin) => member.remove(*kind, origin),
            Entry::Foreign(_, kind, origin, state) => member.foreign.set((*kind, origin.clone()), *state.clone()),
            _ => {}
        }
    }
}

/// The entry that gives the member this object.
pub(super) fn holding(member_uid: Arc<str>, object: &Arc<Object>) -> Entry {
    match object.presentation.hidden {
        true => Entry::Hidden(member_uid, object.clone()),
        false => Entry::Own(member_uid, object.kind, object.key.clone()),
    }
}

/// The entry for what the member has of another tool at `place`.
pub(super) fn foreign(member_uid: Arc<str>, member: &Member, place: &(Kind, Key)) -> Entry {
    let state = (member.foreign.known.get(place).cloned(), member.foreign.shown.get(place).cloned());
    Entry::Foreign(member_uid, place.0, place.1.clone(), state.into())
}
