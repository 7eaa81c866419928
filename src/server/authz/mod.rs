//! What a caller may do. Every yes is the hub authorizer's, and any error is a no.

mod attributes;
mod authorizer;
mod history;
mod rechecks;
mod revocation;
mod rights;

pub use self::attributes::Attributes;
pub use self::authorizer::Authorizer;
pub use self::rights::Rights;
pub use super::authz::rechecks::Revocation;
