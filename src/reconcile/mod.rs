//! What every reconciler needs: caches, a work queue, Events and careful writes.

mod cache;
mod decoded;
mod events;
mod fair;
mod follow;
pub mod manifest;
mod pace;
mod queue;
mod slots;
mod write;

pub use cache::{Cache, Key, Watched};
pub use decoded::Decoded;
pub use events::Recorder;
pub use follow::{Seen, follow_changes};
pub use queue::{Next, Queue};
pub use slots::{Slot, Slots};
pub use write::{
    add_finalizer, apply_status, delete_exactly, has_finalizer, is_deleting, is_outdated, is_status_applied,
    remove_finalizer,
};
