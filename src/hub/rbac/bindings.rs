//! A project's access as ordinary RBAC objects.
//!
//! A RoleBinding cannot reach the Project, which has no namespace, so each role also has a
//! ClusterRole that names that one project.

use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use futures::future::try_join_all;
use kube::Api;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, PostParams};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::api::names::{CREATOR, FLEET_GROUP};
use crate::api::project::{Grant, Role, SubjectKind};
use crate::hub::Hub;
use crate::view::{Claim, Key, Object};

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
const ROLES: [(Role, &str); 3] = [(Role::Admin, "admin"), (Role::Edit, "edit"), (Role::View, "view")];
const KINDS: [&str; 3] = ["ClusterRole", "ClusterRoleBinding", "RoleBinding"];
/// The hub refuses a binding, with 404, until its authorizer knows the new role.
const ROLE_MAY_LAG: Duration = Duration::from_secs(2);

/// Who may use a project.
pub struct Access {
    claim: Claim,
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

    fn subjects(&self, role: Role) -> Vec<Value> {
        let subject = |grant: &Grant| match grant.kind {
            SubjectKind::ServiceAccount => {
                json!({"kind": grant.kind, "name": grant.name, "namespace": grant.namespace})
            }
            _ => json!({"kind": grant.kind, "name": grant.name, "apiGroup": RBAC_GROUP}),
        };
        self.grants.iter().filter(|grant| grant.role == role).map(subject).collect()
    }
}

/// One of the nine objects that a project can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    kind: &'static str,
    role: usize,
}

impl Slot {
    fn all() -> impl Iterator<Item = Self> {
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

    fn is_namespaced(self) -> bool {
        self.kind == "RoleBinding"
    }

    fn name(self, project: &str) -> String {
        let role = ROLES[self.role].1;
        if self.is_namespaced() { format!("airfield:{role}") } else { format!("airfield:project:{project}:{role}") }
    }

    fn render(self, project: &str, access: &Access) -> Option<Value> {
        let (role, role_name) = ROLES[self.role];
        let mut object = json!({
            "apiVersion": format!("{RBAC_GROUP}/v1"),
            "kind": self.kind,
            "metadata": {
                "name": self.name(project),
                "labels": {"app.kubernetes.io/managed-by": "airfield"},
                // They go with the claim even when an administrator releases it by hand.
                "ownerReferences": [{"apiVersion": "v1", "kind": "Namespace", "name": project, "uid": access.claim.namespace_uid}],
            },
        });
        if self.kind == "ClusterRole" {
            object["rules"] = rules(project, role);
            return Some(object);
        }
        let subjects = access.subjects(role);
        let bound = if self.is_namespaced() { format!("airfield-project-{role_name}") } else { self.name(project) };
        object["roleRef"] = json!({"apiGroup": RBAC_GROUP, "kind": "ClusterRole", "name": bound});
        object["subjects"] = json!(subjects);
        (!subjects.is_empty()).then_some(object)
    }

    fn api(self, hub: &Hub, project: &str) -> Api<DynamicObject> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(RBAC_GROUP, "v1", self.kind));
        match self.is_namespaced() {
            true => Api::namespaced_with(hub.client.clone(), project, &resource),
            false => Api::all_with(hub.client.clone(), &resource),
        }
    }
}

fn rules(project: &str, role: Role) -> Value {
    let rule = |resource: &str, verbs: &[&str]| json!({"apiGroups": [FLEET_GROUP], "resources": [resource], "resourceNames": [project], "verbs": verbs});
    let proxy = rule("projects/proxy", &["get", "create", "update", "patch", "delete"]);
    let status = rule("projects/status", &["get"]);
    match role {
        Role::Admin => json!([rule("projects", &["get", "update", "patch", "delete"]), status, proxy]),
        Role::Edit => json!([rule("projects", &["get"]), status, proxy]),
        Role::View => json!([rule("projects", &["get"]), status]),
    }
}

/// Stands for the parts of an RBAC object that matter.
#[derive(Clone, Copy, PartialEq)]
pub struct Digest([u8; 16]);

impl Digest {
    pub fn of(object: &impl Serialize) -> Self {
        let object = serde_json::to_value(object).unwrap_or_default();
        let parts = ["/rules", "/aggregationRule", "/roleRef", "/subjects", "/metadata/ownerReferences"];
        let hash = digest(&SHA256, json!(parts.map(|part| object.pointer(part))).to_string().as_bytes());
        Self(std::array::from_fn(|index| hash.as_ref()[index]))
    }
}

/// Makes the hub hold exactly the objects for `access`. Without a claim there are none.
pub async fn sync(hub: &Hub, project: &str, access: Option<Access>) -> kube::Result<()> {
    let access = access.as_ref();
    // A namespace that is not a claim is not Airfield's to tidy.
    let slots = Slot::all().filter(|slot| access.is_some() || !slot.is_namespaced());
    let (roles, bindings): (Vec<_>, Vec<_>) = slots.partition(|slot| slot.kind == "ClusterRole");
    let settle = |slot: Slot| async move {
        let wanted = access.and_then(|access| slot.render(project, access));
        let found = hub.rbac.state.read().managed.get(&(project.to_owned(), slot)).copied();
        let (api, name) = (slot.api(hub, project), slot.name(project));
        match wanted {
            _ if wanted.as_ref().map(Digest::of) == found => Ok(()),
            // Nothing can be made in a namespace that is going. The claim and its bindings come back afterwards.
            Some(_) if found.is_none() && slot.is_namespaced() && access.is_some_and(|it| it.claim.terminating) => {
                Ok(())
            }
            Some(wanted) => put(&api, &name, &serde_json::from_value(wanted).map_err(kube::Error::SerdeError)?).await,
            None => delete(&api, &name).await,
        }
    };
    try_join_all(roles.into_iter().map(settle)).await?;
    try_join_all(bindings.into_iter().map(settle)).await.map(drop)
}

/// An update of an RBAC object creates it if need be, and unlike an apply it drops what others added.
async fn put(api: &Api<DynamicObject>, name: &str, object: &DynamicObject) -> kube::Result<()> {
    let deadline = Instant::now() + ROLE_MAY_LAG;
    loop {
        match api.replace(name, &PostParams::default(), object).await {
            outcome if Instant::now() >= deadline => return outcome.map(drop),
            Err(kube::Error::Api(status)) if status.code == 422 && status.message.contains("roleRef") => {
                delete(api, name).await?;
            }
            Err(kube::Error::Api(status)) if status.code == 404 => sleep(Duration::from_millis(10)).await,
            outcome => return outcome.map(drop),
        }
    }
}

async fn delete(api: &Api<DynamicObject>, name: &str) -> kube::Result<()> {
    match api.delete(name, &DeleteParams::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        other => other.map(drop),
    }
}
