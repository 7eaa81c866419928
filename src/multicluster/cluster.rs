//! What discovery publishes.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::Connection;

/// The clusters known at one moment. Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    pub(super) clusters: Arc<BTreeMap<String, Arc<Cluster>>>,
    pub(super) complete: bool,
}

impl Inventory {
    /// Whether every provider has listed its sources once. Until then, a missing cluster may well exist.
    pub fn is_complete(&self) -> bool {
        self.complete
    }

    /// Every cluster, engaged or not, ordered by name. One that has not changed stays the same `Arc`.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Cluster>> {
        self.clusters.values()
    }

    /// The cluster of this name.
    pub fn get(&self, name: &str) -> Option<&Arc<Cluster>> {
        self.clusters.get(name)
    }
}

/// A discovered cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    pub(super) name: String,
    pub(super) source: String,
    pub(super) labels: BTreeMap<String, String>,
    pub(super) annotations: BTreeMap<String, String>,
    pub(super) created: Option<Timestamp>,
    pub(super) connection: Result<Connection, Unavailable>,
}

impl Cluster {
    #[cfg(test)]
    pub(crate) fn example(name: &str) -> Arc<Self> {
        let (labels, annotations, connection) = (BTreeMap::new(), BTreeMap::new(), Err(Unavailable::not_ready("")));
        Arc::new(Self { name: name.into(), source: name.into(), labels, annotations, created: None, connection })
    }

    /// A name that no other cluster has: a DNS subdomain of at most 63 characters, and so a valid label value.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The object that names the cluster, such as `Secret airfield-system/member-1`.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The source's labels.
    pub fn labels(&self) -> &BTreeMap<String, String> {
        &self.labels
    }

    /// The source's annotations, except those in which deployment tools keep a copy of the whole object.
    pub fn annotations(&self) -> &BTreeMap<String, String> {
        &self.annotations
    }

    /// When the source was made.
    pub(crate) fn created(&self) -> Option<Timestamp> {
        self.created
    }

    /// The connection of an engaged cluster, or why there is none.
    pub fn connection(&self) -> Result<&Connection, &Unavailable> {
        self.connection.as_ref()
    }
}

/// Why a cluster is not engaged. It is shown to people, so it never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Unavailable {
    reason: &'static str,
    message: String,
}

impl Unavailable {
    /// Takes a CamelCase word, as in a condition, and a sentence for people.
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    /// The cause as one CamelCase word: `BadKubeconfig`, `SourceNotReady`, `NoCredentials` or `Connecting`.
    pub fn reason(&self) -> &str {
        self.reason
    }

    pub(super) fn bad_kubeconfig(message: impl Into<String>) -> Self {
        Self::new("BadKubeconfig", message)
    }

    pub(super) fn not_ready(message: impl Into<String>) -> Self {
        Self::new("SourceNotReady", message)
    }

    pub(super) fn no_credentials(message: impl Into<String>) -> Self {
        Self::new("NoCredentials", message)
    }
}
