//! What every reconciler needs: caches, a work queue, Events and careful writes.

mod cache;
mod decoded;
mod events;
mod fair;
mod follow;
mod key;
pub mod manifest;
pub mod own_role;
pub mod pace;
mod patch;
mod queue;
pub mod rbac;
pub mod renewal;
mod slots;
mod source_watches;
mod write;

pub use cache::{Cache, Watched};
pub use decoded::Decoded;
pub use events::EventRecorder;
pub use follow::{Seen, follow_changes};
pub use key::Key;
pub use patch::{MetadataPatch, StatusPatch, field_patch};
pub use queue::{Next, Queue};
pub use slots::{Slot, Slots};
pub use source_watches::SourceWatches;
pub use write::{
    add_finalizer, apply_status, delete_exactly, has_finalizer, is_deleting, is_outdated, is_status_applied, outdated,
    put, remove_finalizer,
};
