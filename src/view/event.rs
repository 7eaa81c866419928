//! One change to a served object.

use std::sync::Arc;

use crate::view::object::Object;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Added,
    Modified,
    Deleted,
}

impl Change {
    pub fn name(self) -> &'static str {
        match self {
            Self::Added => "ADDED",
            Self::Modified => "MODIFIED",
            Self::Deleted => "DELETED",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Event {
    pub change: Change,
    /// Its version is the event's. After a deletion it is the last state.
    pub object: Arc<Object>,
    pub previous: Option<Arc<Object>>,
}
