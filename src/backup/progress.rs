//! How far a backup or restore has come.

use std::sync::Arc;

use parking_lot::Mutex;

use super::BackupId;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Task {
    Taking,
    Verifying,
    Loading,
    Replaying,
    Deleting,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Position {
    pub task: Task,
    pub backup: BackupId,
    /// The files that are done, and how many there are, if that is known.
    pub done: usize,
    pub total: Option<usize>,
}

/// Set by an [`Archive`](super::Archive) as it works. Clones share the value.
#[derive(Clone, Default)]
pub struct Progress(Arc<Mutex<Option<Position>>>);

impl Progress {
    pub fn get(&self) -> Option<Position> {
        self.0.lock().clone()
    }

    pub(super) fn set(&self, task: Task, backup: &BackupId, done: usize, total: Option<usize>) {
        *self.0.lock() = Some(Position { task, backup: backup.clone(), done, total });
    }
}
