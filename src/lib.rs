//! One Kubernetes API for the projects and hosted control planes of a whole fleet.
//!
//! The product is the `airfield` binary. The public library is `multicluster`.

#![cfg_attr(all(test, feature = "_fuzz"), no_main)]

// In import order: a module uses only those below it.
#[doc(hidden)]
pub mod cli;

mod dev;

mod install;

mod server;

mod hub;

mod view;

mod manager;

mod operator;

mod gateway;

mod cluster_api;

#[warn(missing_docs)]
pub mod multicluster;

mod pods;

mod contract;

mod backup;

mod etcd;

mod login;

mod kubeconfig;

mod fairness;

mod leader;

mod reconcile;

mod pki;

mod process;

mod assets;

mod telemetry;

mod backoff;

mod text;

mod yaml;

mod api;

#[cfg(test)]
mod golden;
