//! Fleets, clusters and processes for tests, all driven through the built binary.
//!
//! | A test that | takes |
//! |---|---|
//! | only adds objects, under [`unique`] names | [`Fleet::shared`] |
//! | stops, freezes, reconfigures or removes a part of the fleet | [`Fleet::exclusive`] |
//! | does lasting damage, or needs another shape | [`Fleet::private`] (slow) |
//! | needs one cluster with nothing on it | [`Cluster::bare`] |
//! | needs pods | [`Lab::take`] |
//!
//! Whatever was started ends with the test binary, however that ends. After a failure the logs are kept.

mod cluster;
mod command;
mod fleet;
mod http;
mod https;
pub mod lab;
mod metrics;
mod objects;
mod path;
mod scratch;
mod tools;
mod watch;

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

pub use cluster::{Bare, Cluster};
pub use command::{Cmd, Process, airfield};
pub use fleet::Fleet;
pub use https::Https;
pub use lab::Lab;
pub use metrics::assert_documented_metrics;
pub use objects::{awaited, condition, gone};
pub use path::path_of;
pub use scratch::{scratch_dir, scratch_file};
use tokio::time::{Instant, sleep, timeout_at};
pub use tools::{binaries, free_port, go, go_module, go_program, repository, search_path, tool};
pub use watch::Watch;

pub use self::http::{Caller, Http, Response};

/// How long anything may take. Only a failing test waits this long.
pub const DEADLINE: Duration = Duration::from_secs(120);

/// A name that no other test has. With a fixed-width number, none is the start of another.
pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("{prefix}-{:04}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// Repeats `check` until it succeeds. At the deadline, panics with its last error.
pub async fn eventually<T>(what: &str, check: impl AsyncFnMut() -> anyhow::Result<T>) -> T {
    eventually_within(DEADLINE, what, check).await
}

pub async fn eventually_within<T>(limit: Duration, what: &str, mut check: impl AsyncFnMut() -> anyhow::Result<T>) -> T {
    let deadline = Instant::now() + limit;
    let mut pause = Duration::from_millis(25);
    let mut last = anyhow::anyhow!("the check never returned");
    while Instant::now() < deadline {
        match timeout_at(deadline, check()).await {
            Ok(Ok(value)) => return value,
            Ok(Err(error)) => last = error,
            Err(_) => break,
        }
        sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(500));
    }
    panic!("timed out waiting for {what}: {last:#}")
}
