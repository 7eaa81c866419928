//! What the manager asks of the operator.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::capabilities::MANAGER_FIELDS;
use super::config_map::StoredInConfigMap;
use super::policy::Policy;
use super::problem::Problem;
use super::route::Gateway;
use crate::api::control_plane::ControlPlaneSpec;
use crate::api::release::Version;
use crate::reconcile::Key;
use crate::reconcile::manifest::{fingerprint, to_json};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    /// The control plane's UID.
    pub uid: String,
    /// The version to run. It follows `spec.version` once the manager has admitted that.
    pub version: Version,
    pub programs: Programs,
    /// When the manager admitted the upgrade to `version`.
    pub upgrade_started: Option<Timestamp>,
    /// Why the manager has not done what the spec of that generation asks.
    pub objection: Option<(i64, Problem)>,
    #[serde(deserialize_with = "Policy::leniently")]
    pub policy: Policy,
    /// Set when the manager replaces the operator and changes nothing else.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handover: Option<Handover>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gateway: Option<Gateway>,
    /// Whether private networks are denied to it. A tenant writes the spec, so nothing there takes this back.
    #[serde(default)]
    pub is_isolated: bool,
}

impl StoredInConfigMap for Assignment {
    const NAME: &str = "assignment";
    const FORMAT: u32 = 1;
}

impl Assignment {
    pub fn new(uid: String, version: Version, programs: Programs, policy: Policy) -> Self {
        let (upgrade_started, objection, handover, gateway, is_isolated) = Default::default();
        Self { uid, version, programs, policy, upgrade_started, objection, handover, gateway, is_isolated }
    }

    /// Changes exactly when the operator of the control plane `key` must be replaced.
    ///
    /// It does not cover the operator's whole manifest, which a newer manager may render differently.
    pub fn operator_revision(&self, key: &Key) -> String {
        let Self { programs, version, policy, .. } = self;
        let revision =
            fingerprint(&(&programs.operator, key.to_string(), version, &policy.node_selector, &policy.tolerations));
        programs.operator_build.as_ref().map_or(revision.clone(), |build| fingerprint(&(revision, build)))
    }
}

/// An image or a path for each program.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Programs {
    pub operator: String,
    /// Tells builds apart that have been at the same path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator_build: Option<String>,
    pub etcd: String,
    pub api_server: String,
    pub controller_manager: String,
    pub scheduler: String,
    /// Always an image, as are those below.
    pub kube_proxy: String,
    pub core_dns: String,
    #[serde(default)]
    pub konnectivity_server: String,
    #[serde(default)]
    pub konnectivity_agent: String,
    #[serde(default)]
    pub haproxy: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handover {
    pub started: Timestamp,
    /// The [`rendered_fields`] of the spec that the previous operator had finished rolling out. While they are the same,
    /// any difference between the instances and the new operator's rendering comes from the new build, and can wait.
    pub settled_spec: Option<String>,
}

/// A fingerprint of the fields that can change how an instance runs.
pub fn rendered_fields(spec: &ControlPlaneSpec) -> String {
    let mut fields = to_json(spec);
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|name, _| !MANAGER_FIELDS.iter().chain(&["paused", "replicas", "sleep"]).any(|it| it == name));
    }
    fingerprint(&fields)
}
