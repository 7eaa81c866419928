//! Whose namespace it is.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;

use crate::api::claim::Claim;
use crate::api::identity::first_uid;
use crate::api::names::{PROJECT_LABEL, PROJECT_UID_LABEL};
use crate::api::project::LocalProject;
use crate::api::project_move::Tenure;
use crate::reconcile::is_deleting;

/// Who owns the namespace of a project's name.
#[derive(Debug, PartialEq)]
pub enum Ownership {
    Owned,
    /// The hub is its own member, and this is the project's claim.
    Claimed,
    /// Airfield's, and being deleted. The project gets a fresh one afterwards.
    Terminating,
    /// Made for an earlier project of this name, whose Secrets it may still hold.
    LeftBehind,
    Foreign,
}

pub fn labels(project: &LocalProject) -> BTreeMap<String, String> {
    let uid = first_uid(project);
    BTreeMap::from([(PROJECT_LABEL.to_owned(), project.name_any()), (PROJECT_UID_LABEL.to_owned(), uid)])
}

/// Whether `namespace` was made for this very project, not just for one of its name.
pub fn owns(project: &LocalProject, namespace: &Namespace) -> bool {
    namespace.labels().get(PROJECT_UID_LABEL).is_some_and(|uid| *uid == first_uid(project))
}

pub fn ownership(project: &LocalProject, namespace: &Namespace, cluster_uid: Option<&str>) -> Ownership {
    let labelled = namespace.labels().contains_key(PROJECT_UID_LABEL);
    let claim = Claim::written_on(namespace).filter(|claim| {
        let is_arriving = Tenure::of(project.annotations()) == Tenure::Arriving;
        Some(&*claim.member_uid) == cluster_uid
            || (is_arriving && claim.other_member_uid.is_some() && claim.other_member_uid.as_deref() == cluster_uid)
    });
    let claimed_here = claim.is_some();
    let claim_fits = claim.and_then(|claim| claim.project_uid).is_none_or(|uid| first_uid(project) == uid);
    if is_deleting(namespace) && (labelled || claimed_here) {
        Ownership::Terminating
    } else if owns(project, namespace) {
        Ownership::Owned
    } else if labelled {
        Ownership::LeftBehind
    } else if claimed_here && claim_fits {
        Ownership::Claimed
    } else {
        Ownership::Foreign
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::claim::CLAIM_LABEL;

    const CLAIM_MEMBER_UID: &str = "fleet.airfield.dev/member-uid";
    const CLAIM_PROJECT_UID: &str = "fleet.airfield.dev/project-uid";

    #[test]
    fn only_a_namespace_made_for_this_project_is_its_own() {
        let mut project = LocalProject::new("shop", Default::default());
        project.metadata.uid = Some("mine".to_owned());
        let claim = |annotations| json!({"labels": {CLAIM_LABEL: "true"}, "annotations": annotations});
        let going = "2026-01-01T00:00:00Z";
        for (metadata, expected) in [
            (json!({}), Ownership::Foreign),
            (json!({"deletionTimestamp": going}), Ownership::Foreign),
            (json!({"labels": {PROJECT_LABEL: "shop"}}), Ownership::Foreign),
            (json!({"labels": {PROJECT_UID_LABEL: "mine"}}), Ownership::Owned),
            (json!({"labels": {PROJECT_UID_LABEL: "earlier"}}), Ownership::LeftBehind),
            (json!({"labels": {PROJECT_UID_LABEL: "earlier"}, "deletionTimestamp": going}), Ownership::Terminating),
            (claim(json!({CLAIM_MEMBER_UID: "here"})), Ownership::Claimed),
            (claim(json!({CLAIM_MEMBER_UID: "here", CLAIM_PROJECT_UID: "mine"})), Ownership::Claimed),
            (claim(json!({CLAIM_MEMBER_UID: "here", CLAIM_PROJECT_UID: "other"})), Ownership::Foreign),
            (claim(json!({CLAIM_MEMBER_UID: "elsewhere"})), Ownership::Foreign),
            (claim(json!({})), Ownership::Foreign),
        ] {
            let namespace = serde_json::from_value(json!({"metadata": metadata})).unwrap();
            assert_eq!(ownership(&project, &namespace, Some("here")), expected, "{metadata}");
        }
    }
}
