//! Kubernetes' keys in a control plane's own etcd, as a backup holds them.

use std::time::Duration;

use crate::etcd::{Client, Error, KeyValue, Keys, Put, Write};

pub(super) const PREFIX: &[u8] = b"/registry/";
pub(super) const PREFIX_END: &[u8] = b"/registry0";
/// Within etcd's default limits on one transaction.
const BATCH_KEYS: usize = 128;
const BATCH_BYTES: usize = 1 << 20;
/// Kubernetes' default for Events.
const EVENT_LIFE: Duration = Duration::from_secs(3600);

/// One key, without Kubernetes' prefix.
#[derive(Debug, PartialEq)]
pub struct Entry {
    pub key: Vec<u8>,
    /// `None` deletes it.
    pub value: Option<Vec<u8>>,
    /// Whether it was due to expire, as Events are.
    pub expires: bool,
}

impl Entry {
    pub fn of(stored: KeyValue) -> Option<Self> {
        Some(Self {
            key: stored.key.strip_prefix(PREFIX)?.to_vec(),
            value: Some(stored.value),
            expires: stored.lease != 0,
        })
    }

    pub async fn is_in(&self, etcd: &Client) -> Result<bool, Error> {
        Ok(etcd.first(Keys::one([PREFIX, &self.key].concat())).await?.is_some())
    }
}

/// Those that were due to expire get a whole life from now.
pub async fn write_all(etcd: &Client, entries: Vec<Entry>) -> Result<(), Error> {
    let lease = if entries.iter().any(|entry| entry.expires) { etcd.grant_lease(EVENT_LIFE).await? } else { 0 };
    let mut entries = entries.into_iter().peekable();
    while entries.peek().is_some() {
        let (mut writes, mut bytes) = (Vec::new(), 0);
        while let Some(Entry { key, value, expires }) = entries.next_if(|next| {
            bytes += next.key.len() + next.value.as_ref().map_or(0, Vec::len);
            writes.is_empty() || (writes.len() < BATCH_KEYS && bytes < BATCH_BYTES)
        }) {
            let key = [PREFIX, &key].concat();
            writes.push(match value {
                Some(value) => Put { key, value, lease: if expires { lease } else { 0 } }.into(),
                None => Write::delete(key),
            });
        }
        etcd.write(writes, Vec::new()).await?;
    }
    Ok(())
}
