//! Whose namespace it is.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;

use crate::api::names::{CLAIM_LABEL, CLAIM_MEMBER_UID, CLAIM_PROJECT_UID, PROJECT_LABEL, PROJECT_UID_LABEL};
use crate::api::project::LocalProject;
use crate::reconcile::is_deleting;

/// How a project stands to the namespace of its name.
#[derive(Debug, PartialEq)]
pub enum Tenure {
    Owned,
    /// The hub is its own member, and this is the project's claim.
    Claimed,
    /// Airfield's, and being deleted. The project gets a fresh one afterwards.
    Going,
    /// Made for an earlier project of this name, whose Secrets it may still hold.
    LeftBehind,
    Foreign,
}

pub fn labels(project: &LocalProject) -> BTreeMap<String, String> {
    let uid = project.uid().unwrap_or_default();
    BTreeMap::from([(PROJECT_LABEL.to_owned(), project.name_any()), (PROJECT_UID_LABEL.to_owned(), uid)])
}

/// Whether `namespace` was made for this very project, not just for one of its name.
pub fn owns(project: &LocalProject, namespace: &Namespace) -> bool {
    namespace.labels().get(PROJECT_UID_LABEL).is_some_and(|uid| project.metadata.uid.as_ref() == Some(uid))
}

pub fn tenure(project: &LocalProject, namespace: &Namespace, cluster_uid: Option<&str>) -> Tenure {
    let annotation = |key| namespace.annotations().get(key).map(String::as_str);
    let labelled = namespace.labels().contains_key(PROJECT_UID_LABEL);
    let claimed_here = namespace.labels().get(CLAIM_LABEL).is_some_and(|value| value == "true")
        && cluster_uid.is_some_and(|uid| annotation(CLAIM_MEMBER_UID) == Some(uid));
    let claim_fits = annotation(CLAIM_PROJECT_UID).is_none_or(|uid| project.metadata.uid.as_deref() == Some(uid));
    if is_deleting(namespace) && (labelled || claimed_here) {
        Tenure::Going
    } else if owns(project, namespace) {
        Tenure::Owned
    } else if labelled {
        Tenure::LeftBehind
    } else if claimed_here && claim_fits {
        Tenure::Claimed
    } else {
        Tenure::Foreign
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_namespace_made_for_this_project_is_its_own() {
        let mut project = LocalProject::new("shop", Default::default());
        project.metadata.uid = Some("mine".to_owned());
        let claim = |annotations| json!({"labels": {CLAIM_LABEL: "true"}, "annotations": annotations});
        let going = "2026-01-01T00:00:00Z";
        for (metadata, expected) in [
            (json!({}), Tenure::Foreign),
            (json!({"deletionTimestamp": going}), Tenure::Foreign),
            (json!({"labels": {PROJECT_LABEL: "shop"}}), Tenure::Foreign),
            (json!({"labels": {PROJECT_UID_LABEL: "mine"}}), Tenure::Owned),
            (json!({"labels": {PROJECT_UID_LABEL: "earlier"}}), Tenure::LeftBehind),
            (json!({"labels": {PROJECT_UID_LABEL: "earlier"}, "deletionTimestamp": going}), Tenure::Going),
            (claim(json!({CLAIM_MEMBER_UID: "here"})), Tenure::Claimed),
            (claim(json!({CLAIM_MEMBER_UID: "here", CLAIM_PROJECT_UID: "mine"})), Tenure::Claimed),
            (claim(json!({CLAIM_MEMBER_UID: "here", CLAIM_PROJECT_UID: "other"})), Tenure::Foreign),
            (claim(json!({CLAIM_MEMBER_UID: "elsewhere"})), Tenure::Foreign),
            (claim(json!({})), Tenure::Foreign),
        ] {
            let namespace = serde_json::from_value(json!({"metadata": metadata})).unwrap();
            assert_eq!(tenure(&project, &namespace, Some("here")), expected, "{metadata}");
        }
    }
}
