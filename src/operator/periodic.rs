//! Recurring work that talks to the hosted cluster, which may be slow, so it runs beside the operator's passes.

use std::time::Duration;

use futures::FutureExt;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::Error;
use crate::backoff::Backoff;
use crate::telemetry::chain;

const TIMEOUT: Duration = Duration::from_secs(120);
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(25));
/// After this many failures in a row, the error is reported.
const FAILURE_THRESHOLD: u32 = 5;

#[derive(Default)]
pub struct PeriodicTask {
    task: Option<AbortOnDropHandle<Result<(), Error>>>,
    /// What the last run was for, and when the next one is due.
    last: Option<(String, Instant)>,
    failures: u32,
    error: String,
    /// For one run, if not the usual.
    timeout: Option<Duration>,
    pub has_succeeded: bool,
}

impl PeriodicTask {
    pub fn within(timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..Self::default() }
    }

    /// Starts `work` if `input` has changed, `interval` has passed, or a failure is due for another try.
    pub fn drive<F>(&mut self, input: &str, interval: Duration, work: impl FnOnce() -> F)
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        if let Some(task) = &mut self.task {
            let Some(outcome) = task.now_or_never() else { return };
            self.task = None;
            match outcome.map_err(|error| chain(&error)).and_then(|result| result.map_err(|error| describe(&error))) {
                Ok(()) => (self.failures, self.has_succeeded) = (0, true),
                Err(error) => {
                    tracing::warn!(error, "a periodic task failed");
                    (self.failures, self.error) = (self.failures.saturating_add(1), error);
                    if let Some((_, due)) = &mut self.last {
                        *due = Instant::now() + BACKOFF.delay(self.failures - 1);
                    }
                }
            }
        }
        if self.last.as_ref().is_none_or(|(last, due)| last != input || *due <= Instant::now()) {
            self.last = Some((input.to_owned(), Instant::now() + interval));
            let work = tokio::time::timeout(self.timeout.unwrap_or(TIMEOUT), work());
            self.task = Some(AbortOnDropHandle::new(tokio::spawn(async { work.await? })));
        }
    }

    /// The error that keeps coming back.
    pub fn lasting_error(&self) -> Option<&str> {
        (self.failures >= FAILURE_THRESHOLD).then_some(&self.error)
    }
}

fn describe(error: &Error) -> String {
    error.problem().map_or_else(|| chain(error), |problem| problem.message)
}
