//! What the manager and the operator both need to run pods.

pub mod egress;
pub mod health;
pub mod manifests;
