//! The Cluster API control plane provider: a client of the fleet API that keeps one ControlPlane for each
//! AirfieldControlPlane.

mod cluster;
mod deletion;
mod hub;
mod manifest;
mod ownership;
mod problem;
mod provider;
mod reconcile;
#[cfg(test)]
mod repository;
mod secrets;
mod status;

pub use provider::{CONTROLLER, Provider, Scope};

/// The provider's Lease and field manager, and the ServiceAccount that it acts as in each namespace.
pub const NAME: &str = "airfield-cluster-api";
