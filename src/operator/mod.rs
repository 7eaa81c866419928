//! The operator: one process for each control plane, which provides its keys, datastore, endpoint and components.

mod certificates;
mod components;
mod datastore;
mod defragment;
mod error;
mod etcd_drain;
mod inside;
mod keys;
mod networking;
mod pending;
mod periodic;
mod plan;
pub mod probe_relay;
mod provide;
mod reachability;
mod reconciler;
mod rejoin;
mod rollout;
mod rotation;
mod rotation_state;
pub mod runtime;
mod site;
mod status;
mod store;
mod unobserved;
mod workload;

pub use error::Error;
pub use reconciler::run;
pub use rejoin::rejoin;
