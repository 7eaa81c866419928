//! Changes to other tools' objects.

use jiff::Timestamp;

use super::state::Fleet;
use crate::api::kinds::Kind;
use crate::view::foreign::ForeignObjects;

impl Fleet {
    /// Replaces a member's foreign objects, except those of the resources that are `unread`, which are marked stale.
    pub fn set_foreign(&mut self, member_uid: &str, objects: ForeignObjects, unread: &[String], now: Timestamp) {
        let Some(member) = self.members.get_mut(member_uid) else { return };
        member.foreign.replace(objects, unread, now).iter().for_each(|place| self.present_foreign(member_uid, place));
    }

    /// Until the member's foreign objects have been listed, none of them counts as absent.
    pub fn mark_foreign_unsynced(&mut self, member_uid: &str) {
        if let Some(member) = self.members.get_mut(member_uid) {
            member.foreign.unsynced = vec![Kind::Project, Kind::ControlPlane];
        }
    }

    /// The member's foreign objects have been listed, but for those of the `awaited` kinds.
    pub fn mark_foreign_synced(&mut self, member_uid: &str, awaited: &[Kind]) {
        if let Some(member) = self.members.get_mut(member_uid) {
            member.foreign.unsynced.retain(|kind| awaited.contains(kind));
        }
    }

    /// Fills in the resources that could not be listed from another replica, which itself lacks the `unsynced` kinds.
    pub fn take_over_foreign(&mut self, member_uid: &str, objects: ForeignObjects, unsynced: &[Kind]) {
        let Some(member) = self.members.get_mut(member_uid) else { return };
        member.foreign.fill_in(objects).iter().for_each(|place| self.present_foreign(member_uid, place));
        self.mark_foreign_synced(member_uid, unsynced);
    }
}
