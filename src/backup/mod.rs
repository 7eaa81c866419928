//! Backups of control planes: their format, where they are kept, and reading and writing etcd.
//!
//! A backup holds every key of the datastore at one revision, in sealed parts, and a sealed manifest
//! with the parts' checksums, the control plane's keys and its definition. The manifest is written
//! last and deleted first, so a backup exists exactly when it is whole. A stream holds the changes after that revision.

mod archive;
mod encryption;
mod entry;
mod id;
mod inventory;
mod listing;
mod load;
mod moment;
mod owners;
mod point;
mod progress;
mod seal;
pub mod seed;
mod segment;
mod snapshot;
mod store;
mod stream;

pub use archive::{Archive, Contents, Manifest};
pub use encryption::{ENCRYPTION_KEY, split_encryption_key};
pub use id::BackupId;
pub use inventory::{Inventory, Sibling};
pub use listing::{Hold, Listing};
pub use load::{Loader, lasting_keys};
pub use moment::Moment;
pub use owners::Decision;
pub use point::Point;
pub use progress::{Position, Progress, Task};
pub use segment::{Pending, Readers, Segment};
pub use snapshot::Snapshot;
use store::StoreError;
pub use stream::Cursor;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Secret airfield-system/airfield-backup on the member: {0}")]
    Target(String),
    #[error("backup {0} does not exist")]
    NotFound(BackupId),
    #[error("backup {id} is damaged: {fault}")]
    Damaged { id: BackupId, fault: String },
    #[error("backup {0} cannot be opened: it is damaged, or was made with another key")]
    Unreadable(BackupId),
    #[error("{0} in the backup target cannot be opened: it is damaged, or was made with another key")]
    BadFile(String),
    #[error("cannot encrypt the backup")]
    Seal,
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Etcd(#[from] crate::etcd::Error),
}

impl Error {
    fn damaged(id: &BackupId, fault: String) -> Self {
        Self::Damaged { id: id.clone(), fault }
    }
}
