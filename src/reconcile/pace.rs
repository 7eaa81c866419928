//! Bounds the bytes that controllers write for one project.
//!
//! etcd stores the whole object for each change of its status, and one small write by a tenant can change the status
//! of many large objects. The hub's quota sees only that one write.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// The same as a project's default quota on the hub.
const BYTES_PER_SECOND: f64 = (256 << 10) as f64;
const BURST: Duration = Duration::from_secs(64);

static PACE: LazyLock<Mutex<Pace>> = LazyLock::new(Mutex::default);

/// Returns when `bytes` may be written for `project`.
pub async fn turn(project: &str, bytes: usize) {
    let now = Instant::now();
    let due = PACE.lock().reserve(project, bytes, now);
    if due > now {
        sleep_until(due).await;
    }
}

/// For each project, when its rate will have covered all that was written.
#[derive(Default)]
struct Pace(HashMap<String, Instant>);

impl Pace {
    fn reserve(&mut self, project: &str, bytes: usize, now: Instant) -> Instant {
        self.0.retain(|_, covered_at| *covered_at > now);
        let covered_at = self.0.entry(project.to_owned()).or_insert(now);
        *covered_at += Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND);
        now + (*covered_at - now).saturating_sub(BURST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_burst_a_project_waits_and_no_other_does() {
        let (mut pace, now) = (Pace::default(), Instant::now());
        let waits: Vec<_> = (0..18).map(|_| (pace.reserve("busy", 1 << 20, now) - now).as_secs()).collect();
        assert_eq!(waits[15..], [0, 4, 8]);
        assert_eq!(pace.reserve("quiet", 1 << 20, now), now);
        pace.reserve("late", 1, now + 2 * BURST);
        assert_eq!(pace.0.len(), 1);
    }
}
