//! Small helpers that make responses.

use axum::body::Body;
use axum::response::IntoResponse;
use http::header::{CONTENT_TYPE, RETRY_AFTER, WARNING};
use http::{HeaderValue, StatusCode};

use crate::api::error::ApiError;

pub type Request = http::Request<Body>;
pub type Response = http::Response<Body>;

pub const JSON: &str = "application/json";
pub const TEXT: &str = "text/plain; charset=utf-8";

const MAX_WARNING: usize = 1024;

pub fn with(code: u16, content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub fn failure(error: &ApiError) -> Response {
    let status = error.status();
    let mut response = with(error.code(), JSON, format!("{status}\n"));
    if let Some(seconds) = status["details"]["retryAfterSeconds"].as_u64() {
        response.headers_mut().insert(RETRY_AFTER, seconds.into());
    }
    response
}

/// Adds a warning, which kubectl prints.
pub fn warn(response: &mut Response, text: &str) {
    let text = text[..text.floor_char_boundary(MAX_WARNING)].replace(char::is_control, " ");
    let quoted = text.replace('\\', "\\\\").replace('"', "\\\"");
    if let Ok(value) = HeaderValue::from_bytes(format!("299 - \"{quoted}\"").as_bytes()) {
        response.headers_mut().append(WARNING, value);
    }
}

/// A header's value, or the empty string.
pub fn header(headers: &http::HeaderMap, name: impl http::header::AsHeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        failure(&self)
    }
}
