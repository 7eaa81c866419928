//! Writing a backup and its changes to an etcd that no API server uses. All of it can be repeated.

use std::collections::BTreeMap;

use super::encryption::Rewriter;
use super::entry::{self, Entry, PREFIX, PREFIX_END};
use super::segment::{Change, EVENTS, SERVER_LEASES};
use super::{Archive, BackupId, Cursor, Error, Manifest, Task};
use crate::etcd::{self, Keys};

/// Nothing else compacts yet, and what was replaced counts against etcd's quota.
const COMPACT_AFTER_BYTES: usize = 64 << 20;

/// What a restore in place leaves as it is today, as ranges of keys in order: the CAs that extensions trust, the
/// namespace by which the operator knows its data, and the bootstrap tokens.
const PRESENT: [(&str, &str); 3] = [
    (
        "configmaps/kube-system/extension-apiserver-authentication",
        "configmaps/kube-system/extension-apiserver-authentication\0",
    ),
    ("namespaces/kube-system", "namespaces/kube-system\0"),
    ("secrets/kube-system/bootstrap-token-", "secrets/kube-system/bootstrap-token."),
];

pub struct Loader {
    backup: BackupId,
    cursor: Cursor,
    secrets: Rewriter,
    spared: &'static [(&'static str, &'static str)],
    uncompacted: usize,
}

impl Loader {
    /// `keys` are those that the API servers will have.
    pub fn new(backup: &BackupId, manifest: &Manifest, keys: &BTreeMap<String, String>) -> Self {
        let mut secrets = Rewriter::to(keys);
        secrets.learn(&manifest.contents.keys);
        Self { backup: backup.clone(), cursor: Cursor::after(manifest), secrets, spared: &[], uncompacted: 0 }
    }

    /// The source's revision that has been reached.
    pub fn revision(&self) -> i64 {
        self.cursor.revision
    }

    /// Empties an etcd that has served, for a restore in place.
    pub async fn make_room(&mut self, etcd: &etcd::Client) -> Result<(), Error> {
        self.spared = &PRESENT;
        let bounds = PRESENT.iter().flat_map(|(start, end)| [start, end]).map(|key| [PREFIX, key.as_bytes()].concat());
        let bounds = Vec::from_iter([PREFIX.to_vec()].into_iter().chain(bounds).chain([PREFIX_END.to_vec()]));
        for [start, end] in bounds.as_chunks().0 {
            etcd.delete(Keys { start: start.clone(), end: end.clone() }).await?;
        }
        Ok(etcd.compact().await?)
    }

    pub async fn load_backup(&self, archive: &Archive, manifest: &Manifest, etcd: &etcd::Client) -> Result<(), Error> {
        for index in 0..manifest.parts() {
            let entries = self.prepared(archive.part(Task::Loading, &self.backup, manifest, index).await?);
            // Keys go in order. Writing a part twice would count twice against etcd's quota.
            if let Some(last) = entries.last()
                && !last.is_in(etcd).await?
            {
                entry::write_all(etcd, entries).await?;
            }
        }
        Ok(())
    }

    /// Applies the changes that the target has, up to the revision `until`.
    pub async fn load_changes(&mut self, archive: &Archive, etcd: &etcd::Client, until: i64) -> Result<(), Error> {
        while self.cursor.revision < until {
            // The cursor moves on only once the changes are written.
            let mut cursor = self.cursor.clone();
            let Some(mut segment) = archive.read_on(&mut cursor).await? else {
                self.cursor = cursor;
                break;
            };
            archive.report_changes(&self.backup, cursor.segments);
            segment.readers.iter().for_each(|readers| self.secrets.learn(&readers.keys));
            segment.changes.retain(|change| change.revision <= until);
            self.uncompacted += segment.changes.iter().map(Change::size).sum::<usize>();
            // A transaction may name a key only once.
            let last = segment.changes.into_iter().map(|it| (it.key, (it.value, it.expires)));
            let entries =
                BTreeMap::from_iter(last).into_iter().map(|(key, (value, expires))| Entry { key, value, expires });
            entry::write_all(etcd, self.prepared(entries.collect())).await?;
            self.cursor = cursor;
            if self.uncompacted > COMPACT_AFTER_BYTES {
                etcd.compact().await?;
                self.uncompacted = 0;
            }
        }
        Ok(())
    }

    /// The backup, and exactly its changes up to `revision`.
    pub async fn load(
        mut self,
        archive: &Archive,
        manifest: &Manifest,
        etcd: &etcd::Client,
        revision: i64,
    ) -> Result<(), Error> {
        self.load_backup(archive, manifest, etcd).await?;
        self.load_changes(archive, etcd, revision).await?;
        match self.revision() {
            reached if reached < revision => {
                Err(Error::damaged(&self.backup, format!("its changes after revision {reached} are missing")))
            }
            _ => Ok(()),
        }
    }

    fn prepared(&self, mut entries: Vec<Entry>) -> Vec<Entry> {
        let is_spared =
            |key: &[u8]| self.spared.iter().any(|(start, end)| (start.as_bytes()..end.as_bytes()).contains(&key));
        entries.retain(|entry| !is_spared(&entry.key));
        let rewritten = |entry: Entry| Entry { value: entry.value.map(|it| self.secrets.rewrite(it)), ..entry };
        entries.into_iter().map(rewritten).collect()
    }
}

/// How many keys two copies of a control plane must agree on. Those that expire by themselves are left out.
pub async fn lasting_keys(etcd: &etcd::Client) -> Result<i64, Error> {
    let under = |folder: &[u8]| {
        let folder = String::from_utf8_lossy(&[PREFIX, folder].concat()).into_owned();
        etcd.count(Keys::under(folder.trim_end_matches('/')))
    };
    let (all, events, servers) = tokio::try_join!(under(b""), under(EVENTS), under(SERVER_LEASES))?;
    Ok(all - events - servers)
}
