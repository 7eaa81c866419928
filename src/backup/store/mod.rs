//! Where backups are kept: files by name, in a folder or a bucket.

mod bucket;
mod error;
mod settings;
mod transport;
mod volume;

use reqwest::Url;

pub use self::error::StoreError;
use self::settings::{Setting, URL_FORMS};
use crate::backup::store::error::{MAX_FILE, REQUEST_LIMIT};

pub enum Store {
    Volume(volume::Volume),
    Bucket(bucket::Bucket),
}

impl Store {
    pub fn open(setting: Setting<'_>) -> Result<Self, String> {
        let url: Url = setting("url").and_then(|url| url.parse().ok()).ok_or(URL_FORMS)?;
        match url.scheme() {
            "file" => Ok(Self::Volume(volume::Volume::new(url.to_file_path().map_err(|()| URL_FORMS)?))),
            _ => settings::bucket(&url, setting).map(Self::Bucket),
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

    /// As `put`, if there is no such file. Of several who try at once, one gets true.
    pub async fn create(&self, name: &str, content: Vec<u8>) -> Result<bool, StoreError> {
        if content.len() > MAX_FILE {
            return Err(StoreError::TooLarge);
        }
        match self {
            Self::Volume(volume) => in_time(volume.create(name, &content)).await,
            Self::Bucket(bucket) => bucket.create(name, content).await,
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
