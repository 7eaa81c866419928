//! Which members have ever answered, kept on the hub so that a cold start knows whom it is missing.
//!
//! Losing it loses nothing: it is written again as members answer.

use std::collections::BTreeMap;

use crate::view::View;

/// Cluster UIDs by member name.
#[derive(Default, PartialEq)]
pub struct Roster(pub BTreeMap<String, String>);

impl Roster {
    /// For a hub without a roster. A removed member's claims stay, so they say less than a roster does.
    pub fn of_claims(view: &View) -> Self {
        let mut members = BTreeMap::new();
        for (_, claim) in view.read().names().claims() {
            if !members.contains_key(&claim.member) && !members.values().any(|uid| *uid == claim.member_uid) {
                members.insert(claim.member.clone(), claim.member_uid.clone());
            }
        }
        Self(members)
    }

    /// Each member's name and UID.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter()
    }

    pub(super) fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }
}
