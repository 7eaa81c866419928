//! Status conditions.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::reason::Reason;

pub const READY: &str = "Ready";
/// By these two, kstatus tells that an object is in progress or has failed. They are present only while they hold.
pub const RECONCILING: &str = "Reconciling";
pub const STALLED: &str = "Stalled";

/// Longest message kept in a condition, in bytes.
const MAX_MESSAGE: usize = 2048;

/// One aspect of an object's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The aspect, in CamelCase.
    #[serde(rename = "type")]
    pub type_: String,
    /// Whether it holds: True, False or Unknown.
    pub status: ConditionStatus,
    /// Why, as one CamelCase word.
    #[serde(default, skip_serializing_if = "Reason::is_empty")]
    #[schemars(with = "String")]
    pub reason: Reason,
    /// Why, for people.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The metadata.generation that was judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When the status last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}

impl From<bool> for ConditionStatus {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

impl Condition {
    pub fn new(type_: &str, status: impl Into<ConditionStatus>, reason: Reason, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE));
        Self {
            type_: type_.to_owned(),
            status: status.into(),
            reason,
            message,
            observed_generation: None,
            last_transition_time: None,
        }
    }

    /// The condition `type_`, which holds for the same reason.
    pub fn implies(&self, type_: &str) -> Self {
        Self::new(type_, true, self.reason.clone(), &self.message)
    }

    /// Stamps the condition. The transition time moves only when the status differs from `previous`.
    pub fn following(mut self, previous: &[Condition], generation: Option<i64>, now: Timestamp) -> Self {
        let unchanged_since = find(previous, &self.type_)
            .filter(|before| before.status == self.status)
            .and_then(|before| before.last_transition_time.clone());
        self.observed_generation = generation;
        self.last_transition_time = unchanged_since.or_else(|| Some(whole_seconds(now)));
        self
    }
}

/// A time as the API stores it, so that a status compares equal after a round trip.
pub fn whole_seconds(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}

pub fn find<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

pub fn is_true(conditions: &[Condition], type_: &str) -> bool {
    find(conditions, type_).is_some_and(|condition| condition.status == ConditionStatus::True)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn transition_time_moves_only_when_the_status_flips() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let first = [Condition::new(READY, false, "Starting".into(), "").following(&[], Some(1), at(10))];
        let same = Condition::new(READY, false, "Waiting".into(), "").following(&first, Some(2), at(20));
        let flipped = Condition::new(READY, true, "Serving".into(), "").following(&first, Some(2), at(30));
        assert_eq!(same.last_transition_time, Some(Time(at(10))));
        assert_eq!(flipped.last_transition_time, Some(Time(at(30))));
    }
}
