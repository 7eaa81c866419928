//! Waiting for work that goes on without the command that asked for it.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::Result;

const POLL: Duration = Duration::from_millis(250);
/// How long a problem must last to end the wait. The hub may be back in a moment, and the status may still show what
/// has just been put right.
const GRACE: Duration = Duration::from_secs(30);

#[derive(Debug, PartialEq)]
pub enum Step<T> {
    Done(T),
    /// What is being waited for.
    Waiting(String),
}

/// Looks until the work is done, and shows a person each new step.
pub async fn follow<T>(look: impl AsyncFn() -> Result<Step<T>>) -> Result<T> {
    let (mut shown, mut last_well) = (String::new(), Instant::now());
    loop {
        let progress = match look().await {
            Ok(Step::Done(outcome)) => return Ok(outcome),
            Ok(Step::Waiting(progress)) => {
                last_well = Instant::now();
                progress
            }
            Err(problem) if last_well.elapsed() < GRACE => format!("{problem:#}"),
            Err(problem) => return Err(problem),
        };
        if progress != shown && std::io::stderr().is_terminal() {
            eprintln!("{progress}");
        }
        shown = progress;
        tokio::time::sleep(POLL).await;
    }
}
