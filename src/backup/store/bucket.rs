//! A bucket of S3, Google Cloud Storage or Azure Blob Storage, or of anything that speaks S3.

use futures::TryStreamExt;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};

use super::error::{MAX_FILE, StoreError};

pub struct Bucket(PrefixStore<Box<dyn ObjectStore>>);

impl Bucket {
    pub fn new(store: Box<dyn ObjectStore>, prefix: Path) -> Self {
        Self(PrefixStore::new(store, prefix))
    }

    pub async fn put(&self, name: &str, content: Vec<u8>) -> Result<(), StoreError> {
        self.0.put(&name.into(), content.into()).await?;
        Ok(())
    }

    pub async fn create(&self, name: &str, content: Vec<u8>) -> Result<bool, StoreError> {
        match self.0.put_opts(&name.into(), content.into(), PutMode::Create.into()).await {
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            other => Ok(other.map(|_| true)?),
        }
    }

    pub async fn get(&self, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
        match present(self.0.get(&name.into()).await)? {
            Some(file) if file.meta.size > MAX_FILE as u64 => Err(StoreError::TooLarge),
            Some(file) => Ok(Some(file.bytes().await?.into())),
            None => Ok(None),
        }
    }

    pub async fn delete(&self, name: &str) -> Result<(), StoreError> {
        present(self.0.delete(&name.into()).await).map(drop)
    }

    pub async fn list(&self, folder: &str) -> Result<Vec<String>, StoreError> {
        Ok(self.0.list(Some(&folder.into())).map_ok(|file| file.location.to_string()).try_collect().await?)
    }
}

/// A bucket that does not exist must not pass for an empty one.
fn present<T>(result: object_store::Result<T>) -> Result<Option<T>, StoreError> {
    let is_absent = matches!(result, Err(object_store::Error::NotFound { .. }));
    match result.map_err(StoreError::from) {
        Err(StoreError::Refused { code, .. })
            if is_absent && !["NoSuchBucket", "ContainerNotFound"].contains(&&*code) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}
