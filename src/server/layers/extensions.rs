//! Reads what earlier layers have added to a request.

use std::sync::Arc;

use http::HeaderName;

use crate::api::error::ApiError;
use crate::server::call::{Authenticated, Parsed};
use crate::server::request::Target;
use crate::server::respond::{self, Request};

/// The request's id. The hub sends the one in its own audit log.
pub const AUDIT_ID: HeaderName = HeaderName::from_static("audit-id");
/// A client can choose the id, so its length is bounded.
const MAX_AUDIT_ID: usize = 128;

pub fn missing_layer() -> ApiError {
    ApiError::Internal("the request has skipped a layer".to_owned())
}

pub fn audit_id(request: &Request) -> &str {
    let id = respond::header(request.headers(), AUDIT_ID);
    &id[..id.floor_char_boundary(MAX_AUDIT_ID)]
}

pub fn caller(request: &Request) -> Result<&Authenticated, ApiError> {
    request.extensions().get().ok_or_else(missing_layer)
}

/// The error says why the path or method is refused.
pub fn target(request: &Request) -> Result<&Arc<Target>, ApiError> {
    request.extensions().get::<Parsed>().ok_or_else(missing_layer)?.0.as_ref().map_err(Clone::clone)
}
