//! Chooses the member for a new project.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::api::error::ApiError;
use crate::api::kinds::Kind;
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
    /// The reason for its trouble, if it is not ready.
    pub trouble: Option<String>,
    /// Its projects and control planes together.
    pub load: usize,
}

/// What a project asks for.
#[derive(Default)]
pub struct Wish {
    pub member: Option<String>,
    pub selector: LabelSelector,
}

impl Wish {
    fn objection(&self, candidate: &Candidate) -> Option<&'static str> {
        match &self.member {
            None if !self.selector.matches(candidate.labels) => Some("does not match spec.memberSelector"),
            _ if candidate.cordoned => Some("is cordoned"),
            _ => None,
        }
    }
}

/// Returns the index of the chosen candidate. The error says what spoke against each.
pub fn place(project: &str, wish: &Wish, candidates: &[Candidate]) -> Result<usize, ApiError> {
    let named = |candidate: &Candidate| wish.member.as_ref().is_none_or(|member| member == candidate.name);
    let considered = || candidates.iter().enumerate().filter(|(_, candidate)| named(candidate));
    let fitting = || considered().filter(|(_, candidate)| wish.objection(candidate).is_none());
    if let Some((index, _)) = fitting().filter(|(_, it)| it.trouble.is_none()).min_by_key(|(_, it)| it.load) {
        return Ok(index);
    }
    let explain = |(_, candidate): (usize, &Candidate)| match wish.objection(candidate) {
        Some(objection) => format!("{} {objection}", candidate.name),
        None => format!("{} is not ready ({})", candidate.name, candidate.trouble.as_deref().unwrap_or_default()),
    };
    let reasons = considered().map(explain).collect::<Vec<_>>().join("; ");
    let why = match &wish.member {
        Some(member) if reasons.is_empty() => format!("there is no member {member:?}"),
        None if reasons.is_empty() => "no member is registered".to_owned(),
        _ => format!("no member can take the project: {reasons}"),
    };
    let field = if wish.member.is_some() { "spec.member" } else { "spec.memberSelector" };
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
        let candidate = |name, labels, load| Candidate { name, labels, cordoned: false, trouble: None, load };
        let names = ["busy", "calm", "closed", "down"];
        let candidates = [
            candidate(names[0], &eu, 9),
            candidate(names[1], &us, 2),
            Candidate { cordoned: true, ..candidate(names[2], &asia, 0) },
            Candidate { trouble: Some("Unreachable".into()), ..candidate(names[3], &asia, 0) },
        ];
        let selector = LabelSelector { match_labels: region.map(labels).unwrap_or_default(), ..Default::default() };
        let chosen = place("shop", &Wish { member: member.map(str::to_owned), selector }, &candidates);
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
