//! Tests of the built binary against real Kubernetes servers. `harness` says how to get a fleet.

mod harness;

mod dev;
mod discovery;
mod install;
mod manager;
