//! Constructors for RBAC objects.

use k8s_openapi::api::rbac::v1::{PolicyRule, RoleBinding, RoleRef, Subject};
use kube::api::ObjectMeta;

pub const GROUP: &str = "rbac.authorization.k8s.io";
pub const READ: [&str; 3] = ["get", "list", "watch"];
pub const READ_WRITE: [&str; 6] = ["get", "list", "watch", "create", "update", "patch"];

/// With no `names`, the rule covers every object.
pub fn rule(group: &str, resources: &[&str], names: &[&str], verbs: &[&str]) -> PolicyRule {
    let owned = |texts: &[&str]| texts.iter().map(|text| (*text).to_owned()).collect::<Vec<_>>();
    PolicyRule {
        api_groups: Some(owned(&[group])),
        resources: Some(owned(resources)),
        resource_names: (!names.is_empty()).then(|| owned(names)),
        verbs: owned(verbs),
        non_resource_urls: None,
    }
}

/// `kind` is Role or ClusterRole.
pub fn role_ref(kind: &str, name: &str) -> RoleRef {
    RoleRef { api_group: GROUP.to_owned(), kind: kind.to_owned(), name: name.to_owned() }
}

pub fn service_account(namespace: &str, name: &str) -> Subject {
    let (kind, namespace) = ("ServiceAccount".to_owned(), Some(namespace.to_owned()));
    Subject { kind, namespace, name: name.to_owned(), api_group: None }
}

pub fn role_binding(metadata: ObjectMeta, role_ref: RoleRef, subjects: Vec<Subject>) -> RoleBinding {
    RoleBinding { metadata, role_ref, subjects: Some(subjects) }
}
