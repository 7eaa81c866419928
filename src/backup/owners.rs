//! Which member owns a project. The decisions about one are numbered, and the first to create a number has made it.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::id::instance;
use super::{Archive, Error};
use crate::api::identity::Identity;
use crate::api::project_move::Side;

const FOLDER: &str = "_owners";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "decision", rename_all_fields = "camelCase")]
pub enum Decision {
    Switched {
        move_id: String,
        to: Side,
    },
    Cancelled {
        move_id: String,
        why: String,
    },
    /// The project lives on under another UID. What this one uploads after `time` does not count.
    Recovered {
        to: Side,
        time: Timestamp,
    },
}

impl Decision {
    /// Who has the project now, if this decision took it away.
    pub fn successor(&self) -> Option<&Side> {
        match self {
            Self::Switched { to, .. } | Self::Recovered { to, .. } => Some(to),
            Self::Cancelled { .. } => None,
        }
    }

    /// Whether it ends the move of this ID.
    pub fn ends(&self, id: &str) -> bool {
        !matches!(self, Self::Cancelled { move_id, .. } if move_id != id)
    }
}

fn stem(project: &str, uid: &str) -> String {
    format!("{FOLDER}/{project}/{}", instance(uid))
}

/// The highest number of each project.
pub struct Terms(HashMap<String, u64>);

impl Terms {
    pub fn latest(&self, project: &str, uid: &str) -> u64 {
        self.0.get(&stem(project, uid)).copied().unwrap_or(0)
    }
}

impl Archive {
    /// One listing for the whole fleet.
    pub async fn terms(&self) -> Result<Terms, Error> {
        self.terms_under(FOLDER).await
    }

    async fn terms_under(&self, folder: &str) -> Result<Terms, Error> {
        let mut terms = HashMap::new();
        for name in self.names(folder).await? {
            if let Some((stem, Ok(term))) = name.rsplit_once('-').map(|(stem, term)| (stem, term.parse::<u64>())) {
                terms.entry(stem.to_owned()).and_modify(|latest: &mut u64| *latest = term.max(*latest)).or_insert(term);
            }
        }
        Ok(Terms(terms))
    }

    /// The first decision since `copy` became the owner that is `wanted`, with its number. Else the next free number.
    pub async fn decision(
        &self,
        project: &str,
        copy: &Identity,
        wanted: impl Fn(&Decision) -> bool,
    ) -> Result<(u64, Option<Decision>), Error> {
        let mut term = copy.term;
        loop {
            term += 1;
            match self.get_json(&format!("{}-{term}", stem(project, &copy.uid))).await? {
                Some(decision) if !wanted(&decision) => {}
                found => return Ok((term, found)),
            }
        }
    }

    /// Makes `proposal`, unless a decision that is `wanted` has been made. Returns the one that holds.
    pub async fn decide(
        &self,
        project: &str,
        copy: &Identity,
        wanted: impl Fn(&Decision) -> bool,
        proposal: Decision,
    ) -> Result<(u64, Decision), Error> {
        loop {
            let (term, found) = self.decision(project, copy, &wanted).await?;
            if let Some(found) = found {
                return Ok((term, found));
            } else if self.create_json(&format!("{}-{term}", stem(project, &copy.uid)), &proposal).await? {
                return Ok((term, proposal));
            }
        }
    }

    /// Records that the project of this UID lives on elsewhere, whichever copy has it now.
    pub async fn record_recovery(&self, project: &str, uid: &str, to: Side, time: Timestamp) -> Result<(), Error> {
        let is_recovery = |decision: &Decision| matches!(decision, Decision::Recovered { .. });
        let last = self.before_last_decision(project, uid).await?;
        self.decide(project, &last, is_recovery, Decision::Recovered { to, time }).await.map(drop)
    }

    /// When the project of this UID was recovered elsewhere. No decision follows that one.
    pub async fn recovered_at(&self, project: &str, uid: &str) -> Result<Option<Timestamp>, Error> {
        let last = self.before_last_decision(project, uid).await?;
        let (_, found) = self.decision(project, &last, |_| true).await?;
        Ok(if let Some(Decision::Recovered { time, .. }) = found { Some(time) } else { None })
    }

    async fn before_last_decision(&self, project: &str, uid: &str) -> Result<Identity, Error> {
        let latest = self.terms_under(&format!("{FOLDER}/{project}")).await?.latest(project, uid);
        Ok(Identity { uid: uid.to_owned(), term: latest.saturating_sub(1), ..Identity::default() })
    }
}
