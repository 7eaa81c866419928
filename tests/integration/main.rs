//! Tests of the built binary against real Kubernetes servers. `harness` says how to get a fleet.

mod harness;

mod api;
mod dev;
mod discovery;
mod getting_in;
mod install;
mod manager;
