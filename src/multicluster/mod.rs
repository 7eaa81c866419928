//! Finds clusters and keeps a connection to each.
//!
//! A [`Provider`] reports the clusters that one kind of source names. [`Clusters`] runs any number of providers and
//! publishes what they found as an [`Inventory`].
//!
//! - A cluster is *engaged* while its source is ready and holds usable credentials: it then has a [`Connection`].
//!   Engaging sends no request, so a cluster that hangs delays no other.
//! - Changed credentials close the connection and open a new one. Changed labels or annotations do not.
//! - A cluster leaves only when its source is deleted or stops matching, never because a source cannot be read.

mod access;
mod cluster;
mod connection;
mod discovery;
mod follow;
mod kubeconfig;
mod naming;
mod providers;

pub use access::Access;
pub use cluster::{Cluster, Inventory, Unavailable};
pub use connection::Connection;
pub use discovery::Clusters;
pub use providers::{Candidate, Provider, ProviderConfig, Scope};

/// Why a provider cannot be built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The provider's settings make no sense.
    #[error("invalid provider: {0}")]
    InvalidProvider(String),
    /// No client can be made for the cluster that holds the sources.
    #[error("cannot make a client for the cluster that holds the sources")]
    Client(#[source] Box<kube::Error>),
}
