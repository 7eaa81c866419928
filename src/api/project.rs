//! Projects.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::conditions::Condition;
use super::control_plane::ControlPlaneSpec;
use super::level::Level;
use super::selector::LabelSelector;
use super::{partial_spec, schema};

/// Name of the control plane that `spec.controlPlane` asks for.
pub const OWN_CONTROL_PLANE: &str = "default";
/// Condition of a project that has `spec.controlPlane`.
pub const CONTROL_PLANE_READY: &str = "ControlPlaneReady";

/// What the project should be.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "core.airfield.dev",
    version = "v1alpha1",
    kind = "LocalProject",
    status = "ProjectStatus",
    derive = "PartialEq",
    doc = "A project is a team's share of the fleet: a namespace on one member, the control planes in it, and who may use them.",
    validation = Rule::new("self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')")
        .message("metadata.name must be at most 63 lower-case letters, digits and '-', because it names a namespace"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Control planes", type_ = "integer", json_path = ".status.controlPlanes"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Display name", type_ = "string", json_path = ".spec.displayName", priority = 1),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason", priority = 1),
    printcolumn(name = "Offers", type_ = "string", json_path = ".status.offeredVersions", priority = 1)
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {}, "x-kubernetes-validations" = [{
    "rule": "!has(oldSelf.member) || has(self.member)",
    "message": "field cannot be removed",
    "fieldPath": ".member",
}]))]
pub struct ProjectSpec {
    /// A name for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub display_name: Option<String>,
    /// The member that holds the project. Airfield chooses one if it is left out. Changing it moves the project, and
    /// needs the verb move.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub member: Option<String>,
    /// Limits the choice of member to those with these labels. Read once, at creation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member_selector: Option<LabelSelector>,
    /// Who may use the project. Each entry becomes ordinary RBAC on the hub.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub access: Vec<Grant>,
    /// The project's own control plane, named "default". The project owns the fields that are named here, and no others.
    #[serde(skip_serializing_if = "Option::is_none")]
    // JSON, because the typed spec would fill in the fields that are left out.
    #[schemars(with = "Option<ControlPlaneSpec>")]
    pub control_plane: Option<Value>,
}

/// The CRD.
pub fn crd() -> CustomResourceDefinition {
    let mut crd = schema::unobserved_at_first(LocalProject::crd());
    if let Some(root) = schema::field_mut(&mut crd, &[]) {
        // A project needs no spec, and kubectl would refuse one without it before the default applies.
        root.required = None;
    }
    schema::field_mut(&mut crd, &["spec", "controlPlane"]).into_iter().for_each(partial_spec::adapt);
    crd
}

/// A role in the project for one RBAC subject.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(self.kind == 'ServiceAccount') == has(self.__namespace__)",
    "message": "a ServiceAccount needs a namespace; a User or Group takes none",
}, {
    "rule": "self.kind != 'ServiceAccount' || self.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')",
    "message": "a ServiceAccount's name is a lower-case DNS name",
}, {
    "rule": "self.role == 'view' || !has(self.inside) || self.inside == 'cluster-admin'",
    "message": "the roles edit and admin can write bootstrap configs, and so are cluster-admin inside; use the role view",
    "fieldPath": ".inside",
}]))]
pub struct Grant {
    /// User, Group or ServiceAccount.
    pub kind: SubjectKind,
    /// The subject's name, as the hub knows it.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The namespace of a ServiceAccount on the hub.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub namespace: Option<String>,
    /// admin, edit or view.
    pub role: Role,
    /// The level in every control plane of the project: cluster-admin, edit, view, or user, which has only what is bound
    /// there. Without it the role view does not get in. The roles edit and admin are always cluster-admin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inside: Option<Level>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SubjectKind {
    User,
    Group,
    ServiceAccount,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Admin,
    Edit,
    View,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::Admin, Self::Edit, Self::View];

    pub fn name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Edit => "edit",
            Self::View => "view",
        }
    }
}

/// What the member's manager last saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProjectStatus {
    /// The metadata.generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The project's namespace on the member, set while the project owns it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// How many control planes the project holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub control_planes: Option<i32>,
    /// How many of them serve their API.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_control_planes: Option<i32>,
    /// How many of them have deletionProtection. While any has, the project cannot be deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protected_control_planes: Option<i32>,
    /// The Kubernetes versions that the project's control planes can have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offered_versions: Vec<String>,
    /// The minor versions, such as v1.34, of which every other patch is offered too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offered_minor_versions: Vec<String>,
    /// Ready, ControlPlaneReady if spec.controlPlane is set, Moving since a move, and Reconciling or Stalled while one of those holds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}
