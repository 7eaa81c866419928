//! Writing, checking, reading and deleting backups in one target.

use std::collections::BTreeMap;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use k8s_openapi::api::core::v1::Secret;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::entry::{self, Entry};
use super::listing::{MANIFEST, file, inventory_file};
use super::seal::Keys;
use super::snapshot::Snapshot;
use super::store::Store;
use super::{BackupId, Error, Hold, Inventory, Listing, Progress, Sibling, Task};
use crate::{etcd, text};

/// A part is closed once it holds this much.
const PART_BYTES: usize = 4 << 20;
const DEFAULT_ETCD_QUOTA: u64 = 2 << 30;
/// The old API servers' addresses, which must not come back.
const SERVER_LEASES: &[u8] = b"masterleases/";
/// Kubernetes' default for Events.
const EVENT_LIFE: Duration = Duration::from_secs(3600);

/// What a backup holds beside the datastore. Objects stay JSON, so that any later build can open it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Contents {
    /// The Kubernetes version that wrote the data.
    pub version: String,
    /// Whose backup it is. A name would not tell a project from a later one.
    pub project_uid: String,
    /// The CAs and keys, by file name.
    pub keys: BTreeMap<String, String>,
    pub control_plane: Value,
    pub project: Value,
    pub bootstrap_configs: Vec<Value>,
    /// All the project's control planes at the time, by name.
    pub control_planes: BTreeMap<String, Sibling>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub contents: Contents,
    pub revision: i64,
    /// As stored.
    pub bytes: u64,
    /// The SHA-256 of each part as stored.
    parts: Vec<String>,
}

impl Manifest {
    /// The quota that etcd needs to hold the backup, if its default may not do.
    ///
    /// etcd's file can take twice the size of its keys and values, and the control plane needs room to write.
    pub fn etcd_quota(&self) -> Option<u64> {
        Some(self.parts.len() as u64 * PART_BYTES as u64 * 3).filter(|bytes| *bytes > DEFAULT_ETCD_QUOTA)
    }
}

pub struct Archive {
    store: Store,
    keys: Keys,
    progress: Progress,
}

impl Archive {
    /// The target that the member's administrator describes in a Secret.
    pub fn open(secret: &Secret) -> Result<Self, Error> {
        let setting = |name: &str| {
            let value = text::decode_key_file(&secret.data.as_ref()?.get(name)?.0);
            Some(value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let keys = Keys::parse(&setting("key").unwrap_or_default()).map_err(|why| Error::Target(why.to_owned()))?;
        Ok(Self { store: Store::open(&setting).map_err(Error::Target)?, keys, progress: Progress::default() })
    }

    pub fn reporting_to(self, progress: &Progress) -> Self {
        Self { progress: progress.clone(), ..self }
    }

    pub async fn write(
        &self,
        id: &BackupId,
        mut snapshot: Snapshot<'_>,
        contents: Contents,
    ) -> Result<Manifest, Error> {
        let mut manifest = Manifest { contents, revision: 0, bytes: 0, parts: Vec::new() };
        let mut part = Vec::new();
        while let Some(entries) = snapshot.next().await? {
            for entry in entries.iter().filter(|entry| !entry.key.starts_with(SERVER_LEASES)) {
                if part.len() >= PART_BYTES {
                    self.add_part(id, &mut manifest, std::mem::take(&mut part)).await?;
                }
                encode(entry, &mut part);
            }
        }
        self.add_part(id, &mut manifest, part).await?;
        manifest.revision = snapshot.revision;
        let name = file(id, MANIFEST);
        let sealed = self.seal(&name, serde_json::to_vec(&manifest).map_err(|_| Error::Seal)?).await?;
        self.store.put(&name, sealed).await?;
        Ok(manifest)
    }

    async fn add_part(&self, id: &BackupId, manifest: &mut Manifest, part: Vec<u8>) -> Result<(), Error> {
        self.progress.set(Task::Taking, id, manifest.parts.len(), None);
        let name = file(id, manifest.parts.len());
        let sealed = self.seal(&name, part).await?;
        manifest.parts.push(checksum(&sealed));
        manifest.bytes += sealed.len() as u64;
        Ok(self.store.put(&name, sealed).await?)
    }

    pub async fn manifest(&self, id: &BackupId) -> Result<Manifest, Error> {
        let name = file(id, MANIFEST);
        let sealed = self.store.get(&name).await?.ok_or_else(|| Error::NotFound(id.clone()))?;
        let json = self.unseal(&name, sealed).await.ok_or_else(|| Error::Unreadable(id.clone()))?;
        serde_json::from_slice(&json).map_err(|_| damaged(id, "its manifest cannot be read".to_owned()))
    }

    /// Reads every part, and changes nothing.
    pub async fn verify(&self, id: &BackupId, manifest: &Manifest) -> Result<(), Error> {
        for index in 0..manifest.parts.len() {
            self.progress.set(Task::Verifying, id, index, Some(manifest.parts.len()));
            self.part(id, manifest, index).await?;
        }
        Ok(())
    }

    /// Writes every key. It can be repeated until an API server has started.
    pub async fn load(&self, id: &BackupId, manifest: &Manifest, etcd: &etcd::Client) -> Result<(), Error> {
        for index in 0..manifest.parts.len() {
            self.progress.set(Task::Loading, id, index, Some(manifest.parts.len()));
            let entries = self.part(id, manifest, index).await?;
            // Keys go in order. Writing a part twice would count twice against etcd's quota, as nothing compacts yet.
            if let Some(last) = entries.last()
                && !last.is_in(etcd).await?
            {
                entry::put_all(etcd, entries, EVENT_LIFE).await?;
            }
        }
        Ok(())
    }

    async fn part(&self, id: &BackupId, manifest: &Manifest, index: usize) -> Result<Vec<Entry>, Error> {
        let (name, fault) = (file(id, index), |what| damaged(id, format!("part {index} {what}")));
        let sealed = self.store.get(&name).await?.ok_or_else(|| fault("is missing"))?;
        if manifest.parts.get(index) != Some(&checksum(&sealed)) {
            return Err(fault("does not match its checksum"));
        }
        self.unseal(&name, sealed).await.and_then(|part| decode(&part)).ok_or_else(|| fault("cannot be read"))
    }

    /// The whole backups under a project's name, oldest first.
    pub async fn list(&self, project: &str) -> Result<Vec<BackupId>, Error> {
        let mut ids: Vec<_> = Listing::new(&self.store.list(project).await?).whole().cloned().collect();
        ids.sort_by(|a, b| a.age_key().cmp(b.age_key()));
        Ok(ids)
    }

    /// The backups of every control plane that has had this name.
    pub async fn listing(&self, project: &str, control_plane: &str) -> Result<Listing, Error> {
        Ok(Listing::new(&self.store.list(&format!("{project}/{control_plane}")).await?))
    }

    pub async fn delete(&self, id: &BackupId, listing: &Listing) -> Result<(), Error> {
        let files = listing.files(id);
        for (index, name) in files.iter().enumerate() {
            self.progress.set(Task::Deleting, id, index, Some(files.len()));
            self.store.delete(name).await?;
        }
        Ok(())
    }

    pub async fn hold(&self, hold: &Hold) -> Result<(), Error> {
        Ok(self.store.put(&hold.file(), Vec::new()).await?)
    }

    /// Ends the hold with all its renewals.
    pub async fn release(&self, hold: &Hold) -> Result<(), Error> {
        let listing = self.listing(&hold.backup.project, &hold.backup.control_plane).await?;
        for name in listing.files(&hold.backup).iter().filter(|name| name.starts_with(&hold.prefix())) {
            self.store.delete(name).await?;
        }
        Ok(())
    }

    pub async fn set_inventory(&self, project: &str, inventory: &Inventory) -> Result<(), Error> {
        let name = inventory_file(project, &inventory.project_uid);
        let sealed = self.seal(&name, serde_json::to_vec(inventory).map_err(|_| Error::Seal)?).await?;
        Ok(self.store.put(&name, sealed).await?)
    }

    pub async fn inventory(&self, project: &str, uid: &str) -> Result<Option<Inventory>, Error> {
        let name = inventory_file(project, uid);
        let Some(sealed) = self.store.get(&name).await? else { return Ok(None) };
        let inventory = self.unseal(&name, sealed).await.and_then(|json| serde_json::from_slice(&json).ok());
        inventory.map(Some).ok_or_else(|| Error::BadInventory(project.to_owned()))
    }

    async fn seal(&self, name: &str, content: Vec<u8>) -> Result<Vec<u8>, Error> {
        let (keys, name) = (self.keys.clone(), name.to_owned());
        tokio::task::spawn_blocking(move || keys.seal(&name, &content)).await.ok().flatten().ok_or(Error::Seal)
    }

    async fn unseal(&self, name: &str, sealed: Vec<u8>) -> Option<Vec<u8>> {
        let (keys, name) = (self.keys.clone(), name.to_owned());
        tokio::task::spawn_blocking(move || keys.open(&name, &sealed)).await.ok().flatten()
    }
}

fn damaged(id: &BackupId, fault: String) -> Error {
    Error::Damaged { id: id.clone(), fault }
}

fn checksum(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

/// One byte for `expires`, then key and value, each after its length in four bytes.
fn encode(entry: &Entry, part: &mut Vec<u8>) {
    part.push(entry.expires.into());
    for field in [&entry.key, &entry.value] {
        part.extend((field.len() as u32).to_be_bytes());
        part.extend(field);
    }
}

fn decode(mut part: &[u8]) -> Option<Vec<Entry>> {
    fn field(part: &mut &[u8]) -> Option<Vec<u8>> {
        let length = u32::from_be_bytes(part.split_off(..4)?.try_into().ok()?);
        Some(part.split_off(..length as usize)?.to_vec())
    }
    let mut entries = Vec::new();
    while let Some(expires) = part.split_off_first() {
        entries.push(Entry { expires: *expires != 0, key: field(&mut part)?, value: field(&mut part)? });
    }
    Some(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backup_that_could_fill_the_default_quota_gets_a_larger_one() {
        let quota = |mib: usize| {
            let parts = vec![String::new(); (mib << 20) / PART_BYTES];
            Manifest { contents: Contents::default(), revision: 1, bytes: 0, parts }.etcd_quota()
        };
        assert_eq!([512, 1024, 2048].map(quota), [None, Some(3 << 30), Some(6 << 30)]);
    }

    #[test]
    fn entries_read_back_and_a_cut_one_is_noticed() {
        let entries =
            [(b"a", true), (b"b", false)].map(|(key, expires)| Entry { key: key.to_vec(), value: vec![0; 3], expires });
        let mut part = Vec::new();
        entries.iter().for_each(|entry| encode(entry, &mut part));
        assert_eq!(decode(&part).unwrap(), entries);
        assert_eq!(decode(&part[..part.len() - 1]), None);
    }
}
