//! Claims: the hub Namespaces that hold project names. Only this file knows their labels and annotations.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::ResourceExt;

use super::names::PROJECT_UID_LABEL;
use super::namespace_request::{self, NamespaceRequest};

/// Label (`"true"`) of a hub Namespace that claims a project's name.
pub const CLAIM_LABEL: &str = "fleet.airfield.dev/claim";
/// Annotation of a claim: the member's name when it was made.
const CLAIM_MEMBER: &str = namespace_request::MEMBER;
/// Annotation of a claim: the UID of the member's `kube-system` namespace.
const CLAIM_MEMBER_UID: &str = "fleet.airfield.dev/member-uid";
/// Annotation of a claim: the project's UID. Absent until the project exists.
const CLAIM_PROJECT_UID: &str = "fleet.airfield.dev/project-uid";
/// Annotation of a claim: the UIDs, comma-separated, that the project had before it was recovered from backups.
const CLAIM_SUPERSEDES: &str = "fleet.airfield.dev/supersedes";
/// Annotation of a claim during a move: the UID of the member that has the other copy, which is not shown.
const CLAIM_OTHER_MEMBER_UID: &str = "fleet.airfield.dev/other-member-uid";
/// Annotation (`"true"`) of a claim: the project's bindings are withdrawn.
const SUSPENDED: &str = "fleet.airfield.dev/suspended";
/// Annotation (`"true"`) of a claim: an administrator has given it up, so it may be deleted.
pub const RELEASED: &str = "fleet.airfield.dev/released";
/// Annotation of a claim without a project: when a create was last sent to the member.
const ATTEMPTED: &str = "fleet.airfield.dev/attempted";

/// What the hub's Namespace of some name means.
#[derive(Clone, Debug, PartialEq)]
pub enum HubName {
    Claimed(Claim),
    /// Airfield did not make it.
    Foreign,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    pub member: String,
    pub member_uid: String,
    /// None while the project is being created.
    pub project_uid: Option<String>,
    /// The UIDs that the project had before it was recovered from backups.
    pub supersedes: Vec<String>,
    /// During a move, the member that has the other copy.
    pub other_member_uid: Option<String>,
    /// False for a namespace that a manager on the hub made, until the claim is written on it.
    pub recorded: bool,
    /// The hub has a copy of the project, so the namespace also holds its contents.
    pub holds_data: bool,
    pub suspended: bool,
    /// Whether the Namespace asks for its project. It is then its user's to delete.
    pub requested: bool,
    pub terminating: bool,
    /// When a create was last sent to the member.
    pub attempted: Timestamp,
    pub namespace_uid: String,
    pub namespace_version: String,
}

impl HubName {
    /// `hub_uid` is the UID of the `kube-system` namespace of the cluster that `namespace` is on.
    pub fn of(namespace: &impl ResourceExt, hub_uid: &str) -> Self {
        let annotation = |key| namespace.annotations().get(key).cloned();
        let labelled = namespace.labels().get(CLAIM_LABEL).is_some_and(|value| value == "true");
        let claimed_for = annotation(CLAIM_MEMBER_UID).filter(|_| labelled);
        let made_for = namespace.labels().get(PROJECT_UID_LABEL);
        let Some(member_uid) = claimed_for.clone().or(made_for.map(|_| hub_uid.to_owned())) else {
            return Self::Foreign;
        };
        // The hub keeps the namespace of a replaced copy, whose label is not about the project that has the name now.
        let lives_elsewhere = !hub_uid.is_empty() && member_uid != hub_uid;
        let claimed_project = annotation(CLAIM_PROJECT_UID).filter(|_| lives_elsewhere || made_for.is_none());
        let created = namespace.creation_timestamp().map(|time| time.0).unwrap_or_default();
        Self::Claimed(Claim {
            member: annotation(CLAIM_MEMBER).unwrap_or_default(),
            member_uid,
            project_uid: claimed_project.or(made_for.cloned()),
            supersedes: annotation(CLAIM_SUPERSEDES)
                .iter()
                .flat_map(|uids| uids.split(','))
                .map(str::to_owned)
                .collect(),
            other_member_uid: annotation(CLAIM_OTHER_MEMBER_UID),
            recorded: claimed_for.is_some() && (made_for.is_none() || annotation(CLAIM_PROJECT_UID).is_some()),
            holds_data: made_for.is_some(),
            suspended: annotation(SUSPENDED).is_some_and(|value| value == "true"),
            requested: NamespaceRequest::of(namespace.meta()).is_some(),
            terminating: namespace.meta().deletion_timestamp.is_some(),
            attempted: annotation(ATTEMPTED).and_then(|time| time.parse().ok()).unwrap_or(created),
            namespace_uid: namespace.uid().unwrap_or_default(),
            namespace_version: namespace.resource_version().unwrap_or_default(),
        })
    }

    pub fn into_claim(self) -> Option<Claim> {
        match self {
            Self::Claimed(claim) => Some(claim),
            Self::Foreign => None,
        }
    }
}

impl Claim {
    /// The claim that is written on `namespace`, if it has one.
    pub fn written_on(namespace: &impl ResourceExt) -> Option<Self> {
        let is_written =
            namespace.labels().contains_key(CLAIM_LABEL) && namespace.annotations().contains_key(CLAIM_MEMBER_UID);
        HubName::of(namespace, "").into_claim().filter(|claim| is_written && !claim.member_uid.is_empty())
    }
}

/// A change to a claim's annotations. `None` removes one.
#[derive(Debug, Default, PartialEq)]
pub struct ClaimChange(pub BTreeMap<&'static str, Option<String>>);

impl ClaimChange {
    /// Gives the name to a member. Without a `project_uid`, a create is about to be sent there.
    pub fn assign(member: &str, member_uid: &str, project_uid: Option<&str>, now: Timestamp) -> Self {
        let attempted = project_uid.is_none().then(|| now.to_string());
        let names =
            [(CLAIM_MEMBER, Some(member)), (CLAIM_MEMBER_UID, Some(member_uid)), (CLAIM_PROJECT_UID, project_uid)];
        Self(
            names
                .map(|(key, value)| (key, value.map(str::to_owned)))
                .into_iter()
                .chain([(ATTEMPTED, attempted)])
                .collect(),
        )
    }

    pub fn clear() -> Self {
        Self([CLAIM_MEMBER, CLAIM_MEMBER_UID, CLAIM_PROJECT_UID].map(|key| (key, None)).into())
    }

    pub fn suspending(mut self) -> Self {
        self.0.insert(SUSPENDED, Some("true".to_owned()));
        self
    }

    pub fn with_other_member(mut self, uid: Option<&str>) -> Self {
        self.0.insert(CLAIM_OTHER_MEMBER_UID, uid.map(str::to_owned));
        self
    }

    pub fn superseding(mut self, project_uids: &[String]) -> Self {
        self.0.insert(CLAIM_SUPERSEDES, Some(project_uids.join(",")));
        self
    }

    /// The annotations of a new claim.
    pub fn annotations(self) -> BTreeMap<String, String> {
        self.0.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Namespace;
    use serde_json::{Value, json};

    use super::*;

    const NOW: Timestamp = Timestamp::constant(100, 0);

    fn namespace(labels: Value, change: ClaimChange) -> Namespace {
        serde_json::from_value(json!({"metadata": {"labels": labels, "annotations": change.annotations()}})).unwrap()
    }

    #[test]
    fn what_is_written_is_read_back() {
        let read = |change| Claim::written_on(&namespace(json!({CLAIM_LABEL: "true"}), change)).unwrap();
        let pending = read(ClaimChange::assign("m", "m-uid", None, NOW));
        assert_eq!(
            (&*pending.member, &*pending.member_uid, pending.project_uid, pending.attempted),
            ("m", "m-uid", None, NOW)
        );
        let former = ["a".to_owned(), "b".to_owned()];
        let recovered = read(ClaimChange::assign("m", "m-uid", Some("p"), NOW).suspending().superseding(&former));
        assert!(recovered.recorded && recovered.suspended && !recovered.holds_data);
        assert_eq!((recovered.project_uid.as_deref(), &recovered.supersedes[..]), (Some("p"), &former[..]));
    }

    #[test]
    fn annotations_without_the_label_claim_nothing() {
        for labels in [json!({}), json!({CLAIM_LABEL: "false"})] {
            let copied = namespace(labels, ClaimChange::assign("m", "m-uid", Some("p"), NOW));
            assert_eq!((HubName::of(&copied, "hub"), Claim::written_on(&copied)), (HubName::Foreign, None));
        }
    }

    #[test]
    fn a_namespace_that_the_hubs_own_manager_made_holds_the_name_before_the_claim_is_written() {
        let made = namespace(json!({PROJECT_UID_LABEL: "p"}), ClaimChange::default());
        let claim = HubName::of(&made, "hub").into_claim().unwrap();
        assert_eq!((&*claim.member_uid, claim.recorded, claim.holds_data), ("hub", false, true));
        assert_eq!(Claim::written_on(&made), None);
    }
}
