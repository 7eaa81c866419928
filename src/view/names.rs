//! Who holds a project's name: pure rules over the hub's namespaces and the members' projects.

use std::fmt;
use std::sync::Arc;

use super::draft::Draft;
use crate::api::claim::HubName;
use crate::api::identity::Identity;
use crate::api::names::CLAIM_OUTCOME;
use crate::api::project_move::{Move, Side, Stage, replaced_by};

/// What a project remembers of the contest for its name.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// Bound to the member, so that a copy on another member has not won.
    Won { member_uid: String },
    /// Bound to the hub: only the hub that saw it lose can know that the winner is gone.
    Lost { hub_uid: String },
}

impl Outcome {
    pub fn parse(text: &str) -> Option<Self> {
        match text.split_once(':')? {
            ("won", uid) => Some(Self::Won { member_uid: uid.to_owned() }),
            ("lost", uid) => Some(Self::Lost { hub_uid: uid.to_owned() }),
            _ => None,
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Won { member_uid } => write!(formatter, "won:{member_uid}"),
            Self::Lost { hub_uid } => write!(formatter, "lost:{hub_uid}"),
        }
    }
}

/// A member's project of some name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Contender {
    pub member_uid: Arc<str>,
    /// Its first UID, which both copies of a move have.
    pub project_uid: String,
    pub stored_uid: String,
    /// Higher in a copy that became the owner later.
    pub term: u64,
    pub outcome: Option<Outcome>,
    pub moving: Option<Move>,
    pub replaced_by: Option<Side>,
}

impl Contender {
    pub(super) fn of(member_uid: Arc<str>, project: &Draft) -> Self {
        let annotations = &project.annotations;
        Self {
            member_uid,
            project_uid: project.uid.clone(),
            stored_uid: project.stored_uid.clone(),
            term: Identity::carried(annotations).map_or(0, |first| first.term),
            outcome: annotations.get(CLAIM_OUTCOME).and_then(|text| Outcome::parse(text)),
            moving: Move::of(annotations),
            replaced_by: replaced_by(annotations),
        }
    }

    pub fn stage(&self) -> Option<Stage> {
        self.moving.as_ref().map(|moving| moving.stage)
    }

    pub fn has_arrived(&self) -> bool {
        matches!(self.stage(), Some(Stage::Arrived | Stage::Settled))
    }

    pub fn has_won(&self) -> bool {
        self.has_arrived()
            || matches!(&self.outcome, Some(Outcome::Won { member_uid }) if *member_uid == *self.member_uid)
    }

    /// Whether this copy may serve. No other is given a name.
    pub fn is_owner(&self) -> bool {
        self.replaced_by.is_none() && !matches!(self.stage(), Some(Stage::Arriving | Stage::Left | Stage::Clearing))
    }
}

/// Everything that decides one name.
pub(super) struct Contest<'a> {
    pub name: &'a str,
    pub reserved: bool,
    pub hub_uid: &'a str,
    pub on_hub: Option<&'a HubName>,
    pub contenders: Vec<&'a Contender>,
    pub incumbent: Option<&'a str>,
}

impl Contest<'_> {
    /// The member whose objects go by the plain name. A free name is shown at once and claimed next.
    pub fn holder(&self) -> Option<Arc<str>> {
        match self.on_hub {
            _ if self.reserved => None,
            Some(HubName::Foreign) => None,
            Some(HubName::Claimed(claim)) => {
                let replaced = self.on(&claim.member_uid).zip(claim.project_uid.as_ref());
                let replaced = replaced.is_some_and(|(project, claimed)| project.project_uid != *claimed);
                (!replaced).then(|| claim.member_uid.as_str().into())
            }
            None => (self.contenders.iter().filter(|project| project.is_owner() && !self.lost_elsewhere(project)))
                .min_by_key(|project| (!project.has_won(), self.incumbent != Some(&project.member_uid)))
                .map(|project| project.member_uid.clone()),
        }
    }

    /// Why the objects of a member that is not the holder go by a qualified name.
    pub fn refusal(&self, member_uid: &str) -> String {
        let name = self.name;
        match (self.on_hub, self.on(member_uid)) {
            _ if self.reserved => format!("the name {name:?} is reserved"),
            (_, None) => format!("the member has no project named {name:?}"),
            (Some(HubName::Foreign), _) => format!("the hub has a namespace {name:?} that Airfield did not make"),
            (Some(HubName::Claimed(claim)), _) if claim.member_uid == member_uid => {
                format!("the name {name:?} is still claimed by an earlier project")
            }
            (None, Some(project)) if !project.is_owner() => {
                format!("the name {name:?} is kept for this project's copy on another member")
            }
            (None, Some(project)) if self.lost_elsewhere(project) => {
                format!("the name {name:?} is kept for the project that won it on an earlier hub")
            }
            _ => format!("the name {name:?} is claimed by a project on another member"),
        }
    }

    fn on(&self, member_uid: &str) -> Option<&Contender> {
        self.contenders.iter().copied().find(|project| *project.member_uid == *member_uid)
    }

    fn lost_elsewhere(&self, project: &Contender) -> bool {
        matches!(&project.outcome, Some(Outcome::Lost { hub_uid }) if hub_uid != self.hub_uid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::claim::Claim;

    fn project(member: &str, outcome: &str) -> Contender {
        let (project_uid, outcome) = (format!("on-{member}"), Outcome::parse(outcome));
        Contender { member_uid: member.into(), project_uid, outcome, ..Contender::default() }
    }

    fn holder(on_hub: Option<HubName>, contenders: &[Contender], incumbent: Option<&str>) -> Option<String> {
        let contenders = contenders.iter().collect();
        let contest =
            Contest { name: "shop", reserved: false, hub_uid: "hub", on_hub: on_hub.as_ref(), contenders, incumbent };
        contest.holder().map(|member| member.to_string())
    }

    fn claim(member: &str, project_uid: Option<&str>) -> Option<HubName> {
        let project_uid = project_uid.map(str::to_owned);
        Some(HubName::Claimed(Claim { member_uid: member.into(), project_uid, ..Claim::default() }))
    }

    #[test]
    fn a_claim_beats_whatever_a_member_says() {
        assert_eq!(holder(claim("a", None), &[project("b", "won:b")], Some("b")).unwrap(), "a");
        assert_eq!(holder(Some(HubName::Foreign), &[project("b", "won:b")], None), None);
    }

    #[test]
    fn a_claim_does_not_pass_to_a_later_project_of_the_same_name() {
        assert_eq!(holder(claim("a", Some("on-a")), &[project("a", "")], None).unwrap(), "a");
        assert_eq!(holder(claim("a", Some("earlier")), &[project("a", "")], None), None);
    }

    #[test]
    fn a_free_name_goes_to_the_past_winner_then_the_incumbent() {
        assert_eq!(holder(None, &[project("a", "won:b"), project("b", "won:b")], Some("a")).unwrap(), "b");
        assert_eq!(holder(None, &[project("a", ""), project("b", "")], Some("b")).unwrap(), "b");
    }

    #[test]
    fn a_replaced_copy_takes_no_free_name() {
        let replaced =
            Contender { replaced_by: Some(Side { name: "b".into(), uid: "b".into() }), ..project("a", "won:a") };
        assert_eq!(holder(None, std::slice::from_ref(&replaced), Some("a")), None);
        assert_eq!(holder(None, &[replaced, project("b", "")], Some("a")).unwrap(), "b");
    }

    #[test]
    fn a_loser_waits_on_a_rebuilt_hub_but_not_on_the_hub_that_saw_the_winner_go() {
        assert_eq!(holder(None, &[project("a", "lost:earlier-hub")], None), None);
        assert_eq!(holder(None, &[project("a", "lost:hub")], None).unwrap(), "a");
    }
}
