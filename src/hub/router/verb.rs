//! The HTTP methods of writes to a member, each with the content type of its body.

use http::Method;

pub struct Verb(pub Method, pub &'static str);

pub const POST: Verb = Verb(Method::POST, "application/json");
pub const PUT: Verb = Verb(Method::PUT, "application/json");
pub const DELETE: Verb = Verb(Method::DELETE, "application/json");
pub const MERGE_PATCH: Verb = Verb(Method::PATCH, "application/merge-patch+json");
pub const JSON_PATCH: Verb = Verb(Method::PATCH, "application/json-patch+json");
pub const APPLY: Verb = Verb(Method::PATCH, "application/apply-patch+yaml");
