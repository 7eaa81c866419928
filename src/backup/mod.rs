//! Backups of control planes: their format, where they are kept, and reading and writing etcd.
//!
//! A backup holds every key of the datastore at one revision, in sealed parts, and a sealed manifest
//! with the parts' checksums, the control plane's keys and its definition. The manifest is written
//! last and deleted first, so a backup exists exactly when it is whole.

mod archive;
mod entry;
mod id;
mod inventory;
mod listing;
mod progress;
mod seal;
pub mod seed;
mod snapshot;
mod store;

pub use archive::{Archive, Contents, Manifest};
pub use id::BackupId;
pub use inventory::{Inventory, Sibling};
pub use listing::{Hold, Listing};
pub use progress::{Position, Progress, Task};
pub use snapshot::Snapshot;
use store::StoreError;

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
    #[error("the inventory of project {0} cannot be opened: it is damaged, or was made with another key")]
    BadInventory(String),
    #[error("cannot encrypt the backup")]
    Seal,
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Etcd(#[from] crate::etcd::Error),
}
