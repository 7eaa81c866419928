//! Chooses the member for a new project.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::members::{Offered, Source};
use crate::api::error::ApiError;
use crate::api::kinds::Kind;
use crate::api::reason::Reason;
use crate::api::release::Version;
use crate::api::selector::LabelSelector;

/// The member of each project that is being created. The view shows it only later, and it is load already.
pub type Arrivals = parking_lot::Mutex<HashMap<String, Arc<str>>>;

/// Takes a project out of the arrivals when it is dropped.
pub struct Arrival<'a>(pub &'a Arrivals, pub &'a str);

impl Drop for Arrival<'_> {
    fn drop(&mut self) {
        self.0.lock().remove(self.1);
    }
}

pub struct Candidate<'a> {
    pub name: &'a str,
    pub labels: &'a BTreeMap<String, String>,
    pub cordoned: bool,
    /// The reason for its failure, if it is not ready.
    pub failure: Option<Reason>,
    /// Its projects and control planes together.
    pub load: usize,
    pub offered: &'a Offered,
}

impl<'a> Candidate<'a> {
    pub fn of(source: &'a Source, load: usize) -> Self {
        Self {
            name: source.cluster.name(),
            labels: source.cluster.labels(),
            cordoned: source.is_cordoned(),
            failure: source.failure().map(|failure| failure.reason),
            load,
            offered: &source.offered,
        }
    }
}

/// What a project asks for.
#[derive(Default)]
pub struct Constraints {
    pub member: Option<String>,
    pub selector: LabelSelector,
    /// That of the project's own control plane.
    pub version: Option<Version>,
}

#[derive(Debug, thiserror::Error)]
enum Objection {
    #[error("does not match spec.memberSelector")]
    Selector,
    #[error("is cordoned")]
    Cordoned,
    #[error("{0}")]
    Version(String),
}

impl Constraints {
    /// A malformed selector or version is for the member to refuse, with the field's path.
    pub fn of(project: &Value) -> Self {
        let spec = &project["spec"];
        Self {
            member: spec["member"].as_str().filter(|member| !member.is_empty()).map(str::to_owned),
            selector: serde_json::from_value(spec["memberSelector"].clone()).unwrap_or_default(),
            version: spec["controlPlane"]["version"].as_str().and_then(|version| version.parse().ok()),
        }
    }

    fn considers(&self, candidate: &Candidate) -> bool {
        self.member.as_ref().is_none_or(|member| member == candidate.name)
    }

    fn objection(&self, candidate: &Candidate) -> Option<Objection> {
        match &self.member {
            None if !self.selector.matches(candidate.labels) => Some(Objection::Selector),
            _ if candidate.cordoned => Some(Objection::Cordoned),
            _ => candidate.offered.check(self.version?).err().map(Objection::Version),
        }
    }
}

/// Whether no member can take the project now, but one could if its manager ran.
pub fn awaits_manager(constraints: &Constraints, candidates: &[Candidate]) -> bool {
    let fitting = || candidates.iter().filter(|it| constraints.considers(it) && constraints.objection(it).is_none());
    fitting().all(|it| it.failure.is_some()) && fitting().any(|it| it.failure == Some(Reason::ManagerNotRunning))
}

/// Returns the index of the chosen candidate. The error says what spoke against each.
pub fn place(project: &str, constraints: &Constraints, candidates: &[Candidate]) -> Result<usize, ApiError> {
    let considered = || candidates.iter().enumerate().filter(|(_, candidate)| constraints.considers(candidate));
    let fitting = || considered().filter(|(_, candidate)| constraints.objection(candidate).is_none());
    // A member that has not published its versions yet is the last choice.
    let rank = |it: &Candidate| (constraints.version.is_some() && it.offered.versions.is_none(), it.load);
    if let Some((index, _)) = fitting().filter(|(_, it)| it.failure.is_none()).min_by_key(|(_, it)| rank(it)) {
        return Ok(index);
    }
    let explain = |(_, candidate): (usize, &Candidate)| match constraints.objection(candidate) {
        Some(objection) => format!("{} {objection}", candidate.name),
        None => format!("{} is not ready ({})", candidate.name, candidate.failure.clone().unwrap_or_default()),
    };
    let reasons = considered().map(explain).collect::<Vec<_>>().join("; ");
    let why = match &constraints.member {
        Some(member) if reasons.is_empty() => format!("there is no member {member:?}"),
        None if reasons.is_empty() => "no member is registered".to_owned(),
        _ => format!("no member can take the project: {reasons}"),
    };
    let field = match constraints.member {
        _ if considered().any(|(_, it)| matches!(constraints.objection(it), Some(Objection::Version(_)))) => {
            "spec.controlPlane.version"
        }
        Some(_) => "spec.member",
        None => "spec.memberSelector",
    };
    // Waiting helps only if a member would fit once it is ready.
    Err(if fitting().next().is_some() {
        ApiError::Unavailable(why)
    } else {
        ApiError::invalid(Kind::Project, project, field, why)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(member: Option<&str>, region: Option<&str>) -> Result<&'static str, (u16, String)> {
        let labels = |region: &str| BTreeMap::from([("region".to_owned(), region.to_owned())]);
        let (eu, us, asia) = (labels("eu"), labels("us"), labels("asia"));
        let offered = &Offered::default();
        let candidate = |name, labels, load| Candidate { name, labels, cordoned: false, failure: None, load, offered };
        let names = ["busy", "calm", "closed", "down"];
        let candidates = [
            candidate(names[0], &eu, 9),
            candidate(names[1], &us, 2),
            Candidate { cordoned: true, ..candidate(names[2], &asia, 0) },
            Candidate { failure: Some("Unreachable".into()), ..candidate(names[3], &asia, 0) },
        ];
        let selector = LabelSelector { match_labels: region.map(labels).unwrap_or_default(), ..Default::default() };
        let chosen =
            place("shop", &Constraints { member: member.map(str::to_owned), selector, version: None }, &candidates);
        chosen.map(|index| names[index]).map_err(|error| (error.code(), error.to_string()))
    }

    #[test]
    fn takes_the_named_member_else_the_least_loaded_that_matches() {
        assert_eq!(choose(None, None), Ok("calm"));
        assert_eq!(choose(None, Some("eu")), Ok("busy"));
        assert_eq!(choose(Some("busy"), Some("us")), Ok("busy"));
    }

    #[test]
    fn says_why_for_each_member() {
        let expected = "no member can take the project: busy does not match spec.memberSelector; \
            calm does not match spec.memberSelector; closed is cordoned; down is not ready (Unreachable)";
        assert_eq!(choose(None, Some("asia")), Err((503, expected.to_owned())));
        assert_eq!(
            [Some("closed"), Some("nowhere"), Some("down")].map(|it| choose(it, None).unwrap_err().0),
            [422, 422, 503]
        );
    }
}
