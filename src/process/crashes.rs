//! How a program ended, and whether it keeps crashing. Both runtimes use these rules.

use std::time::Duration;

use rustix::process::Signal;

/// Two crashes within this time are a crash loop.
const WINDOW: Duration = Duration::from_mins(5);
/// Longer than a controller waits for its predecessor's Lease, before it starts the work that may crash it.
const MIN_UPTIME: Duration = Duration::from_secs(30);

/// Whether an instance that passes its probe is in a crash loop. It leaves one by outlasting its last run by far.
pub fn is_looping(crashes: u32, last_run: Duration, uptime: Duration) -> bool {
    crashes >= 2 && last_run < WINDOW && uptime < (last_run * 2).clamp(MIN_UPTIME, WINDOW)
}

/// The message for such an instance, from that of its last crash.
pub fn looping(last_crash: &str) -> String {
    format!("{last_crash}; it keeps crashing")
}

/// A killed program's log does not say why it ended, so the message names the signal.
pub fn killed(signal: i32) -> String {
    let names = [
        (Signal::HUP, "SIGHUP"),
        (Signal::INT, "SIGINT"),
        (Signal::QUIT, "SIGQUIT"),
        (Signal::ILL, "SIGILL"),
        (Signal::ABORT, "SIGABRT"),
        (Signal::BUS, "SIGBUS"),
        (Signal::KILL, "SIGKILL"),
        (Signal::SEGV, "SIGSEGV"),
        (Signal::PIPE, "SIGPIPE"),
        (Signal::TERM, "SIGTERM"),
    ];
    match names.iter().find(|(known, _)| known.as_raw() == signal) {
        Some((_, name)) => format!("was killed by {name}"),
        None => format!("was killed by signal {signal}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_lasts_through_each_run_whatever_its_length() {
        let looping = |crashes, last, up| is_looping(crashes, Duration::from_secs(last), Duration::from_secs(up));
        for run in [0, 1, 17, 100, 299] {
            assert!(looping(2, run, run), "{run}");
        }
        assert!(!looping(1, 1, 0), "one crash is no loop");
        assert!(!looping(9, 300, 0), "nor is one after a long run");
        assert!(!looping(9, 1, 30) && !looping(9, 100, 200) && !looping(9, 299, 300));
    }
}
