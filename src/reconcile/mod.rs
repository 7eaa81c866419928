//! What every reconciler needs: caches, a work queue, Events and careful writes.

mod cache;
mod events;
mod follow;
pub mod manifest;
mod queue;
mod write;

pub use cache::{Cache, Key, Watched};
pub use events::Recorder;
pub use follow::{Seen, follow_changes};
pub use queue::{Next, Queue};
pub use write::{
    add_finalizer, apply_status, delete_exactly, has_finalizer, is_deleting, is_outdated, is_status_applied,
    remove_finalizer,
};
