//! A tenant controls what a control plane answers, and a browser would trust that answer as the hub's own.

use http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::server::respond::{self, TEXT};

/// Headers that describe only their own answer. Others can set cookies, redirect, or change a whole origin's policy.
const PASSED: [&str; 16] = [
    "accept-ranges",
    "allow",
    "audit-id",
    "cache-control",
    "content-encoding",
    "content-length",
    "content-range",
    "content-type",
    "date",
    "etag",
    "expires",
    "last-modified",
    "retry-after",
    "vary",
    "warning",
    "x-accepted-stream-protocol-versions",
];
const PASSED_PREFIXES: [&str; 3] = ["sec-websocket-", "x-kubernetes-", "x-stream-protocol-version"];

/// What Kubernetes clients decode. No browser runs or renders any of it as a page.
const DATA_TYPES: [&str; 14] = [
    "application/cbor",
    "application/cbor-seq",
    "application/com.github.proto-openapi.spec.v2.v1.0+protobuf",
    "application/com.github.proto-openapi.spec.v2@v1.0+protobuf",
    "application/com.github.proto-openapi.spec.v3.v1.0+protobuf",
    "application/com.github.proto-openapi.spec.v3@v1.0+protobuf",
    "application/json",
    "application/jwk-set+json",
    "application/octet-stream",
    "application/openmetrics-text",
    "application/vnd.google.protobuf",
    "application/vnd.kubernetes.protobuf",
    "application/yaml",
    "text/plain",
];

pub fn is_passed(name: &HeaderName) -> bool {
    PASSED.contains(&name.as_str()) || PASSED_PREFIXES.iter().any(|prefix| name.as_str().starts_with(prefix))
}

/// Labels everything but known data as plain text, and forbids a browser to guess otherwise or to run anything.
pub fn forbid_active_content(headers: &mut HeaderMap) {
    let sent = respond::header(headers, CONTENT_TYPE);
    let media = sent.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    // Of several types, in one header or in many, a browser takes the last.
    let is_data = DATA_TYPES.contains(&media.as_str()) && !sent.contains(',');
    let kept = headers.get(CONTENT_TYPE).filter(|_| is_data).cloned();
    headers.insert(CONTENT_TYPE, kept.unwrap_or(HeaderValue::from_static(TEXT)));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static("default-src 'none'; sandbox"));
}
