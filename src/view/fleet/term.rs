//! The start and the end of this replica's term as the holder.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::state::Fleet;
use crate::api::claim::HubName;
use crate::api::kinds::Kind;
use crate::view::names::Contender;

/// What a new holder has of the one before.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Succession {
    /// Its whole log, which ended a moment ago.
    Handover,
    /// Every write that it acknowledged, but perhaps not its last events.
    Failover,
    /// Nothing that can be trusted.
    ColdStart,
}

impl Fleet {
    /// From here on this replica numbers the events, above `floor`. `hub_names` are all of the hub's Namespaces.
    pub fn begin_term(&mut self, succession: Succession, floor: u64, hub_names: HashMap<String, HubName>) {
        let floor = floor.max(self.store.version());
        if succession == Succession::ColdStart {
            *self = self.emptied();
        }
        self.store.skip_to(floor);
        self.term = Some(self.store.version());
        let uids: Vec<Arc<str>> = self.members.keys().cloned().collect();
        for uid in uids.iter().filter(|_| succession == Succession::Failover) {
            let has_answered = self.member(uid).freshness().stale_since().is_none();
            for kind in Kind::STORED {
                self.update_cursor(uid, kind, |cursor| {
                    cursor.resumable = false;
                    cursor.unconfirmed |= has_answered || cursor.position > 0;
                });
            }
        }
        // A standby knows only who holds each name. The reasons are worked out anew.
        let contenders = uids.iter().flat_map(|uid| {
            let drafts = self.member(uid).objects(Kind::Project).filter_map(|project| project.draft().ok());
            drafts.map(|draft| (draft.origin.name().to_owned(), Contender::of(uid.clone(), &draft)))
        });
        let names: BTreeSet<String> = self.names.replace(hub_names, contenders.collect());
        names.iter().for_each(|name| self.decide_name(name));
        let objects = uids.iter().flat_map(|uid| Kind::STORED.map(|kind| (uid, self.member(uid).objects(kind))));
        self.refresh(objects.flat_map(|(uid, objects)| objects.map(|it| (uid.clone(), it.clone()))).collect());
    }

    pub fn end_term(&mut self) {
        self.term = None;
    }
}
