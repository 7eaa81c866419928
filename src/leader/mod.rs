//! Leader election on a Lease, and controllers that run under one.

mod controllers;
mod lease;
mod migration;
mod status;

pub use controllers::{Campaign, ControllerStopped, Running};
pub use lease::{Annotations, Elector, Observed, Term, Validity};
pub use migration::{Migration, Plan};
pub use status::LeaseStatus;
