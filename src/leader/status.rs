//! What a manager writes on its Leases, so that the hub can tell whether it runs.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Annotations;

/// The controllers that run under the Lease, comma-separated.
const CONTROLLERS: &str = "airfield.dev/controllers";
/// How many processes in a row have taken the Lease without keeping it for [`STABLE_AFTER`] or shutting down.
const STARTS: &str = "airfield.dev/starts";
const STABLE_AFTER: Duration = Duration::from_secs(30);
const CRASH_LOOP_STARTS: u32 = 3;

/// Reads what a manager wrote on a Lease.
pub struct LeaseStatus<'a>(pub &'a Annotations);

impl LeaseStatus<'_> {
    /// A manager of an earlier release does not name its controllers, and by default runs all.
    pub fn covers(&self, controller: &str) -> bool {
        self.0.get(CONTROLLERS).is_none_or(|names| names.split(',').any(|name| name == controller))
    }

    pub fn is_crash_looping(&self) -> bool {
        self.starts() >= CRASH_LOOP_STARTS
    }

    fn starts(&self) -> u32 {
        self.0.get(STARTS).and_then(|count| count.parse().ok()).unwrap_or(0)
    }
}

/// One process's part in the status of one Lease.
struct Writer {
    controllers: String,
    taken: Instant,
    has_renewed: bool,
}

impl Writer {
    fn new(controllers: &[&str]) -> Self {
        Self { controllers: controllers.join(","), taken: Instant::now(), has_renewed: false }
    }

    fn take(&mut self, annotations: &mut Annotations, now: Instant) {
        self.taken = now;
        // Taking the Lease again after the member was away is no restart.
        let starts = LeaseStatus(annotations).starts().saturating_add(u32::from(!self.has_renewed));
        annotations.insert(STARTS.to_owned(), starts.to_string());
        annotations.insert(CONTROLLERS.to_owned(), self.controllers.clone());
    }

    fn renew(&mut self, annotations: &mut Annotations, now: Instant, shutting_down: bool) {
        self.has_renewed = true;
        if shutting_down || now - self.taken >= STABLE_AFTER {
            annotations.remove(STARTS);
        }
    }
}

/// The callback for [`super::Elector::annotating`].
pub(super) fn writer(controllers: &[&str], shutdown: CancellationToken) -> impl Fn(&mut Annotations, bool) + use<> {
    let writer = Mutex::new(Writer::new(controllers));
    move |annotations, taking| match taking {
        true => writer.lock().take(annotations, Instant::now()),
        false => writer.lock().renew(annotations, Instant::now(), shutdown.is_cancelled()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_loop_ends_with_a_process_that_stays_up() {
        let (mut lease, now) = (Annotations::new(), Instant::now());
        let [mut first, mut second, mut third] = [(); 3].map(|()| Writer::new(&["project"]));
        for _ in 0..5 {
            first.take(&mut lease, now);
            first.renew(&mut lease, now, false);
        }
        second.take(&mut lease, now);
        assert!(!LeaseStatus(&lease).is_crash_looping());

        third.take(&mut lease, now);
        third.renew(&mut lease, now, false);
        assert!(LeaseStatus(&lease).is_crash_looping());
        third.renew(&mut lease, now + STABLE_AFTER, false);
        assert!(!LeaseStatus(&lease).is_crash_looping());
    }
}
