//! The lengths of time in a spec, such as `1h30m`.

use std::time::Duration;

use serde_json::{Value, json};

/// The validation rules of such a field.
pub fn rules() -> Value {
    json!([{
        "rule": r"self.matches(r'^(\d{1,4}d)?(\d{1,4}h)?(\d{1,4}m)?(\d{1,4}s)?$')",
        "message": "must be whole days, hours, minutes and seconds in that order, such as 1d, 1h30m or 90s",
    }, {
        "rule": r"!self.matches(r'^(0+[dhm])*(0*\ds)?$')",
        "message": "must be at least 10s",
    }])
}

pub fn parse(text: &str) -> Option<Duration> {
    let units = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400)];
    let seconds = |part: &str| {
        units.iter().find_map(|(unit, size)| Some(u64::from(part.strip_suffix(*unit)?.parse::<u16>().ok()?) * size))
    };
    let parts = text.split_inclusive(char::is_alphabetic);
    parts.map(seconds).sum::<Option<u64>>().filter(|sum| *sum > 0).map(Duration::from_secs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_is_the_sum_of_its_parts() {
        let seconds = |text| parse(text).map(|it| it.as_secs());
        assert_eq!(["90s", "1h30m", "1h30m0s", "1d12h"].map(seconds), [90, 5400, 5400, 129_600].map(Some));
        assert_eq!(["", "0s", "1.5h", "30"].map(seconds), [None; 4]);
    }
}
