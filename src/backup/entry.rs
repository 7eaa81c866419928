//! Kubernetes' keys in a control plane's own etcd, as a backup holds them.

use std::time::Duration;

use crate::etcd::{Client, Error, KeyValue, Keys, Put};

pub(super) const PREFIX: &[u8] = b"/registry/";
pub(super) const PREFIX_END: &[u8] = b"/registry0";
/// Within etcd's default limits on one transaction.
const BATCH_KEYS: usize = 128;
const BATCH_BYTES: usize = 1 << 20;

/// One key, without Kubernetes' prefix.
#[derive(Debug, PartialEq)]
pub struct Entry {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    /// Whether it was due to expire, as Events are.
    pub expires: bool,
}

impl Entry {
    pub fn of(stored: KeyValue) -> Option<Self> {
        Some(Self { key: stored.key.strip_prefix(PREFIX)?.to_vec(), value: stored.value, expires: stored.lease != 0 })
    }

    pub async fn is_in(&self, etcd: &Client) -> Result<bool, Error> {
        Ok(etcd.first(Keys::one([PREFIX, &self.key].concat())).await?.is_some())
    }
}

/// Those that were due to expire get `life` from now.
pub async fn put_all(etcd: &Client, entries: Vec<Entry>, life: Duration) -> Result<(), Error> {
    let lease = if entries.iter().any(|entry| entry.expires) { etcd.grant_lease(life).await? } else { 0 };
    let mut entries = entries.into_iter().peekable();
    while entries.peek().is_some() {
        let (mut puts, mut bytes) = (Vec::new(), 0);
        while let Some(Entry { key, value, expires }) = entries.next_if(|next| {
            bytes += next.key.len() + next.value.len();
            puts.is_empty() || (puts.len() < BATCH_KEYS && bytes < BATCH_BYTES)
        }) {
            puts.push(Put { key: [PREFIX, &key].concat(), value, lease: if expires { lease } else { 0 } });
        }
        etcd.put(puts, Vec::new()).await?;
    }
    Ok(())
}
