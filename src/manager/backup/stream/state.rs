//! What the streams, the backups and the moves of one manager tell each other. None of it needs to outlive it.

use std::collections::HashMap;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::reconcile::{Key, Queue};

/// So many segments after a backup call for the next, which bounds the time that a restore takes.
const MAX_SEGMENTS: usize = 5000;

pub struct Streams {
    pub(super) queue: Queue,
    /// The backup controller's.
    pub backups: Queue,
    states: Mutex<HashMap<Key, watch::Sender<State>>>,
}

#[derive(Default)]
pub struct State {
    /// The name of a stream that takes no more changes.
    pub ended: Option<String>,
    /// The revision up to which the running stream is in the target.
    pub uploaded: i64,
    /// The time up to which the last stream is known to be whole.
    pub saved: Option<Timestamp>,
    /// The revision that somebody waits for.
    pub wanted: i64,
    /// How many there are since the last backup.
    pub segments: usize,
    /// Since when changes may be missing from the target.
    pub behind: Option<Timestamp>,
    pub ledger_version: u64,
    /// Whether the ledger names a backup that the target has lost.
    is_ledger_stale: bool,
}

impl State {
    pub fn is_long(&self) -> bool {
        self.segments >= MAX_SEGMENTS
    }
}

impl Default for Streams {
    fn default() -> Self {
        let [queue, backups] = ["backup-stream", "backup"].map(|name| Queue::new(name).without_timeout());
        Self { queue, backups, states: Mutex::default() }
    }
}

impl Streams {
    pub(super) fn state(&self, key: &Key) -> watch::Sender<State> {
        self.states.lock().entry(key.clone()).or_default().clone()
    }

    fn holds(&self, key: &Key, test: impl FnOnce(&State) -> bool) -> bool {
        self.states.lock().get(key).is_some_and(|state| test(&state.borrow()))
    }

    pub(super) fn forget(&self, key: &Key) {
        let mut states = self.states.lock();
        if states.get(key).is_some_and(|state| !state.borrow().is_ledger_stale) {
            states.remove(key);
        }
    }

    pub(super) fn oldest_lag(&self) -> Option<Timestamp> {
        self.states.lock().values().filter_map(|state| state.borrow().behind).min()
    }

    /// No change that is made from now on goes to this stream.
    pub fn end(&self, key: &Key, stream: &str) {
        self.state(key).send_modify(|it| it.ended = Some(stream.to_owned()));
        self.backups.push(key.clone());
    }

    pub fn has_ended(&self, key: &Key, stream: &str) -> bool {
        self.holds(key, |it| it.ended.as_deref() == Some(stream))
    }

    pub fn is_long(&self, key: &Key) -> bool {
        self.holds(key, State::is_long)
    }

    pub fn note_ledger(&self, key: &Key, has_new_backup: bool) {
        self.state(key).send_modify(|it| {
            it.ledger_version += 1;
            it.segments = if has_new_backup { 0 } else { it.segments };
        });
        self.queue.push(key.clone());
    }

    pub fn doubt_ledger(&self, key: &Key) {
        self.state(key).send_modify(|it| it.is_ledger_stale = true);
        self.backups.push(key.clone());
    }

    pub fn take_doubt(&self, key: &Key) -> bool {
        let state = self.states.lock().get(key).cloned();
        state.is_some_and(|state| state.send_if_modified(|it| std::mem::take(&mut it.is_ledger_stale)))
    }

    /// Returns once the target has every change up to `revision`, which may be never.
    pub async fn flush(&self, key: &Key, revision: i64) {
        let state = self.state(key);
        state.send_modify(|it| it.wanted = revision);
        // The sender is held here, so this cannot fail.
        let _ = state.subscribe().wait_for(|it| it.uploaded >= revision).await;
    }
}
