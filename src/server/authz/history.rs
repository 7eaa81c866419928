//! When each caller's rights last changed.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::api::kinds::Kind;
use crate::view::View;
use crate::view::query::Visible;

/// Beyond this all are forgotten, and watches that resume from before then get 410.
pub(super) const MAX_SCOPES: usize = 50_000;
/// The user's name alone is the key, so that a change of groups counts as a change of rights.
pub(super) type Scope = (String, Kind, Option<String>);

#[derive(Default)]
pub struct RightsHistory(Mutex<Remembered>);

#[derive(Default)]
struct Remembered {
    pub(super) by_scope: HashMap<Scope, (Arc<Visible>, Arc<AtomicU64>)>,
    pub(super) forgotten_at: u64,
}

impl RightsHistory {
    /// `first_since` counts if nothing is remembered of the scope.
    pub(super) fn record(
        &self,
        view: &View,
        scope: Scope,
        visible: Visible,
        first_since: u64,
    ) -> (Arc<Visible>, u64, Arc<AtomicU64>) {
        let mut remembered = self.0.lock();
        if remembered.by_scope.len() >= MAX_SCOPES {
            view.write(|fleet| {
                let now = fleet.tick();
                remembered.by_scope.drain().for_each(|(_, (_, since))| since.store(now, Ordering::SeqCst));
                remembered.forgotten_at = now;
            });
        }
        let (visible, first_since) = (Arc::new(visible), first_since.max(remembered.forgotten_at));
        let (known, since) =
            remembered.by_scope.entry(scope).or_insert_with(|| (visible.clone(), Arc::new(first_since.into())));
        if *known != visible {
            *known = visible;
            view.write(|fleet| since.store(fleet.tick(), Ordering::SeqCst));
        }
        (known.clone(), since.load(Ordering::SeqCst), since.clone())
    }
}
