//! Exponential backoff.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// After this many doublings, any delay has reached its maximum.
const MAX_DOUBLINGS: u32 = 32;

#[derive(Clone, Copy)]
pub struct Backoff(ExponentialBuilder);

impl Backoff {
    pub const fn new(first: Duration, max: Duration) -> Self {
        Self(ExponentialBuilder::new().with_min_delay(first).with_max_delay(max).without_max_times())
    }

    /// The delay after a failure that follows `earlier_failures` others in a row.
    pub fn delay(self, earlier_failures: u32) -> Duration {
        self.0.build().nth(earlier_failures.min(MAX_DOUBLINGS) as usize).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_the_maximum() {
        let backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(300));
        assert_eq!([0, 1, 7, 8, u32::MAX].map(|failures| backoff.delay(failures).as_secs()), [2, 4, 256, 300, 300]);
    }
}
