//! Request ids, spans, metrics and panics.

use std::any::Any;
use std::sync::Arc;
use std::time::Instant;

use axum::middleware::Next;
use http::HeaderValue;
use http::header::CACHE_CONTROL;
use tower_http::request_id::{MakeRequestId, RequestId};

use super::extensions::audit_id;
use crate::api::error::ApiError;
use crate::server::call::Parsed;
use crate::server::metrics;
use crate::server::request::{Params, Target};
use crate::server::respond::{self, Request, Response};

/// For a request that comes without an id. tower-http's UUIDs would cost a system call each.
#[derive(Clone)]
pub struct RandomId;

impl MakeRequestId for RandomId {
    fn make_request_id<B>(&mut self, _: &http::Request<B>) -> Option<RequestId> {
        HeaderValue::try_from(format!("{:032x}", rand::random::<u128>())).ok().map(RequestId::new)
    }
}

/// It leaves out the query, which may hold a command or a token for a control plane.
pub fn span(request: &Request) -> tracing::Span {
    tracing::debug_span!("request", method = %request.method(), path = request.uri().path(), audit_id = audit_id(request))
}

/// The panic's own message goes only to the log.
pub fn answer_panic(_: Box<dyn Any + Send>) -> Response {
    respond::failure(&ApiError::Internal("the server failed on this request; see its log".to_owned()))
}

/// Parses the path and the query, and counts the answer.
pub async fn observe(mut request: Request, next: Next) -> Response {
    let (started, params) = (Instant::now(), Params::parse(request.uri().query()));
    let target = Target::parse(request.method(), request.uri().path(), &params);
    let target = target.unwrap_or(Err(ApiError::NoSuchPath)).map(Arc::new);
    request.extensions_mut().insert(Parsed(target.clone(), params));
    let mut response = next.run(request).await;
    if let Ok(target) = target {
        response.headers_mut().entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-cache, private"));
        metrics::observe(&target, response.status().as_u16(), started.elapsed());
    }
    response
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use tower::{ServiceBuilder, ServiceExt};
    use tower_http::catch_panic::CatchPanicLayer;

    use super::*;
    use crate::server::body::read_body;

    #[tokio::test]
    async fn a_panic_becomes_a_status_that_does_not_quote_it() {
        let failing = async |_: Request| -> Result<Response, Infallible> { panic!("hunter2") };
        let service = ServiceBuilder::new().layer(CatchPanicLayer::custom(answer_panic)).service_fn(failing);
        let response = service.oneshot(Request::default()).await.unwrap();
        assert_eq!(response.status(), 500);
        let body = read_body(axum::body::Body::new(response.into_body())).await.unwrap();
        let status: serde_json::Value = serde_json::from_slice(&body).unwrap();
        assert!(status["kind"] == "Status" && !status.to_string().contains("hunter2"), "{status}");
    }
}
