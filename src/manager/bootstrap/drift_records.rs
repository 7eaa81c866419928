//! What is remembered of each Continuous config on each control plane. After a restart, one round of applies that
//! change nothing brings it back.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::apply::Settled;
use super::outcome::Cause;
use crate::reconcile::Key;

/// How often the objects are compared with the manifests.
pub const PERIOD: Duration = Duration::from_secs(30);
/// One failure may be a dropped connection, so it is reported only if it repeats after this.
const SECOND_TRY: Duration = Duration::from_secs(3);

struct Record {
    settled: Settled,
    due: Instant,
    failures: u32,
    /// The number of the run whose objects could not be put back, and why.
    failure: Option<(i64, Cause)>,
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

    pub fn succeed(&self, key: Key, settled: Settled) {
        self.0.lock().insert(key, Record { settled, due: Instant::now() + PERIOD, failures: 0, failure: None });
    }

    pub fn fail(&self, key: Key, run: i64, cause: Cause) {
        let mut all = self.0.lock();
        let failures = all.get(&key).map_or(1, |record| record.failures + 1);
        let (due, failure) = (Instant::now() + SECOND_TRY, (failures > 1).then_some((run, cause)));
        all.insert(key, Record { settled: Settled::default(), due, failures, failure });
    }

    pub fn failure(&self, key: &Key) -> Option<(i64, Cause)> {
        self.0.lock().get(key)?.failure.clone()
    }

    pub fn forget(&self, key: &Key) {
        self.0.lock().remove(key);
    }
}
