//! A project's access as ordinary RBAC objects.
//!
//! A RoleBinding cannot reach the Project, which has no namespace, so each role also has a
//! ClusterRole that names that one project.

use aws_lc_rs::digest::{SHA256, digest};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, Subject};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta};
use serde::Serialize;
use serde_json::Value;

use crate::api::claim::Claim;
use crate::api::names::{CREATOR, FLEET_GROUP};
use crate::api::project::{Grant, Role, SubjectKind};
use crate::contract::MANAGED_BY;
use crate::reconcile::manifest::{named, string_map, to_json};
use crate::reconcile::rbac::{self, GROUP as RBAC_GROUP, role_binding, role_ref};
use crate::view::{Key, Object};

const ROLES: [(Role, &str); 3] = [(Role::Admin, "admin"), (Role::Edit, "edit"), (Role::View, "view")];
const KINDS: [&str; 3] = ["ClusterRole", "ClusterRoleBinding", "RoleBinding"];

/// Who may use a project.
pub struct Access {
    pub claim: Claim,
    grants: Vec<Grant>,
}

impl Access {
    pub fn of(claim: &Claim, project: &Object) -> Self {
        if claim.suspended {
            return Self::withdrawn(claim);
        }
        let project = project.value();
        let creator = project["metadata"]["annotations"][CREATOR].as_str().filter(|name| !name.is_empty());
        let creator = creator.map(|name| Grant {
            kind: SubjectKind::User,
            name: name.into(),
            namespace: None,
            role: Role::Admin,
        });
        // An entry that this build does not understand grants nothing.
        let listed = project["spec"]["access"].as_array().into_iter().flatten();
        let listed = listed.filter_map(|grant| serde_json::from_value(grant.clone()).ok());
        Self { claim: claim.clone(), grants: listed.chain(creator).collect() }
    }

    pub fn withdrawn(claim: &Claim) -> Self {
        Self { claim: claim.clone(), grants: Vec::new() }
    }

    fn subjects(&self, role: Role) -> Vec<Subject> {
        let subject = |grant: &Grant| {
            let is_account = grant.kind == SubjectKind::ServiceAccount;
            let (api_group, namespace) =
                ((!is_account).then(|| RBAC_GROUP.to_owned()), grant.namespace.clone().filter(|_| is_account));
            Subject { kind: format!("{:?}", grant.kind), name: grant.name.clone(), api_group, namespace }
        };
        self.grants.iter().filter(|grant| grant.role == role).map(subject).collect()
    }
}

/// One of the nine objects that a project can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RbacObject {
    pub kind: &'static str,
    role: usize,
}

impl RbacObject {
    pub fn all() -> impl Iterator<Item = Self> {
        KINDS.into_iter().flat_map(|kind| (0..ROLES.len()).map(move |role| Self { kind, role }))
    }

    /// The project and slot that an RBAC object's name stands for.
    pub fn of(kind: &str, key: &Key) -> Option<(String, Self)> {
        let project = match key.namespace() {
            "" => key.name().strip_prefix("airfield:project:")?.split(':').next()?,
            namespace => namespace,
        };
        let slot = Self::all().find(|slot| slot.kind == kind && slot.name(project) == key.name())?;
        Some((project.to_owned(), slot))
    }

    pub fn is_namespaced(self) -> bool {
        self.kind == "RoleBinding"
    }

    pub fn name(self, project: &str) -> String {
        let role = ROLES[self.role].1;
        if self.is_namespaced() { format!("airfield:{role}") } else { format!("airfield:project:{project}:{role}") }
    }

    pub fn render(self, project: &str, access: &Access) -> Option<Value> {
        let (role, role_name) = ROLES[self.role];
        // They go with the claim even when an administrator releases it by hand.
        let owner = OwnerReference {
            api_version: "v1".to_owned(),
            kind: "Namespace".to_owned(),
            name: project.to_owned(),
            uid: access.claim.namespace_uid.clone(),
            ..OwnerReference::default()
        };
        let labels = Some(string_map([MANAGED_BY]));
        let metadata = ObjectMeta { labels, owner_references: Some(vec![owner]), ..named("", &self.name(project)) };
        let subjects = access.subjects(role);
        match self.kind {
            "ClusterRole" => {
                Some(to_json(&ClusterRole { metadata, rules: Some(rules(project, role)), aggregation_rule: None }))
            }
            _ if subjects.is_empty() => None,
            "RoleBinding" => Some(to_json(&role_binding(
                metadata,
                role_ref("ClusterRole", &format!("airfield-project-{role_name}")),
                subjects,
            ))),
            _ => {
                let role_ref = role_ref("ClusterRole", &self.name(project));
                Some(to_json(&ClusterRoleBinding { metadata, role_ref, subjects: Some(subjects) }))
            }
        }
    }

    pub fn api(self, client: &kube::Client, project: &str) -> Api<DynamicObject> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(RBAC_GROUP, "v1", self.kind));
        match self.is_namespaced() {
            true => Api::namespaced_with(client.clone(), project, &resource),
            false => Api::all_with(client.clone(), &resource),
        }
    }
}

fn rules(project: &str, role: Role) -> Vec<PolicyRule> {
    let rule = |resource: &str, verbs: &[&str]| rbac::rule(FLEET_GROUP, &[resource], &[project], verbs);
    let proxy = rule("projects/proxy", &["get", "create", "update", "patch", "delete"]);
    let status = rule("projects/status", &["get"]);
    match role {
        Role::Admin => vec![rule("projects", &["get", "update", "patch", "delete"]), status, proxy],
        Role::Edit => vec![rule("projects", &["get"]), status, proxy],
        Role::View => vec![rule("projects", &["get"]), status],
    }
}

/// Stands for the parts of an RBAC object that matter.
#[derive(Clone, Copy, PartialEq)]
pub struct Digest([u8; 16]);

impl Digest {
    pub fn of(object: &impl Serialize) -> Self {
        let object = serde_json::to_value(object).unwrap_or_default();
        let parts = ["/rules", "/aggregationRule", "/roleRef", "/subjects", "/metadata/ownerReferences"];
        let hash = digest(&SHA256, to_json(&parts.map(|part| object.pointer(part))).to_string().as_bytes());
        Self(std::array::from_fn(|index| hash.as_ref()[index]))
    }
}
