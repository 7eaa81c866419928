//! A folder, such as a mounted volume.
//!
//! `object_store`'s own folders hide a file that a crash left half written, so that nothing would ever delete it.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use tokio::fs::{self, File};
use tokio::io::AsyncWriteExt;

use super::error::{MAX_FILE, StoreError};

pub struct Volume {
    root: PathBuf,
}

impl Volume {
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    pub async fn put(&self, name: &str, content: &[u8]) -> io::Result<()> {
        let path = self.root.join(name);
        let partial = self.write_beside(&path, "partial", content).await?;
        fs::rename(partial, &path).await?;
        self.sync_folder(&path).await
    }

    pub async fn create(&self, name: &str, content: &[u8]) -> io::Result<bool> {
        let path = self.root.join(name);
        // Another member may be writing the same file. Unlike a rename, a link replaces nothing.
        let partial = self.write_beside(&path, &format!("{:x}.partial", rand::random::<u64>()), content).await?;
        let linked = fs::hard_link(&partial, &path).await;
        fs::remove_file(partial).await?;
        match linked {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            other => other.and(self.sync_folder(&path).await).map(|()| true),
        }
    }

    async fn write_beside(&self, path: &Path, extension: &str, content: &[u8]) -> io::Result<PathBuf> {
        // A volume that is not mounted must not turn into a folder on the container's own disk.
        let mut folder = self.root.clone();
        for name in path.parent().and_then(|it| it.strip_prefix(&self.root).ok()).into_iter().flatten() {
            folder.push(name);
            fs::create_dir(&folder)
                .await
                .or_else(|it| if it.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(it) })?;
        }
        let partial = path.with_added_extension(extension);
        let mut file = File::create(&partial).await?;
        file.write_all(content).await?;
        file.flush().await?;
        file.sync_all().await?;
        Ok(partial)
    }

    async fn sync_folder(&self, file: &Path) -> io::Result<()> {
        File::open(file.parent().unwrap_or(&self.root)).await?.sync_all().await
    }

    pub async fn get(&self, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let path = self.root.join(name);
        match present(fs::metadata(&path).await)? {
            Some(file) if file.len() > MAX_FILE as u64 => Err(StoreError::TooLarge),
            Some(_) => Ok(present(fs::read(path).await)?),
            // A volume that is away must not pass for an empty one.
            None => Ok(fs::metadata(&self.root).await.map(|_| None)?),
        }
    }

    pub async fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        fs::metadata(&self.root).await?;
        let (mut folders, mut names) = (vec![folder.to_owned()], Vec::new());
        while let Some(folder) = folders.pop() {
            let Some(mut entries) = present(fs::read_dir(self.root.join(&folder)).await)? else { continue };
            while let Some(entry) = entries.next_entry().await? {
                let found = if entry.file_type().await?.is_dir() { &mut folders } else { &mut names };
                found.push(format!("{folder}/{}", entry.file_name().display()));
            }
        }
        Ok(names)
    }

    pub async fn delete(&self, name: &str) -> io::Result<()> {
        present(fs::remove_file(self.root.join(name)).await).map(drop)
    }
}

fn present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
