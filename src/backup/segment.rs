//! The changes of a range of revisions: how they are gathered, and the file that holds them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use prost::Message;

use super::entry::PREFIX;
use crate::etcd::Event;

/// Changes that are worth an upload close a segment at this size.
const SEGMENT_BYTES: usize = 4 << 20;
/// So much may wait of those that are not.
const MAX_MINOR_BYTES: usize = 16 << 20;
pub(super) const EVENTS: &[u8] = b"events/";
const LEASES: &[u8] = b"leases/";
/// The old API servers' addresses, which must not come back.
pub(super) const SERVER_LEASES: &[u8] = b"masterleases/";

#[derive(Clone, PartialEq, Message)]
pub struct Change {
    #[prost(int64, tag = "1")]
    pub revision: i64,
    /// When the manager saw it, in milliseconds since 1970.
    #[prost(int64, tag = "2")]
    pub time: i64,
    /// Without Kubernetes' prefix.
    #[prost(bytes, tag = "3")]
    pub key: Vec<u8>,
    /// `None` for a deletion.
    #[prost(bytes, optional, tag = "4")]
    pub value: Option<Vec<u8>>,
    #[prost(bool, tag = "5")]
    pub expires: bool,
}

impl Change {
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.key.len() + self.value.as_ref().map_or(0, Vec::len)
    }
}

/// What it takes to read the data.
#[derive(Clone, PartialEq, Message)]
pub struct Readers {
    #[prost(string, tag = "1")]
    pub version: String,
    /// The CAs and keys, by file name.
    #[prost(btree_map = "string, string", tag = "2")]
    pub keys: BTreeMap<String, String>,
}

/// Its file is named after the revision that it follows, which is `to` of the one before.
#[derive(Clone, PartialEq, Message)]
pub struct Segment {
    #[prost(int64, tag = "1")]
    pub to: i64,
    /// In order.
    #[prost(message, repeated, tag = "2")]
    pub changes: Vec<Change>,
    /// Present if they differ from those of the segment before, so a key is never stored later than what it encrypts.
    #[prost(message, optional, tag = "3")]
    pub readers: Option<Readers>,
}

impl Segment {
    /// Of its last change.
    pub fn time(&self) -> Option<Timestamp> {
        Timestamp::from_millisecond(self.changes.last()?.time).ok()
    }
}

/// The changes after revision `from` that are not in the target yet.
pub struct Pending {
    pub from: i64,
    pub to: i64,
    major: Vec<Change>,
    /// The last change of each Event, and the last renewal of each Lease.
    minor: BTreeMap<Vec<u8>, Change>,
    major_bytes: usize,
    minor_bytes: usize,
}

impl Pending {
    pub fn after(revision: i64) -> Self {
        let (major, minor, major_bytes, minor_bytes) = Default::default();
        Self { from: revision, to: revision, major, minor, major_bytes, minor_bytes }
    }

    pub fn add(&mut self, Event { kv, .. }: Event, now: Timestamp) {
        self.to = kv.mod_revision;
        let Some(key) = kv.key.strip_prefix(PREFIX).filter(|key| !key.starts_with(SERVER_LEASES)) else { return };
        let exists = kv.create_revision != 0;
        let is_renewal = key.starts_with(LEASES) && exists && kv.create_revision != kv.mod_revision;
        let (revision, time, value) = (kv.mod_revision, now.as_millisecond(), exists.then_some(kv.value));
        let change = Change { revision, time, key: key.to_vec(), value, expires: kv.lease != 0 };
        if is_renewal || key.starts_with(EVENTS) {
            self.minor_bytes += change.size();
            self.minor_bytes -= self.minor.insert(key.to_vec(), change).map_or(0, |earlier| earlier.size());
        } else {
            self.major_bytes += change.size();
            self.major.push(change);
        }
    }

    /// When the oldest change that is worth an upload was seen.
    pub fn since(&self) -> Option<Timestamp> {
        Timestamp::from_millisecond(self.major.first()?.time).ok()
    }

    pub fn is_full(&self) -> bool {
        self.major_bytes >= SEGMENT_BYTES || self.minor_bytes >= MAX_MINOR_BYTES
    }

    pub fn segment(&self, readers: Option<Readers>) -> Segment {
        let mut changes: Vec<_> = self.major.iter().chain(self.minor.values()).cloned().collect();
        changes.sort_by_key(|change| change.revision);
        Segment { to: self.to, changes, readers }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::etcd::KeyValue;

    /// `created` is 0 for a deletion.
    fn event(key: &str, created: i64, revision: i64) -> Event {
        let (key, value) = (format!("/registry/{key}").into(), revision.to_string().into());
        Event { kv: KeyValue { key, create_revision: created, mod_revision: revision, value, lease: 0 }, prev_kv: None }
    }

    #[test]
    fn renewals_and_events_are_no_reason_to_upload() {
        let is_due = |key, created| {
            let mut pending = Pending::after(4);
            pending.add(event(key, created, 5), Timestamp::now());
            pending.since().is_some()
        };
        assert!(!is_due("leases/a/b", 1) && !is_due("events/a/b", 5) && !is_due("events/a/b", 0));
        assert!(is_due("leases/a/b", 5) && is_due("leases/a/b", 0) && is_due("secrets/a/events", 1));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_segment_leaves_what_its_events_left(writes in prop::collection::vec((0..3_usize, any::<bool>()), 0..40)) {
            let (mut pending, mut stored) = (Pending::after(0), BTreeMap::new());
            for (revision, (key, is_put)) in (1..).zip(writes) {
                let key = ["leases/a", "events/a", "pods/a"][key];
                let created = stored.remove(key).map_or(revision, |(created, _)| created);
                stored.extend(is_put.then_some((key, (created, revision))));
                pending.add(event(key, if is_put { created } else { 0 }, revision), Timestamp::now());
            }
            let segment = Segment::decode(&*pending.segment(None).encode_to_vec()).unwrap();
            let mut replayed = BTreeMap::from_iter(segment.changes.into_iter().map(|it| (it.key, it.value)));
            replayed.retain(|_, value| value.is_some());
            let wanted = stored.into_iter().map(|(key, (_, last))| (key.into(), Some(last.to_string().into())));
            prop_assert_eq!(replayed, BTreeMap::from_iter(wanted));
        }
    }
}
