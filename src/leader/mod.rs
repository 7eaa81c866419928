//! Leader election on a Lease.

mod lease;

pub use lease::{Annotations, Elector, Holder, Term, Validity};
