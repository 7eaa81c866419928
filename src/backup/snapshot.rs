//! Reading every key as it was at one revision, however long that takes.
//!
//! The API servers compact that revision away within minutes. So each page is read at the current revision, and a watch
//! supplies the earlier values of the keys that have changed since the start.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::entry::{Entry, PREFIX, PREFIX_END};
use crate::etcd::{Client, Error, Event, KeyValue, Keys, Page, REQUEST_TIMEOUT};

/// etcd builds a whole page in memory, so it starts small and grows only while the values are small.
const FEWEST_KEYS: usize = 8;
const MOST_KEYS: usize = 256;
const PAGE_BYTES: usize = 8 << 20;
/// For earlier values. Beyond it, the rest is read at the first revision, for as long as etcd has that.
const MAX_EARLIER_BYTES: usize = 128 << 20;

pub struct Snapshot<'a> {
    etcd: &'a Client,
    pub revision: i64,
    page_keys: usize,
    unread: Arc<Mutex<Unread>>,
    /// The last revision that `unread` knows of. It closes when the watch ends.
    watched: watch::Receiver<i64>,
    _watch: AbortOnDropHandle<()>,
}

impl<'a> Snapshot<'a> {
    pub async fn begin(etcd: &'a Client) -> Result<Self, Error> {
        let revision = etcd.revision().await?;
        let (unread, (sender, watched)) = (Arc::new(Mutex::new(Unread::all())), watch::channel(revision));
        let (source, shared) = (etcd.clone(), unread.clone());
        let watch = AbortOnDropHandle::new(tokio::spawn(async move {
            let Err(error) = follow(&source, revision, &shared, &sender).await;
            tracing::warn!(error = crate::telemetry::chain(&error), "the backup must end before etcd is compacted");
        }));
        Ok(Self { etcd, revision, page_keys: FEWEST_KEYS, unread, watched, _watch: watch })
    }

    /// The next keys, in order. `None` after the last.
    pub async fn next(&mut self) -> Result<Option<Vec<Entry>>, Error> {
        let from = self.unread.lock().from.clone();
        if from == PREFIX_END {
            return Ok(None);
        }
        let page = match self.current_page(&from).await? {
            Some(page) => page,
            None => self.page(&from, self.revision).await?,
        };
        let values = self.unread.lock().advance(page);
        values.into_iter().map(Entry::of).collect::<Option<_>>().ok_or(Error::BadReply).map(Some)
    }

    /// `None` if the watch cannot tell what has changed in it.
    async fn current_page(&mut self, from: &[u8]) -> Result<Option<Page>, Error> {
        if self.watched.has_changed().is_err() {
            return Ok(None);
        }
        let page = self.page(from, 0).await?;
        let caught_up = timeout(REQUEST_TIMEOUT, self.watched.wait_for(|seen| *seen >= page.header.revision)).await;
        Ok(caught_up.map_err(|_| Error::WatchEnded)?.is_ok().then_some(page))
    }

    async fn page(&mut self, from: &[u8], revision: i64) -> Result<Page, Error> {
        let page = loop {
            match self
                .etcd
                .range(Keys { start: from.to_vec(), end: PREFIX_END.to_vec() }, self.page_keys, revision)
                .await
            {
                Err(Error::TooLarge) if self.page_keys > 1 => self.page_keys = FEWEST_KEYS.min(self.page_keys / 2),
                other => break other?,
            }
        };
        let bytes: usize = page.kvs.iter().map(stored_size).sum();
        let fitting = self.page_keys * PAGE_BYTES / bytes.max(1);
        self.page_keys = fitting.min(self.page_keys * 2).clamp(1, MOST_KEYS);
        Ok(page)
    }
}

/// Every revision has an event, so the last event tells how far the watch has come.
async fn follow(
    etcd: &Client,
    revision: i64,
    unread: &Mutex<Unread>,
    watched: &watch::Sender<i64>,
) -> Result<Infallible, Error> {
    let mut watch = etcd.watch_after(revision, true).await?;
    loop {
        let events = watch.next().await?;
        let Some(last) = events.last().map(|event| event.kv.mod_revision) else { continue };
        events.into_iter().try_for_each(|event| unread.lock().record(event))?;
        watched.send_replace(last);
    }
}

/// The keys that are still to be read.
struct Unread {
    from: Vec<u8>,
    /// The values at the start of those that have changed. `None` for one that did not exist.
    earlier: BTreeMap<Vec<u8>, Option<KeyValue>>,
    bytes: usize,
}

impl Unread {
    fn all() -> Self {
        Self { from: PREFIX.to_vec(), earlier: BTreeMap::new(), bytes: 0 }
    }

    fn record(&mut self, Event { kv, prev_kv }: Event) -> Result<(), Error> {
        let key = kv.key;
        if key < self.from || !key.starts_with(PREFIX) || self.earlier.contains_key(&key) {
            return Ok(());
        }
        // etcd leaves out a previous value that has been compacted.
        if prev_kv.is_none() && kv.create_revision != kv.mod_revision {
            return Err(Error::WatchEnded);
        }
        self.bytes += size(&key, prev_kv.as_ref());
        self.earlier.insert(key, prev_kv);
        if self.bytes > MAX_EARLIER_BYTES { Err(Error::TooLarge) } else { Ok(()) }
    }

    /// Moves past `page`, and returns its range of keys as it was at the start.
    fn advance(&mut self, page: Page) -> Vec<KeyValue> {
        let last = page.kvs.last().filter(|_| page.more);
        self.from = last.map_or_else(|| PREFIX_END.to_vec(), |last| [&last.key[..], &[0]].concat());
        let later = self.earlier.split_off(&self.from);
        let changed = std::mem::replace(&mut self.earlier, later);
        self.bytes -= changed.iter().map(|(key, value)| size(key, value.as_ref())).sum::<usize>();
        let mut values: BTreeMap<_, _> = page.kvs.into_iter().map(|kv| (kv.key.clone(), Some(kv))).collect();
        values.extend(changed);
        values.into_values().flatten().collect()
    }
}

fn size(key: &[u8], value: Option<&KeyValue>) -> usize {
    size_of::<KeyValue>() + key.len() + value.map_or(0, stored_size)
}

fn stored_size(stored: &KeyValue) -> usize {
    stored.key.len() + stored.value.len()
}
