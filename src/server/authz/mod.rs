//! What a caller may do. Only the hub's authorizer allows a request, and an error denies it.

mod attributes;
mod authorizer;
mod history;
mod rechecks;
mod revocation;
mod rights;

pub use self::attributes::Attributes;
pub use self::authorizer::Authorizer;
pub use self::history::RIGHTS_PATH;
pub use self::rights::Rights;
pub use super::authz::rechecks::Revocation;
