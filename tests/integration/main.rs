//! Tests of the built binary against real Kubernetes servers. `harness` says how to get a fleet.

mod harness;

mod api;
mod architecture;
mod cluster_api;
mod dev;
mod discovery;
mod getting_in;
mod guides;
mod install;
mod kubeconfigs;
mod manager;
