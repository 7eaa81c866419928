//! Changes to other tools' objects.

use jiff::Timestamp;

use super::state::Fleet;
use crate::api::kinds::Kind;
use crate::view::foreign::ForeignObjects;

impl Fleet {
    /// Replaces a member's foreign objects, except those of the resources that are `unread`, which are marked stale.
    pub fn set_foreign(&mut self, member_uid: &str, objects: ForeignObjects, unread: &[String], now: Timestamp) {
        let changed = self.change_member(member_uid, |member| member.foreign.replace(objects, unread, now));
        changed.iter().flatten().for_each(|place| self.present_foreign(member_uid, place));
    }

    /// Until the member's foreign objects have been listed, none of them counts as absent.
    pub fn mark_foreign_unsynced(&mut self, member_uid: &str) {
        self.change_member(member_uid, |member| member.foreign.unsynced = vec![Kind::Project, Kind::ControlPlane]);
    }

    /// The member's foreign objects have been listed, but for those of the `awaited` kinds.
    pub fn mark_foreign_synced(&mut self, member_uid: &str, awaited: &[Kind]) {
        self.change_member(member_uid, |member| member.foreign.unsynced.retain(|kind| awaited.contains(kind)));
    }
}
