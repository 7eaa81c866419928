//! Replacing a control plane's CAs and keys: what is asked for, and how far it has come.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::credential::{Credential, SecretName, SuppliedPki};

/// The verb on `controlplanes` that a change of `spec.rotation` needs.
pub const ROTATE: &str = "rotate";
/// Annotation of a Node: the serial of the rotation whose CA and certificate its kubelet has.
pub const NODE_MARK: &str = "airfield.dev/rotation";
/// Condition of a restored control plane. It is present only while it holds.
pub const REVOKED_KEYS_IN_USE: &str = "RevokedKeysInUse";
/// How many nodes a status names.
const MAX_NAMED_NODES: usize = 50;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.serial >= oldSelf.serial", "message": "a rotation cannot be taken back", "fieldPath": ".serial"},
    {
        "rule": "self.serial != oldSelf.serial || self.until == 'Completed' || oldSelf.until == 'Prepared'",
        "message": "a rotation cannot go back to Prepared; raise serial to start another",
        "fieldPath": ".until",
    },
    {
        "rule": "self.serial != oldSelf.serial || (has(self.only) ? self.only : []) == (has(oldSelf.only) ? oldSelf.only : [])",
        "message": "it can change only together with serial",
        "fieldPath": ".only",
    },
    {
        "rule": "!has(self.pki) || !has(self.only) || (!has(self.pki.clusterCA) || 'clusterCA' in self.only) \
                 && (!has(self.pki.etcdCA) || 'etcdCA' in self.only) \
                 && (!has(self.pki.frontProxyCA) || 'frontProxyCA' in self.only) \
                 && (!has(self.pki.serviceAccountKey) || 'serviceAccountKey' in self.only)",
        "message": "it names a Secret for something that only leaves out",
        "fieldPath": ".pki",
    },
]))]
pub struct Rotation {
    /// Raise it to start a rotation. One that is under way is completed first.
    #[schemars(range(min = 1))]
    pub serial: i32,
    /// Where to stop: Prepared, with the old and the new both trusted, or Completed, with the old refused.
    pub until: Until,
    /// Whether to complete although nodes are left, which disconnects them. A rotation that starts forced and with
    /// until: Completed refuses old certificates and tokens first of all, so that they cannot be used to get new ones.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub force: bool,
    /// What to replace, of clusterCA, etcdCA, frontProxyCA, serviceAccountKey and encryptionKey. The default is all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 5))]
    pub only: Vec<Credential>,
    /// Secrets with the replacements. A CA that spec.pki names needs one. What is left out is generated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pki: Option<SuppliedPki>,
}

impl Rotation {
    pub fn credentials(&self) -> Vec<Credential> {
        Credential::ALL.into_iter().filter(|it| self.only.is_empty() || self.only.contains(it)).collect()
    }

    pub fn replacement(&self, credential: Credential) -> Option<&SecretName> {
        self.pki.as_ref()?.secret(credential)
    }
}

/// The rule of a spec by which an adopted CA is never replaced with a generated one.
pub fn adopted_ca_rule(credential: Credential) -> serde_json::Value {
    serde_json::json!({
        "rule": format!(
            "!has(self.rotation) || !has(self.pki) || !has(self.pki.{credential}) \
             || has(self.rotation.only) && !('{credential}' in self.rotation.only) \
             || has(self.rotation.pki) && has(self.rotation.pki.{credential})"
        ),
        "message": format!("{credential} is your own, so pki.{credential} must name its replacement, or only must leave it out"),
        "fieldPath": ".rotation",
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Until {
    Prepared,
    Completed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "RotationPhase")]
pub enum Phase {
    Preparing,
    Prepared,
    Completing,
    Completed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RotationStatus {
    /// The spec.rotation.serial that started it.
    pub serial: i32,
    /// Preparing, Prepared, Completing or Completed.
    pub phase: Phase,
    /// What it replaces.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub credentials: Vec<Credential>,
    /// When it began.
    pub started_at: Time,
    /// When it was Prepared. Nodes that have joined since need nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prepared_at: Option<Time>,
    /// Since when the old credentials are refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completed_at: Option<Time>,
    /// While it is Prepared, the nodes that have been neither replaced nor marked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes_left: Option<NodesLeft>,
}

impl RotationStatus {
    /// Whether completing would cut `node` or its pods off.
    pub fn waits_for(&self, node: &impl ResourceExt) -> bool {
        let is_new = self.prepared_at.as_ref().is_some_and(|since| node.creation_timestamp().as_ref() >= Some(since));
        let is_marked = node.annotations().get(NODE_MARK) == Some(&self.serial.to_string());
        self.credentials.iter().any(|it| it.is_used_outside()) && !is_new && !is_marked
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodesLeft {
    /// How many there are.
    pub count: i32,
    /// The first 50.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
}

impl FromIterator<String> for NodesLeft {
    fn from_iter<I: IntoIterator<Item = String>>(names: I) -> Self {
        let mut names = Vec::from_iter(names);
        let count = names.len().try_into().unwrap_or(i32::MAX);
        names.truncate(MAX_NAMED_NODES);
        Self { count, names }
    }
}

impl fmt::Display for NodesLeft {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 5;
        let (plural, more) =
            (if self.count == 1 { "" } else { "s" }, if self.names.len() > SHOWN { ", ..." } else { "" });
        write!(out, "{} node{plural} ({}{more})", self.count, self.names[..self.names.len().min(SHOWN)].join(", "))
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Node;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_node_is_left_until_it_is_replaced_or_has_this_rotations_mark() {
        let (before, prepared) = ("2026-01-01T00:00:00Z", "2026-01-01T00:00:01Z");
        let waits = |credential: &str, created: &str, mark: &str| {
            let status = json!({"serial": 2, "phase": "Prepared", "credentials": [credential], "startedAt": before, "preparedAt": prepared});
            let node = json!({"metadata": {"creationTimestamp": created, "annotations": {NODE_MARK: mark}}});
            RotationStatus::deserialize(status).unwrap().waits_for(&Node::deserialize(node).unwrap())
        };
        assert!(waits("clusterCA", before, "1") && waits("serviceAccountKey", before, ""));
        assert!(!waits("clusterCA", before, "2") && !waits("clusterCA", prepared, "") && !waits("etcdCA", before, ""));
    }
}
