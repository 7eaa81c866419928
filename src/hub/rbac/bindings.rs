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
use crate::api::level::Level;
use crate::api::names::{CREATOR, FLEET_GROUP};
use crate::api::project::{Grant, Role, SubjectKind};
use crate::contract::MANAGED_BY;
use crate::reconcile::manifest::{named, string_map, to_json};
use crate::reconcile::rbac::{self, GROUP as RBAC_GROUP, role_binding, role_ref};
use crate::view::{Key, Object};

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
            inside: None,
        });
        // An entry that this build does not understand grants nothing.
        let listed = project["spec"]["access"].as_array().into_iter().flatten();
        let listed = listed.filter_map(|grant| serde_json::from_value(grant.clone()).ok());
        Self { claim: claim.clone(), grants: listed.chain(creator).collect() }
    }

    pub fn withdrawn(claim: &Claim) -> Self {
        Self { claim: claim.clone(), grants: Vec::new() }
    }

    fn subjects(&self, holders: Holders) -> Vec<Subject> {
        let subject = |grant: &Grant| {
            let is_account = grant.kind == SubjectKind::ServiceAccount;
            let (api_group, namespace) =
                ((!is_account).then(|| RBAC_GROUP.to_owned()), grant.namespace.clone().filter(|_| is_account));
            Subject { kind: format!("{:?}", grant.kind), name: grant.name.clone(), api_group, namespace }
        };
        self.grants.iter().filter(|grant| holders.include(grant)).map(subject).collect()
    }
}

/// The subjects that one binding is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Holders {
    Role(Role),
    /// Viewers with this level inside.
    Level(Level),
    /// Viewers with any level.
    Inside,
}

impl Holders {
    fn include(self, grant: &Grant) -> bool {
        let level = grant.inside.filter(|_| grant.role == Role::View);
        match self {
            Self::Role(role) => grant.role == role,
            Self::Level(wanted) => level == Some(wanted),
            Self::Inside => level.is_some(),
        }
    }

    fn name(self) -> String {
        match self {
            Self::Role(role) => role.name().to_owned(),
            Self::Level(level) => format!("inside-{}", level.name()),
            Self::Inside => "inside".to_owned(),
        }
    }
}

/// One of the objects that a project can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RbacObject {
    pub kind: &'static str,
    holders: Holders,
}

impl RbacObject {
    pub fn all() -> impl Iterator<Item = Self> {
        let roles = Role::ALL.map(Holders::Role).into_iter();
        let of_project = roles.clone().chain([Holders::Inside]);
        let of_project =
            of_project.flat_map(|holders| ["ClusterRole", "ClusterRoleBinding"].map(|kind| Self { kind, holders }));
        of_project
            .chain(roles.chain(Level::ALL.map(Holders::Level)).map(|holders| Self { kind: "RoleBinding", holders }))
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
        let role = self.holders.name();
        if self.is_namespaced() { format!("airfield:{role}") } else { format!("airfield:project:{project}:{role}") }
    }

    pub fn render(self, project: &str, access: &Access) -> Option<Value> {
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
        let subjects = access.subjects(self.holders);
        match self.kind {
            // Those of the three roles are always there, to be bound by hand.
            "ClusterRole" if self.holders != Holders::Inside || !subjects.is_empty() => Some(to_json(&ClusterRole {
                metadata,
                rules: Some(rules(project, self.holders)),
                aggregation_rule: None,
            })),
            _ if subjects.is_empty() => None,
            "RoleBinding" => Some(to_json(&role_binding(
                metadata,
                role_ref("ClusterRole", &format!("airfield-project-{}", self.holders.name())),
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

fn rules(project: &str, holders: Holders) -> Vec<PolicyRule> {
    let rule = |resource: &str, verbs: &[&str]| rbac::rule(FLEET_GROUP, &[resource], &[project], verbs);
    let proxy = rule("projects/proxy", &["get", "create", "update", "patch", "delete"]);
    let status = rule("projects/status", &["get"]);
    match holders {
        Holders::Role(Role::Admin) => vec![rule("projects", &["get", "update", "patch", "delete"]), status, proxy],
        Holders::Role(Role::Edit) => vec![rule("projects", &["get"]), status, proxy],
        Holders::Role(Role::View) => vec![rule("projects", &["get"]), status],
        Holders::Level(_) | Holders::Inside => vec![proxy],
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
