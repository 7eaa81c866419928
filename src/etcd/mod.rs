//! The part of etcd's API that operators and backups use.

mod grpc;
mod messages;
pub mod version;

use std::net::IpAddr;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;

use self::grpc::Channel;
pub use self::grpc::{Error, REQUEST_TIMEOUT};
use self::messages::*;
pub use self::messages::{Event, KeyValue, Page, Put, Write};

const MAX_REPLY: usize = 32 << 20;
/// A reply can take 36 times its size once it is decoded.
const MAX_UNTRUSTED_REPLY: usize = 4 << 20;

// The actions on alarms, and the alarms.
const ACTIVATE: i32 = 1;
const DEACTIVATE: i32 = 2;
const NO_SPACE: i32 = 1;
const CORRUPT: i32 = 2;

/// Every Kubernetes cluster has this key under its prefix.
pub const KUBE_SYSTEM: &str = "/namespaces/kube-system";

/// One key, or all keys from `start` up to `end`.
#[derive(Clone)]
pub struct Keys {
    pub start: Vec<u8>,
    pub end: Vec<u8>,
}

impl Keys {
    pub fn one(key: impl Into<Vec<u8>>) -> Self {
        Self { start: key.into(), end: Vec::new() }
    }

    /// Every key that starts with `prefix` and a slash.
    pub fn under(prefix: &str) -> Self {
        // '0' is the byte after '/'.
        Self { start: format!("{prefix}/").into(), end: format!("{prefix}0").into() }
    }
}

/// A client of one member.
#[derive(Clone)]
pub struct Client(Channel);

impl Client {
    /// `identity` is a client certificate followed by its key.
    pub async fn new(url: &str, ca: &str, identity: &str) -> Result<Self, Error> {
        Channel::new(url, ca, identity, MAX_REPLY, |_| true).await.map(Self)
    }

    /// For a URL that a tenant wrote.
    pub async fn restricted(
        url: &str,
        ca: &str,
        identity: &str,
        may_dial: impl Fn(IpAddr) -> bool,
    ) -> Result<Self, Error> {
        Channel::new(url, ca, identity, MAX_UNTRUSTED_REPLY, may_dial).await.map(Self)
    }

    /// Revision 0 is the current one.
    pub async fn range(&self, keys: Keys, limit: usize, revision: i64) -> Result<Page, Error> {
        let (key, range_end, limit) = (keys.start, keys.end, limit as i64);
        self.0.call("KV/Range", RangeRequest { key, range_end, limit, revision, count_only: false }).await
    }

    pub async fn count(&self, keys: Keys) -> Result<i64, Error> {
        let request = RangeRequest { key: keys.start, range_end: keys.end, count_only: true, ..Default::default() };
        Ok(self.0.call::<Page>("KV/Range", request).await?.count)
    }

    pub async fn delete(&self, keys: Keys) -> Result<(), Error> {
        self.0.call("KV/DeleteRange", DeleteRangeRequest { key: keys.start, range_end: keys.end }).await
    }

    /// Drops every revision before the current one.
    pub async fn compact(&self) -> Result<(), Error> {
        match self.0.call("KV/Compact", CompactionRequest { revision: self.revision().await? }).await {
            Err(Error::Refused(why)) if why.contains("has been compacted") => Ok(()),
            other => other,
        }
    }

    /// The first of `keys` that exists.
    pub async fn first(&self, keys: Keys) -> Result<Option<KeyValue>, Error> {
        Ok(self.range(keys, 1, 0).await?.kvs.pop())
    }

    pub async fn revision(&self) -> Result<i64, Error> {
        Ok(self.range(Keys::one("/"), 1, 0).await?.header.revision)
    }

    /// Makes `writes` in one transaction, if none of `absent` exists. Returns whether it did.
    pub async fn write(&self, writes: Vec<Write>, absent: Vec<Keys>) -> Result<bool, Error> {
        let compare = absent.into_iter().map(|keys| Compare { key: keys.start, version: Some(0), range_end: keys.end });
        let request = TxnRequest { compare: compare.collect(), success: writes };
        Ok(self.0.call::<TxnResponse>("KV/Txn", request).await?.succeeded)
    }

    /// Returns the ID of a new lease.
    pub async fn grant_lease(&self, life: Duration) -> Result<i64, Error> {
        let request = LeaseGrantRequest { ttl: life.as_secs().cast_signed() };
        Ok(self.0.call::<LeaseGrantResponse>("Lease/LeaseGrant", request).await?.id)
    }

    /// Every later change of any key. With `prev_kv`, each comes with the value before it.
    pub async fn watch_after(&self, revision: i64, prev_kv: bool) -> Result<Watch, Error> {
        let all = WatchCreateRequest { key: vec![0], range_end: vec![0], start_revision: revision + 1, prev_kv };
        self.0.stream("Watch/Watch", WatchRequest { create_request: Some(all) }).await.map(Watch)
    }

    /// Whether `prefix` holds the cluster whose `kube-system` namespace has this UID.
    pub async fn holds_cluster(&self, prefix: &str, uid: &str) -> Result<bool, Error> {
        let Some(stored) = self.first(Keys::one(format!("{prefix}{KUBE_SYSTEM}"))).await? else { return Ok(false) };
        // The UID is plain text in protobuf too. An encrypted value cannot be checked, so it passes.
        Ok(stored.value.starts_with(b"k8s:enc:") || String::from_utf8_lossy(&stored.value).contains(uid))
    }

    pub async fn status(&self) -> Result<Status, Error> {
        self.0.call("Maintenance/Status", ()).await
    }

    /// Only the leader takes this.
    pub async fn move_leader(&self, target_id: u64) -> Result<(), Error> {
        self.0.call("Maintenance/MoveLeader", MoveLeaderRequest { target_id }).await
    }

    pub async fn defragment(&self) -> Result<(), Error> {
        self.0.call("Maintenance/Defragment", ()).await
    }

    pub async fn disarm_no_space_alarm(&self, member_id: u64) -> Result<(), Error> {
        self.0.call("Maintenance/Alarm", AlarmRequest { action: DEACTIVATE, member_id, alarm: NO_SPACE }).await
    }

    /// While it is on, every member refuses every write, also after a restart. Reads and watches go on.
    ///
    /// etcd has no read-only mode. This is its alarm CORRUPT, in the name of a member that does not exist, so that
    /// turning it off never silences a real one. It takes its place in the log, so no write can overtake it.
    pub async fn set_read_only(&self, on: bool) -> Result<(), Error> {
        let request = AlarmRequest { action: if on { ACTIVATE } else { DEACTIVATE }, member_id: 1, alarm: CORRUPT };
        self.0.call("Maintenance/Alarm", request).await
    }

    pub async fn members(&self) -> Result<Vec<Member>, Error> {
        Ok(self.0.call::<MemberListResponse>("Cluster/MemberList", ()).await?.members)
    }

    pub async fn add_member(&self, peer_url: &str) -> Result<(), Error> {
        self.0.call("Cluster/MemberAdd", MemberAddRequest { peer_urls: vec![peer_url.to_owned()] }).await
    }

    pub async fn remove_member(&self, id: u64) -> Result<(), Error> {
        self.0.call("Cluster/MemberRemove", MemberRemoveRequest { id }).await
    }
}

pub struct Watch(BoxStream<'static, Result<WatchResponse, Error>>);

impl Watch {
    /// The events of whole revisions, in order. There may be none.
    pub async fn next(&mut self) -> Result<Vec<Event>, Error> {
        match self.0.next().await.transpose()? {
            Some(response) if response.compact_revision != 0 => Err(Error::Compacted),
            Some(response) if !response.canceled => Ok(response.events),
            _ => Err(Error::WatchEnded),
        }
    }
}
