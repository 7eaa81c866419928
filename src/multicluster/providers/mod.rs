//! The provider interface and the providers that ship.

mod argo_cd;
mod cluster_api;
mod cluster_profiles;
mod config;
mod kubeconfig_file;
mod milo;
mod objects;
mod projects;
mod secrets;
mod selector;

use std::collections::BTreeMap;

pub use config::ProviderConfig;
use futures::StreamExt;
use futures::stream::BoxStream;
use jiff::Timestamp;
pub use projects::Mode;

use super::{Access, Unavailable};

/// A source of clusters. [`ProviderConfig`] builds those that ship.
pub trait Provider: Send + 'static {
    /// Yields all of the provider's clusters: once they are known, and again after every change.
    ///
    /// A cluster that is left out is disengaged, so a provider that cannot read its sources yields nothing. If the
    /// stream ends, its last report stands. Dropping the stream must stop all of the provider's work.
    fn watch(self: Box<Self>) -> BoxStream<'static, Vec<Candidate>>;
}

/// A fixed set of clusters.
impl Provider for Vec<Candidate> {
    fn watch(self: Box<Self>) -> BoxStream<'static, Vec<Candidate>> {
        futures::stream::iter([*self]).boxed()
    }
}

/// A cluster, as a provider reports it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Candidate {
    /// The name it should have. One that is invalid or taken gets a hash of the source appended.
    pub name: String,
    /// The object that names the cluster. It identifies the cluster from one report to the next.
    pub source: String,
    /// The source's labels.
    pub labels: BTreeMap<String, String>,
    /// The source's annotations.
    pub annotations: BTreeMap<String, String>,
    /// When the source was made.
    pub created: Option<Timestamp>,
    /// How to reach the cluster, or why it cannot be engaged.
    pub access: Result<Access, Unavailable>,
}

impl Candidate {
    /// A candidate with no labels, annotations or time.
    pub fn new(name: impl Into<String>, source: impl Into<String>, access: Result<Access, Unavailable>) -> Self {
        let (labels, annotations) = Default::default();
        Self { name: name.into(), source: source.into(), labels, annotations, created: None, access }
    }
}
