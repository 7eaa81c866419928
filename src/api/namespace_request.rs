//! A hub Namespace that asks for a project of its name. deploy/hub/policy.yaml decides who may make one.

use kube::api::ObjectMeta;
use serde_json::Value;

use super::names::CREATOR;

/// Label (`"true"`) of the Namespace.
const LABEL: &str = "fleet.airfield.dev/project";
/// Annotation: the member to place the project on.
pub const MEMBER: &str = "fleet.airfield.dev/member";
/// Annotation: a label selector on members, as `kubectl -l` takes it.
pub const MEMBER_SELECTOR: &str = "fleet.airfield.dev/member-selector";
/// The admission policy, and its binding, without which the label means nothing.
pub const POLICY: &str = "airfield-project-requests";
/// Creates the project that a Namespace asks for.
pub const FIELD_MANAGER: &str = "airfield-namespace";

#[derive(Clone, Debug, PartialEq)]
pub struct NamespaceRequest {
    pub member: Option<String>,
    pub member_selector: String,
    pub uid: String,
    pub version: String,
}

impl NamespaceRequest {
    pub fn of(namespace: &ObjectMeta) -> Option<Self> {
        let annotation = |key| Some(namespace.annotations.as_ref()?.get(key)?.trim().to_owned());
        (namespace.labels.as_ref()?.get(LABEL)? == "true").then(|| Self {
            member: annotation(MEMBER).filter(|member| !member.is_empty()),
            member_selector: annotation(MEMBER_SELECTOR).unwrap_or_default(),
            uid: namespace.uid.clone().unwrap_or_default(),
            version: namespace.resource_version.clone().unwrap_or_default(),
        })
    }
}

/// Whether a Namespace asked for `project`, and no user has written to it since.
pub fn is_placeholder(project: &Value) -> bool {
    let metadata = &project["metadata"];
    let managers = || metadata["managedFields"].as_array().into_iter().flatten().map(|it| it["manager"].as_str());
    // Anyone can choose a field manager's name, but nobody has a role in a project that passes the other tests.
    metadata["generation"] == 1
        && metadata["annotations"][CREATOR].is_null()
        && project["spec"].as_object().is_some_and(|spec| spec.len() == 1)
        && managers().any(|manager| manager == Some(FIELD_MANAGER))
        && managers().all(|manager| manager.is_some_and(|name| name.starts_with("airfield")))
}
