//! Where backups are kept: files by name, in a folder or a bucket.

mod error;
mod s3;
mod volume;

use reqwest::Url;

pub use self::error::StoreError;
use crate::backup::store::error::{MAX_FILE, REQUEST_LIMIT};

pub enum Store {
    Volume(volume::Volume),
    Bucket(Box<s3::Bucket>),
}

impl Store {
    /// `setting` gives `url`, and for a bucket `region`, `accessKeyId`, `secretAccessKey` and `ca.crt`.
    pub fn open(setting: &dyn Fn(&str) -> Option<String>) -> Result<Self, String> {
        let expected = || "url must be file:///FOLDER or https://HOST/BUCKET[/PREFIX]".to_owned();
        let url: Url = setting("url").and_then(|url| url.parse().ok()).ok_or_else(expected)?;
        match url.scheme() {
            "file" => Ok(Self::Volume(volume::Volume::new(url.to_file_path().map_err(|()| expected())?))),
            "http" | "https" if url.path().len() > 1 => s3::Bucket::new(url, setting).map(|it| Self::Bucket(it.into())),
            _ => Err(expected()),
        }
    }

    /// The file appears whole or not at all.
    pub async fn put(&self, name: &str, content: Vec<u8>) -> Result<(), StoreError> {
        if content.len() > MAX_FILE {
            return Err(StoreError::TooLarge);
        }
        match self {
            Self::Volume(volume) => in_time(volume.put(name, &content)).await,
            Self::Bucket(bucket) => bucket.put(name, content).await,
        }
    }

    pub async fn get(&self, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
        match self {
            Self::Volume(volume) => in_time(volume.get(name)).await,
            Self::Bucket(bucket) => bucket.get(name).await,
        }
    }

    /// The names of all files under `folder`.
    pub async fn list(&self, folder: &str) -> Result<Vec<String>, StoreError> {
        match self {
            Self::Volume(volume) => in_time(volume.list(folder)).await,
            Self::Bucket(bucket) => bucket.list(folder).await,
        }
    }

    pub async fn delete(&self, name: &str) -> Result<(), StoreError> {
        match self {
            Self::Volume(volume) => in_time(volume.delete(name)).await,
            Self::Bucket(bucket) => bucket.delete(name).await,
        }
    }
}

async fn in_time<T, E: Into<StoreError>>(request: impl Future<Output = Result<T, E>>) -> Result<T, StoreError> {
    tokio::time::timeout(REQUEST_LIMIT, request).await.map_err(|_| StoreError::TimedOut)?.map_err(Into::into)
}
