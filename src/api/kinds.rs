//! The table of served kinds, which drives the one generic request path.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, JSONSchemaProps};
use kube::CustomResourceExt;
use serde::{Deserialize, Serialize};

use super::{backup, bootstrap, control_plane, member, names, project};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Kind {
    Project,
    ControlPlane,
    BootstrapConfig,
    Backup,
    Member,
}

pub struct KindInfo {
    pub kind: &'static str,
    pub plural: &'static str,
    pub singular: &'static str,
    pub short_names: &'static [&'static str],
    pub namespaced: bool,
    /// The CRD that holds the objects on a member. A kind without one is read-only.
    pub backing: Option<Backing>,
    pub subresources: &'static [Subresource],
    /// Fields that a field selector may name, beside name and namespace.
    pub selectable: &'static [&'static str],
    /// The source of the kind's schema and table columns.
    pub definition: fn() -> CustomResourceDefinition,
}

#[derive(Clone, Copy)]
pub struct Backing {
    pub kind: &'static str,
    pub plural: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subresource {
    Status,
    Scale,
    Kubeconfig,
    Proxy,
    Log,
}

impl Subresource {
    pub fn name(self) -> &'static str {
        match self {
            Self::Status => "status",
            Self::Scale => "scale",
            Self::Kubeconfig => "kubeconfig",
            Self::Proxy => "proxy",
            Self::Log => "log",
        }
    }
}

impl Kind {
    pub const ALL: [Kind; 5] = [Self::Project, Self::ControlPlane, Self::BootstrapConfig, Self::Backup, Self::Member];
    /// The kinds that members store. A new one goes last, here and before `Member` in the enum.
    pub const STORED: [Kind; 4] = [Self::Project, Self::ControlPlane, Self::BootstrapConfig, Self::Backup];
    /// A member is ready only with the first this many of them. One that lacks a later kind has an older manager.
    pub const REQUIRED: usize = 3;

    pub fn from_plural(plural: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.info().plural == plural)
    }

    /// How the JSON in [`names::LAST_APPLIED`] starts, in the fleet's terms and in a member's.
    pub fn last_applied_heads(self) -> [String; 2] {
        let backing = self.info().backing.map_or("", |backing| backing.kind);
        [(names::FLEET_API_VERSION, self.info().kind), (names::CORE_API_VERSION, backing)]
            .map(|(version, kind)| format!(r#"{{"apiVersion":"{version}","kind":"{kind}""#))
    }

    pub fn schema(self) -> JSONSchemaProps {
        super::schema::of((self.info().definition)())
    }

    pub fn info(self) -> &'static KindInfo {
        &KINDS[self as usize]
    }
}

static KINDS: [KindInfo; 5] = [
    KindInfo {
        kind: "Project",
        plural: "projects",
        singular: "project",
        short_names: &["proj"],
        namespaced: false,
        backing: Some(Backing { kind: "LocalProject", plural: "localprojects" }),
        subresources: &[Subresource::Status, Subresource::Proxy],
        selectable: &["spec.member"],
        definition: project::crd,
    },
    KindInfo {
        kind: "ControlPlane",
        plural: "controlplanes",
        singular: "controlplane",
        short_names: &["cp"],
        namespaced: true,
        backing: Some(Backing { kind: "LocalControlPlane", plural: "localcontrolplanes" }),
        subresources: &[
            Subresource::Status,
            Subresource::Scale,
            Subresource::Kubeconfig,
            Subresource::Proxy,
            Subresource::Log,
        ],
        selectable: &["spec.version", "spec.member"],
        definition: control_plane::crd,
    },
    KindInfo {
        kind: "BootstrapConfig",
        plural: "bootstrapconfigs",
        singular: "bootstrapconfig",
        short_names: &[],
        namespaced: true,
        backing: Some(Backing { kind: "LocalBootstrapConfig", plural: "localbootstrapconfigs" }),
        subresources: &[Subresource::Status],
        selectable: &["spec.member"],
        definition: bootstrap::crd,
    },
    KindInfo {
        kind: "Backup",
        plural: "backups",
        singular: "backup",
        short_names: &[],
        namespaced: true,
        backing: Some(Backing { kind: "LocalBackup", plural: "localbackups" }),
        subresources: &[],
        selectable: &["spec.member"],
        definition: backup::LocalBackup::crd,
    },
    KindInfo {
        kind: "Member",
        plural: "members",
        singular: "member",
        short_names: &[],
        namespaced: false,
        backing: None,
        subresources: &[],
        selectable: &[],
        definition: member::Member::crd,
    },
];
