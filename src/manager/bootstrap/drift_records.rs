//! What is remembered of each Continuous config on each control plane. After a restart, one round of applies that
//! change nothing brings it back.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::active_runs::Run;
use super::apply::Settled;
use super::outcome::{Cause, Outcome};
use crate::reconcile::Key;

/// How often the objects are compared with the manifests.
pub const PERIOD: Duration = Duration::from_secs(30);
/// One failure may be a dropped connection, so it is reported only if it repeats after this.
const SECOND_TRY: Duration = Duration::from_secs(3);

struct Record {
    settled: Settled,
    due: Instant,
    has_failed: bool,
    /// The number of the run that was last checked, and what came of it.
    outcome: Option<(i64, Outcome)>,
}

/// By `Run::key`.
#[derive(Default)]
pub struct DriftRecords(Mutex<HashMap<Key, Record>>);

impl DriftRecords {
    pub fn settled(&self, key: &Key) -> Settled {
        self.0.lock().get(key).map(|record| record.settled.clone()).unwrap_or_default()
    }

    pub fn time_left(&self, key: &Key) -> Duration {
        self.0.lock().get(key).map_or(Duration::ZERO, |record| record.due.saturating_duration_since(Instant::now()))
    }

    pub fn succeed(&self, run: &Run, settled: Settled) {
        let outcome = Some((run.number, Outcome::Succeeded));
        self.0.lock().insert(run.key(), Record { settled, due: Instant::now() + PERIOD, has_failed: false, outcome });
    }

    pub fn fail(&self, run: &Run, cause: Cause) {
        let mut all = self.0.lock();
        let (settled, repeats) =
            all.remove(&run.key()).map(|record| (record.settled, record.has_failed)).unwrap_or_default();
        let due = Instant::now() + if repeats { PERIOD } else { SECOND_TRY };
        let outcome = repeats.then_some((run.number, Outcome::Failed(cause)));
        all.insert(run.key(), Record { settled, due, has_failed: true, outcome });
    }

    pub fn outcome(&self, run: &Run) -> Option<(i64, Outcome)> {
        self.0.lock().get(&run.key())?.outcome.clone()
    }

    pub fn forget(&self, key: &Key) {
        self.0.lock().remove(key);
    }
}
