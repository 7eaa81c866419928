//! Which members have ever answered, kept on the hub so that a cold start knows whom it is missing.
//!
//! Losing it loses nothing: it is written again as members answer.

use std::collections::BTreeMap;

use crate::view::{Fleet, Freshness};

/// Cluster UIDs by member name.
#[derive(Default, PartialEq)]
pub struct Roster(pub BTreeMap<String, String>);

impl Roster {
    /// For a hub without a roster. A removed member's claims stay, so they say less than a roster does.
    pub fn of_claims(fleet: &Fleet) -> Self {
        let mut members = BTreeMap::new();
        for (_, claim) in fleet.names().claims() {
            if !members.contains_key(&claim.member) && !members.values().any(|uid| *uid == claim.member_uid) {
                members.insert(claim.member.clone(), claim.member_uid.clone());
            }
        }
        Self(members)
    }

    pub(super) fn of_view(fleet: &Fleet) -> Self {
        Self(fleet.member_uids().map(|uid| (fleet.member(uid).name().to_owned(), uid.to_owned())).collect())
    }

    /// Until it has been read, each of these members is unsynced, not absent.
    pub fn expect_in(&self, fleet: &mut Fleet) {
        for (name, uid) in &self.0 {
            fleet.join(uid, name);
            fleet.update_freshness(uid, Freshness::unsynced);
            fleet.mark_foreign_unsynced(uid);
        }
    }

    pub(super) fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }
}
