//! Keeps resource versions rising from one term to the next.
//!
//! A term starts at the clock, in microseconds. Its holder also keeps a ceiling on the Lease that it cannot reach
//! before the next renewal, so the next term starts above it even where the clocks disagree.

use jiff::Timestamp;

use crate::leader::Annotations;

pub const CEILING: &str = "fleet.airfield.dev/version-ceiling";
/// More versions than a replica can hand out between two renewals.
const HEADROOM: u64 = 20_000_000;
/// A ceiling beyond this is not one that a server wrote, and would leave no room in 63 bits.
const MAX_CEILING: u64 = 1 << 62;

pub fn ceiling(annotations: &Annotations) -> u64 {
    annotations.get(CEILING).and_then(|text| text.parse().ok()).filter(|it| *it < MAX_CEILING).unwrap_or(0)
}

fn clock(now: Timestamp) -> u64 {
    now.as_microsecond().try_into().unwrap_or(0)
}

/// The version above which a new term starts, given what the last holder left.
pub fn floor(previous: &Annotations, now: Timestamp) -> u64 {
    ceiling(previous).max(clock(now))
}

/// Called as the Lease is taken, which may start the term at the old ceiling, and as it is renewed.
pub fn raise_ceiling(annotations: &mut Annotations, taking: bool, version: u64, now: Timestamp) {
    let start = if taking { floor(annotations, now) } else { 0 };
    annotations.insert(CEILING.to_owned(), ceiling(annotations).max(start.max(version) + HEADROOM).to_string());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_term_starts_above_the_last_even_on_a_clock_that_is_behind() {
        let (mut lease, mut last) = (Annotations::new(), 0);
        for second in [1_800_000_000, 1_000, 1_000, 1_900_000_000] {
            let now = Timestamp::from_second(second).unwrap();
            let start = floor(&lease, now);
            assert!(start > last && start >= clock(now));
            raise_ceiling(&mut lease, true, 0, now);
            last = start + HEADROOM - 1;
            assert!(last < ceiling(&lease));
            raise_ceiling(&mut lease, false, last, now);
            last += HEADROOM - 1;
        }
    }
}
