//! When a Secret with a short-lived credential for a control plane is due. No I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::manifest::{fingerprint, string_map};

pub const LIFETIME: Duration = Duration::from_mins(60);
/// Far below the time for which a credential is due before it expires.
pub const RESYNC: Duration = Duration::from_mins(5);
/// So a credential outlasts a hub or a member that is away for half an hour.
const RENEW_BEFORE: Duration = Duration::from_mins(40);

const EXPIRES: &str = "fleet.airfield.dev/expires";
const FINGERPRINT: &str = "fleet.airfield.dev/fingerprint";

/// The annotations of a new Secret. `content` is what it was made from and what it holds, so that an edit of either shows.
pub fn annotations(content: &impl Serialize, now: Timestamp) -> BTreeMap<String, String> {
    string_map([(EXPIRES, &format!("{:.0}", now + LIFETIME)), (FINGERPRINT, &fingerprint(content))])
}

pub fn is_due(annotations: &BTreeMap<String, String>, content: &impl Serialize, now: Timestamp) -> bool {
    let expires = annotations.get(EXPIRES).and_then(|time| time.parse::<Timestamp>().ok());
    !expires.is_some_and(|expires| now + RENEW_BEFORE < expires && expires <= now + LIFETIME)
        || annotations.get(FINGERPRINT) != Some(&fingerprint(content))
}

/// What changes in a control plane's status when its address or its CAs have changed.
pub fn way_in(status: &Value) -> [&Value; 3] {
    [&status["endpoint"], &status["rotation"]["serial"], &status["rotation"]["phase"]]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_is_due_after_a_third_of_its_life_after_an_edit_and_if_the_clock_went_back() {
        let at = |minute: i64| Timestamp::from_second(minute * 60).unwrap();
        let noted = annotations(&"content", at(100));
        assert_eq!(
            [99, 100, 119, 120].map(|minute| is_due(&noted, &"content", at(minute))),
            [true, false, false, true]
        );
        assert!(is_due(&noted, &"edited", at(100)) && is_due(&BTreeMap::new(), &"content", at(100)));
    }
}
