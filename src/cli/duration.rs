//! Flags that take a duration.

use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::SignedDuration;

/// A parser for clap, which puts the flag and the value before the message.
pub fn within(seconds: RangeInclusive<u64>) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    move |text| {
        let parsed: SignedDuration = text.parse().map_err(|_| "expected a number with s, m or h, such as 30m")?;
        let show = |seconds: &u64| format!("{:#}", SignedDuration::from_secs(seconds.cast_signed()));
        let allowed = Duration::from_secs(*seconds.start())..=Duration::from_secs(*seconds.end());
        let duration = Duration::try_from(parsed).ok().filter(|it| allowed.contains(it));
        duration.ok_or_else(|| format!("expected from {} to {}", show(seconds.start()), show(seconds.end())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_says_what_to_type() {
        let parse = within(60..=3600);
        assert_eq!(parse("1m30s"), Ok(Duration::from_secs(90)));
        assert_eq!(parse("30").unwrap_err(), "expected a number with s, m or h, such as 30m");
        for text in ["8h", "1h500ms", "59s", "-5m"] {
            assert_eq!(parse(text).unwrap_err(), "expected from 1m to 1h");
        }
    }
}
