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
    pub fn miss_foreign(&mut self, member_uid: &str) {
        if let Some(member) = self.members.get_mut(member_uid) {
            member.foreign.unheard = vec![Kind::Project, Kind::ControlPlane];
        }
    }

    /// The member's foreign objects have been listed, but for those of the `awaited` kinds.
    pub fn hear_foreign(&mut self, member_uid: &str, awaited: &[Kind]) {
        if let Some(member) = self.members.get_mut(member_uid) {
            member.foreign.unheard.retain(|kind| awaited.contains(kind));
        }
    }

    /// Fills in the resources that could not be listed from another replica, which itself lacks the `unheard` kinds.
    pub fn take_over_foreign(&mut self, member_uid: &str, objects: ForeignObjects, unheard: &[Kind]) {
        let Some(member) = self.members.get_mut(member_uid) else { return };
        member.foreign.fill_in(objects).iter().for_each(|place| self.present_foreign(member_uid, place));
        self.hear_foreign(member_uid, unheard);
    }
}
