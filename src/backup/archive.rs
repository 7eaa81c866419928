//! Writing, checking, reading and pruning backups in one target.

use std::collections::BTreeMap;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use k8s_openapi::api::core::v1::Secret;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::etcd::{Entry, Etcd};
use super::seal::Keys;
use super::store::Store;
use super::{BackupId, Error};

/// A part is closed once it holds this much.
const PART_BYTES: usize = 4 << 20;
const MANIFEST: &str = "manifest";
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

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sibling {
    pub uid: String,
    pub restore_from: Option<String>,
}

impl Sibling {
    /// Whether the backup holds its data, and not that of another control plane that had its name.
    pub fn is_in(&self, backup: &BackupId) -> bool {
        backup.is_of(&self.uid) || self.restore_from == Some(backup.to_string())
    }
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

pub struct Archive {
    store: Store,
    keys: Keys,
}

impl Archive {
    /// The target that the member's administrator describes in a Secret.
    pub fn open(secret: &Secret) -> Result<Self, Error> {
        let setting = |name: &str| {
            let text = String::from_utf8_lossy(&secret.data.as_ref()?.get(name)?.0).into_owned();
            Some(text.trim_start_matches('\u{feff}').trim().to_owned())
        };
        let keys = Keys::parse(&setting("key").unwrap_or_default()).map_err(|why| Error::Target(why.to_owned()))?;
        Ok(Self { store: Store::open(&setting).map_err(Error::Target)?, keys })
    }

    pub async fn write(&self, id: &BackupId, etcd: &Etcd, contents: Contents) -> Result<Manifest, Error> {
        let mut manifest = Manifest { contents, revision: 0, bytes: 0, parts: Vec::new() };
        let (mut scan, mut part) = (etcd.scan(), Vec::new());
        while let Some(entries) = etcd.next(&mut scan).await? {
            for entry in entries.iter().filter(|entry| !entry.key.starts_with(SERVER_LEASES)) {
                if part.len() >= PART_BYTES {
                    self.add_part(id, &mut manifest, std::mem::take(&mut part)).await?;
                }
                encode(entry, &mut part);
            }
        }
        self.add_part(id, &mut manifest, part).await?;
        manifest.revision = scan.revision;
        let name = file(id, MANIFEST);
        let sealed = self.seal(&name, serde_json::to_vec(&manifest).map_err(|_| Error::Seal)?).await?;
        self.store.put(&name, sealed).await?;
        Ok(manifest)
    }

    async fn add_part(&self, id: &BackupId, manifest: &mut Manifest, part: Vec<u8>) -> Result<(), Error> {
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
            self.part(id, manifest, index).await?;
        }
        Ok(())
    }

    /// Writes every key. It can be repeated until an API server has started.
    pub async fn load(&self, id: &BackupId, manifest: &Manifest, etcd: &Etcd) -> Result<(), Error> {
        for index in 0..manifest.parts.len() {
            let entries = self.part(id, manifest, index).await?;
            // Keys go in order. Writing a part twice would count twice against etcd's quota, as nothing compacts yet.
            if let Some(last) = entries.last()
                && etcd.get(&last.key).await?.is_none()
            {
                etcd.put(entries, EVENT_LIFE).await?;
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
        let mut ids: Vec<_> = whole(&self.store.list(project).await?).collect();
        ids.sort_by(|a, b| a.age_key().cmp(b.age_key()));
        Ok(ids)
    }

    /// Deletes what unfinished backups of `next`'s control plane left, and returns its whole ones.
    pub async fn sweep(&self, next: &BackupId, uid: &str) -> Result<Vec<BackupId>, Error> {
        let files = self.files_of(next).await?;
        for name in expired(files.clone(), uid, &[], usize::MAX) {
            // A target that allows no deletion still takes backups.
            if let Err(error) = self.store.delete(&name).await {
                tracing::warn!(error = crate::telemetry::chain(&error), "cannot delete what an unfinished backup left");
                break;
            }
        }
        Ok(whole(&files).filter(|id| id.is_of(uid)).collect())
    }

    /// The same, and deletes those beyond `keep`. `pinned` stay.
    pub async fn prune(
        &self,
        of: &BackupId,
        uid: &str,
        pinned: &[BackupId],
        keep: usize,
    ) -> Result<Vec<BackupId>, Error> {
        let mut files = self.files_of(of).await?;
        for name in expired(files.clone(), uid, pinned, keep) {
            self.store.delete(&name).await?;
            files.retain(|other| *other != name);
        }
        Ok(whole(&files).filter(|id| id.is_of(uid)).collect())
    }

    async fn files_of(&self, id: &BackupId) -> Result<Vec<String>, Error> {
        Ok(self.store.list(&format!("{}/{}", id.project, id.control_plane)).await?)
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

fn file(id: &BackupId, part: impl std::fmt::Display) -> String {
    format!("{id}.{part}")
}

fn owner(file: &str) -> Option<BackupId> {
    let (folder, name) = file.rsplit_once('/')?;
    BackupId::parse(&format!("{folder}/{}", name.split_once('.')?.0))
}

fn whole(files: &[String]) -> impl Iterator<Item = BackupId> {
    files.iter().filter_map(|name| owner(name).filter(|id| *name == file(id, MANIFEST)))
}

/// The files to delete, manifests first.
fn expired(files: Vec<String>, uid: &str, pinned: &[BackupId], keep: usize) -> Vec<String> {
    let own = |name: String| Some((owner(&name).filter(|id| id.is_of(uid) && !pinned.contains(id))?, name));
    let mut files: Vec<_> = files.into_iter().filter_map(own).collect();
    files.sort_by_key(|(id, name)| (*name != file(id, MANIFEST), std::cmp::Reverse(id.clone())));
    let whole = files.iter().filter(|(id, name)| *name == file(id, MANIFEST));
    let spared: Vec<_> = whole.map(|(id, _)| id.clone()).take(keep.saturating_sub(pinned.len())).collect();
    files.into_iter().filter(|(id, _)| !spared.contains(id)).map(|(_, name)| name).collect()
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
    fn retention_keeps_the_newest_whole_backups_and_touches_no_other_control_planes() {
        let files = [
            "1-me.0",
            "1-me.manifest",
            "2-me.0",
            "2-me.manifest",
            "3-me.0",
            "3-me.manifest.partial",
            "0-you.manifest",
            "notes",
        ];
        let files = files.iter().chain(&["0-me.manifest"]).map(|name| format!("p/c.d/{name}")).collect();
        let doomed = expired(files, "me", &[BackupId::parse("p/c.d/0-me").unwrap()], 2);
        assert_eq!(
            doomed,
            ["1-me.manifest", "3-me.0", "3-me.manifest.partial", "1-me.0"].map(|name| format!("p/c.d/{name}"))
        );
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
