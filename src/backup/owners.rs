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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::backup::segment::{Change, Segment};
    use crate::backup::{BackupId, Contents, Manifest};

    fn side() -> Side {
        Side { name: "b".into(), uid: "b".into() }
    }

    #[tokio::test]
    async fn of_a_switch_and_a_cancel_at_once_both_sides_learn_the_same() {
        let folder = tempfile::tempdir().unwrap();
        let archive = Archive::in_folder(folder.path(), "a");
        for term in 0..20 {
            let (copy, move_id) = (Identity { uid: "u".into(), term, ..Identity::default() }, term.to_string());
            let decide = |proposal| archive.decide("p", &copy, |it| it.ends(&move_id), proposal);
            let switch = decide(Decision::Switched { move_id: move_id.clone(), to: side() });
            let cancel = decide(Decision::Cancelled { move_id: move_id.clone(), why: String::new() });
            let (one, other) = tokio::try_join!(switch, cancel).unwrap();
            assert_eq!((&one, one.0), (&other, term + 1));
        }
    }

    #[tokio::test]
    async fn what_a_replaced_copy_uploads_is_not_restored() {
        let (folder, at) = (tempfile::tempdir().unwrap(), |time| Timestamp::from_millisecond(time).unwrap());
        let archive = Archive::in_folder(folder.path(), "a");
        let [before, after] = [10, 30].map(|time| BackupId::new("p", "c", "u", at(time)));
        let contents = Contents { project_uid: "u".into(), stream: Some(before.to_string()), ..Contents::default() };
        let manifest = json!({"contents": contents, "revision": 1, "bytes": 0, "parts": []});
        let manifest = Manifest::deserialize(manifest).unwrap();
        let changes = [(2, 15), (3, 25)].map(|(revision, time)| Change { revision, time, ..Change::default() });
        archive.append(&before, 1, &Segment { to: 3, changes: changes.into(), readers: None }).await.unwrap();
        archive.record_recovery("p", "u", side(), at(20)).await.unwrap();

        assert!(archive.is_from_replaced_copy(&after, &manifest).await.unwrap());
        assert!(!archive.is_from_replaced_copy(&before, &manifest).await.unwrap());
        assert_eq!(archive.moment(before, manifest, Some(Timestamp::MAX)).await.unwrap().revision, 2);
    }
}
