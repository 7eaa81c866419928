//! How current the view of a member is.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Freshness {
    #[default]
    Current,
    /// The view has its objects as they were at `since`.
    Stale { since: Timestamp },
    /// It is known from before a cold start, and has not been read in full since. Objects may be missing.
    Unsynced { stale_since: Option<Timestamp> },
}

impl Freshness {
    pub fn is_unsynced(self) -> bool {
        matches!(self, Self::Unsynced { .. })
    }

    pub fn stale_since(self) -> Option<Timestamp> {
        match self {
            Self::Current => None,
            Self::Stale { since } => Some(since),
            Self::Unsynced { stale_since } => stale_since,
        }
    }

    /// Its objects may be missing.
    pub fn unsynced(self) -> Self {
        Self::Unsynced { stale_since: self.stale_since() }
    }

    /// None of its objects is missing any more.
    pub fn synced(self) -> Self {
        self.stale_since().map_or(Self::Current, |since| Self::Stale { since })
    }

    /// It stopped answering at `since`. With `None`, it answers.
    pub fn stale(self, since: Option<Timestamp>) -> Self {
        let unsynced = Self::Unsynced { stale_since: since };
        if self.is_unsynced() { unsynced } else { unsynced.synced() }
    }
}

/// A member whose objects are out of date or missing.
#[derive(Clone, Debug)]
pub struct Gap {
    pub member: Arc<str>,
    pub member_uid: Arc<str>,
    pub freshness: Freshness,
    /// The foreign resource that cannot be listed, if the member answers otherwise.
    pub resource: Option<String>,
}

/// The text of a `Warning`.
impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let member = &self.member;
        match (self.freshness, &self.resource) {
            (Freshness::Stale { since }, None) => {
                write!(f, "member {member} is unreachable; its objects are stale since {since:.0}")
            }
            (Freshness::Stale { since }, Some(resource)) => {
                write!(f, "cannot list {resource} on member {member}; those objects are stale since {since:.0}")
            }
            _ => write!(f, "member {member} has not been read in full since this server started; objects are missing"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_ends_staleness_but_only_a_full_read_ends_being_unsynced() {
        let since = Timestamp::UNIX_EPOCH;
        let lost = Freshness::Current.unsynced().stale(Some(since));
        assert_eq!(lost.stale(None), Freshness::Unsynced { stale_since: None });
        assert_eq!(lost.synced(), Freshness::Stale { since });
        assert_eq!(lost.synced().stale(None), Freshness::Current);
    }
}
