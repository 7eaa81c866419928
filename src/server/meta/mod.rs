//! The documents that describe the API. They are fixed for a build, and made when first asked for.

mod discovery;
mod openapi;
mod schemas;

use std::sync::LazyLock;

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use http::header::{ACCEPT, ETAG, IF_NONE_MATCH, VARY};
use http::{HeaderMap, HeaderValue};
use serde_json::Value;

use self::schemas::Dialect;
use super::encode::accept;
use super::respond::{self, JSON, Response};
use crate::api::error::ApiError;
use crate::api::names::{FLEET_API_VERSION, FLEET_GROUP};

const AGGREGATED_V2: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const AGGREGATED_V2BETA1: &str = "application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

struct Document {
    body: Bytes,
    hash: String,
}

impl Document {
    fn new(value: &Value) -> Self {
        let body = format!("{value}\n");
        Self { hash: hex::encode_upper(digest(&SHA256, body.as_bytes())), body: body.into() }
    }

    fn respond(&self, content_type: &'static str, headers: &HeaderMap) -> Response {
        let tag = format!("\"{}\"", self.hash);
        let mut response = match respond::header(headers, IF_NONE_MATCH) == tag {
            true => respond::with(304, content_type, Bytes::new()),
            false => respond::with(200, content_type, self.body.clone()),
        };
        response.headers_mut().extend(HeaderValue::try_from(tag).ok().map(|tag| (ETAG, tag)));
        response.headers_mut().insert(VARY, HeaderValue::from_static("Accept"));
        response
    }
}

static OPENAPI_V2: LazyLock<Document> = LazyLock::new(|| Document::new(&openapi::document(Dialect::V2)));
static OPENAPI_V3: LazyLock<Document> = LazyLock::new(|| Document::new(&openapi::document(Dialect::V3)));

pub fn respond(path: &str, headers: &HeaderMap) -> Result<Response, ApiError> {
    let ranges = accept::ranges(respond::header(headers, ACCEPT));
    let mut ranges = ranges.iter().filter(|range| range.takes_json()).peekable();
    ranges.peek().ok_or(ApiError::NotAcceptable(JSON))?;
    let path = path.trim_end_matches('/');
    let document = match (path, path.strip_prefix("/apis/")) {
        ("/apis", _) => {
            let forms = |range: &accept::MediaRange| match (range.parameter("as"), range.parameter("v")) {
                ("APIGroupDiscoveryList", "v2") => Some((AGGREGATED_V2, discovery::aggregated("v2"))),
                ("APIGroupDiscoveryList", "v2beta1") => Some((AGGREGATED_V2BETA1, discovery::aggregated("v2beta1"))),
                ("", _) => Some((JSON, discovery::groups())),
                _ => None,
            };
            let (content_type, document) = ranges.find_map(forms).ok_or(ApiError::NotAcceptable(JSON))?;
            return Ok(Document::new(&document).respond(content_type, headers));
        }
        (_, Some(FLEET_GROUP)) => discovery::group(),
        (_, Some(FLEET_API_VERSION)) => discovery::resources(),
        ("/version", _) => discovery::version(),
        ("/openapi/v2", _) => return Ok(OPENAPI_V2.respond(JSON, headers)),
        ("/openapi/v3", _) => discovery::openapi_index(&OPENAPI_V3.hash),
        _ if path.strip_prefix("/openapi/v3/apis/") == Some(FLEET_API_VERSION) => {
            return Ok(OPENAPI_V3.respond(JSON, headers));
        }
        _ => return Err(ApiError::NoSuchPath),
    };
    Ok(Document::new(&document).respond(JSON, headers))
}
