//! Writing, checking, reading and deleting backups in one target.

use std::collections::BTreeMap;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use k8s_openapi::api::core::v1::Secret;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::entry::Entry;
use super::listing::{MANIFEST, file, inventory_file};
use super::seal::Keys;
use super::segment::SERVER_LEASES;
use super::snapshot::Snapshot;
use super::store::Store;
use super::{BackupId, Error, Hold, Inventory, Listing, Progress, Sibling, Task};
use crate::text;

/// A part is closed once it holds this much.
const PART_BYTES: usize = 4 << 20;
/// A random name for the target, which tells two volumes at one path apart.
const ID_FILE: &str = "_id";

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
    /// The stream that has the changes after it.
    #[serde(default)]
    pub stream: Option<String>,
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
    pub(super) fn parts(&self) -> usize {
        self.parts.len()
    }

    /// About the size of its keys and values.
    pub(super) fn content_bytes(&self) -> u64 {
        (self.parts.len() * PART_BYTES) as u64
    }
}

/// Clones share the connections.
#[derive(Clone)]
pub struct Archive {
    store: Arc<Store>,
    /// Differs if the Secret has come to name another target.
    pub place: String,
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
        let store = Arc::new(Store::open(&setting).map_err(Error::Target)?);
        let place =
            checksum(["url", "endpoint", "accountName"].map(|it| setting(it).unwrap_or_default()).join(" ").as_bytes());
        Ok(Self { store, place, keys, progress: Progress::default() })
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
        self.put_json(&file(id, MANIFEST), &manifest).await?;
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
        serde_json::from_slice(&json).map_err(|_| Error::damaged(id, "its manifest cannot be read".to_owned()))
    }

    /// Reads every part, and changes nothing.
    pub async fn verify(&self, id: &BackupId, manifest: &Manifest) -> Result<(), Error> {
        for index in 0..manifest.parts.len() {
            self.part(Task::Verifying, id, manifest, index).await?;
        }
        Ok(())
    }

    pub(super) async fn part(
        &self,
        task: Task,
        id: &BackupId,
        manifest: &Manifest,
        index: usize,
    ) -> Result<Vec<Entry>, Error> {
        self.progress.set(task, id, index, Some(manifest.parts.len()));
        let (name, fault) = (file(id, index), |what| Error::damaged(id, format!("part {index} {what}")));
        let sealed = self.store.get(&name).await?.ok_or_else(|| fault("is missing"))?;
        if manifest.parts.get(index) != Some(&checksum(&sealed)) {
            return Err(fault("does not match its checksum"));
        }
        self.unseal(&name, sealed).await.and_then(|part| decode(&part)).ok_or_else(|| fault("cannot be read"))
    }

    pub(super) fn report_changes(&self, id: &BackupId, segments: usize) {
        self.progress.set(Task::Replaying, id, segments, None);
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
        self.put_json(&inventory_file(project, &inventory.project_uid), inventory).await
    }

    pub async fn inventory(&self, project: &str, uid: &str) -> Result<Option<Inventory>, Error> {
        self.get_json(&inventory_file(project, uid)).await
    }

    /// The same on two members exactly if they have one target and seal with one key. It tells nothing of either.
    pub async fn fingerprint(&self) -> Result<String, Error> {
        loop {
            match self.store.get(ID_FILE).await? {
                Some(id) => return Ok(self.keys.fingerprints(&id).next().unwrap_or_default()),
                None => self.store.create(ID_FILE, hex::encode(rand::random::<[u8; 16]>()).into()).await?,
            };
        }
    }

    /// Whether this is the target that had `fingerprint`, also if the key has been rotated since.
    pub async fn had_fingerprint(&self, fingerprint: &str) -> Result<bool, Error> {
        Ok(self.store.get(ID_FILE).await?.is_some_and(|id| self.keys.fingerprints(&id).any(|it| it == fingerprint)))
    }

    pub async fn put_json(&self, name: &str, value: &impl Serialize) -> Result<(), Error> {
        let sealed = self.seal(name, serde_json::to_vec(value).map_err(|_| Error::Seal)?).await?;
        Ok(self.store.put(name, sealed).await?)
    }

    /// Returns false, and writes nothing, if the file exists.
    pub async fn create_json(&self, name: &str, value: &impl Serialize) -> Result<bool, Error> {
        self.create(name, serde_json::to_vec(value).map_err(|_| Error::Seal)?).await
    }

    pub async fn get_json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        let parse = |json: Vec<u8>| serde_json::from_slice(&json).map_err(|_| Error::BadFile(name.to_owned()));
        self.get(name).await?.map(parse).transpose()
    }

    pub async fn remove(&self, name: &str) -> Result<(), Error> {
        Ok(self.store.delete(name).await?)
    }

    pub(super) async fn create(&self, name: &str, content: Vec<u8>) -> Result<bool, Error> {
        Ok(self.store.create(name, self.seal(name, content).await?).await?)
    }

    pub(super) async fn get(&self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        let Some(sealed) = self.store.get(name).await? else { return Ok(None) };
        self.unseal(name, sealed).await.map(Some).ok_or_else(|| Error::BadFile(name.to_owned()))
    }

    pub(super) async fn names(&self, folder: &str) -> Result<Vec<String>, Error> {
        Ok(self.store.list(folder).await?)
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

fn checksum(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

/// One byte for `expires`, then key and value, each after its length in four bytes.
fn encode(entry: &Entry, part: &mut Vec<u8>) {
    part.push(entry.expires.into());
    for field in [&entry.key[..], entry.value.as_deref().unwrap_or_default()] {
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
        entries.push(Entry { expires: *expires != 0, key: field(&mut part)?, value: Some(field(&mut part)?) });
    }
    Some(entries)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reconcile::manifest::{secret_data, string_map};

    impl Archive {
        /// Each letter of `keys` stands for one.
        pub fn in_folder(folder: &std::path::Path, keys: &str) -> Self {
            let key = String::from_iter(keys.chars().map(|letter| letter.to_string().repeat(32) + "\n"));
            let settings = string_map([("key", &key), ("url", &format!("file://{}", folder.display()))]);
            Self::open(&Secret { data: Some(secret_data(&settings)), ..Secret::default() }).unwrap()
        }
    }

    #[tokio::test]
    async fn a_target_is_known_again_after_a_new_key_but_not_when_it_is_empty() {
        let [one, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let first = Archive::in_folder(one.path(), "a").fingerprint().await.unwrap();
        for (folder, keys, is_same) in [(&one, "ba", true), (&one, "b", false), (&other, "a", false)] {
            assert_eq!(Archive::in_folder(folder.path(), keys).had_fingerprint(&first).await.unwrap(), is_same);
        }
    }

    #[test]
    fn entries_read_back_and_a_cut_one_is_noticed() {
        let entries = [(b"a", true), (b"b", false)].map(|(key, expires)| Entry {
            key: key.to_vec(),
            value: Some(vec![0; 3]),
            expires,
        });
        let mut part = Vec::new();
        entries.iter().for_each(|entry| encode(entry, &mut part));
        assert_eq!(decode(&part).unwrap(), entries);
        assert_eq!(decode(&part[..part.len() - 1]), None);
    }
}
