//! The latest changes to the view, from which standbys follow it.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::entry::Entry;

/// A standby that is further behind gets a snapshot.
const MAX_BYTES: usize = 32 << 20;
/// The least that an entry counts for.
const MIN_WEIGHT: usize = 256;

/// Two replicas at the same position have the same view.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Position {
    /// The first version of the term in which the batch was made.
    pub term: u64,
    /// Counts the batches, across terms.
    pub index: u64,
}

/// Entries that readers see all at once.
#[derive(Debug)]
pub struct Batch {
    pub position: Position,
    pub entries: Vec<Entry>,
}

impl Batch {
    fn weight(&self) -> usize {
        let bytes = |entry: &Entry| match entry {
            Entry::Put(object) | Entry::Hidden(_, object) => object.json_len(),
            Entry::Foreign(.., state) => state.0.as_ref().map_or(0, |foreign| foreign.json.len()),
            _ => 0,
        };
        self.entries.iter().map(|entry| bytes(entry).max(MIN_WEIGHT)).sum()
    }
}

#[derive(Default)]
pub struct Log {
    /// The position before the first batch.
    start: Position,
    /// Each with the view's version after it.
    batches: VecDeque<(u64, Arc<Batch>)>,
    weight: usize,
}

impl Log {
    pub(super) fn starting_at(start: Position) -> Self {
        Self { start, ..Self::default() }
    }

    pub fn end(&self) -> Position {
        self.batches.back().map_or(self.start, |(_, batch)| batch.position)
    }

    /// `None` if the position is too old, or is not on this log.
    pub fn after(&self, position: Position) -> Option<impl Iterator<Item = &Arc<Batch>>> {
        let known = usize::try_from(position.index.checked_sub(self.start.index)?).ok()?;
        let own = if known == 0 { self.start } else { self.batches.get(known - 1)?.1.position };
        (own == position).then(|| self.batches.range(known..).map(|(_, batch)| batch))
    }

    pub(super) fn append(&mut self, batch: Batch, version: u64) {
        self.weight += batch.weight();
        self.batches.push_back((version, Arc::new(batch)));
        while self.weight > MAX_BYTES && self.batches.len() > 1 {
            self.drop_oldest();
        }
    }

    pub(super) fn compact(&mut self, version: u64) {
        while self.batches.front().is_some_and(|(after, _)| *after <= version) {
            self.drop_oldest();
        }
    }

    fn drop_oldest(&mut self) {
        if let Some((_, batch)) = self.batches.pop_front() {
            (self.start, self.weight) = (batch.position, self.weight - batch.weight());
        }
    }
}
