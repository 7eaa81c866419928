//! The path of every request. Each passes the layers from top to bottom.

use std::convert::Infallible;

use axum::extract::State;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::any;
use axum::{Extension, Router};
use http::Method;
use http::header::{AUTHORIZATION, COOKIE, PROXY_AUTHORIZATION, SEC_WEBSOCKET_PROTOCOL};
use tower::ServiceBuilder;
use tower_http::ServiceBuilderExt;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::trace::TraceLayer;

use super::authz::{Attributes, RIGHTS_PATH};
use super::call::{Authenticated, Call};
use super::layers::{self, AUDIT_ID, RandomId};
use super::replicas::LOG_PATH;
use super::request::{Params, Verb, method_not_allowed};
use super::respond::{self, JSON, Request, Response, TEXT};
use super::state::ServerCell;
use super::user::Via;
use super::{connect, meta, read, write};
use crate::api::error::ApiError;
use crate::api::kinds::Kind;
use crate::api::names::FLEET_API_VERSION;
use crate::reconcile::manifest::to_json;
use crate::telemetry;

pub fn router(server: ServerCell) -> Router {
    let every_request = ServiceBuilder::new()
        .set_request_id(AUDIT_ID, RandomId)
        .propagate_request_id(AUDIT_ID)
        .sensitive_request_headers([AUTHORIZATION, PROXY_AUTHORIZATION, COOKIE, SEC_WEBSOCKET_PROTOCOL].into())
        // A 503 is routine here, and the metrics count it.
        .layer(TraceLayer::new_for_http().make_span_with(layers::span).on_failure(()))
        .layer(CatchPanicLayer::custom(layers::answer_panic));
    let authenticate = from_fn_with_state(server.clone(), layers::authenticate);
    let resources = ServiceBuilder::new()
        .layer(from_fn(layers::observe))
        .map_request(layers::limit_body)
        .layer(from_fn(layers::timeout))
        .layer(authenticate.clone())
        .layer(from_fn(layers::limit))
        .layer(from_fn(layers::route_to_holder))
        .layer(from_fn(layers::audit))
        .service_fn(async |request| {
            Ok::<_, Infallible>(resource(request).await.unwrap_or_else(|it| respond::failure(&it)))
        });
    let documents = Router::new()
        .route("/metrics", any(metrics))
        .route(LOG_PATH, any(log))
        .route(RIGHTS_PATH, any(rights))
        .fallback(document)
        .layer(ServiceBuilder::new().layer(authenticate).layer(from_fn(only_get)));
    Router::new()
        .route("/livez", any(alive))
        .route("/healthz", any(alive))
        .route("/readyz", any(ready).with_state(server))
        .route_service(&format!("/apis/{FLEET_API_VERSION}/{{*resource}}"), resources)
        .merge(documents)
        .layer(every_request)
}

async fn resource(request: Request) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    let call = Call::new(head).ok_or_else(layers::missing_layer)?;
    call.while_connected(call.admit()).await??;
    match call.target.verb {
        _ if call.target.connects() => Box::pin(connect::handle(call, body)).await,
        Verb::Get => read::get(&call),
        Verb::List => read::list(&call).await,
        Verb::Watch => read::watch(call).await,
        _ => Box::pin(write::handle(call, body)).await,
    }
}

async fn only_get(request: Request, next: axum::middleware::Next) -> Result<Response, ApiError> {
    match *request.method() {
        Method::GET | Method::HEAD => Ok(next.run(request).await),
        _ => Err(method_not_allowed()),
    }
}

async fn alive() -> Response {
    respond::with(200, TEXT, "ok")
}

async fn ready(State(server): State<ServerCell>) -> Response {
    match server.get().is_some_and(|server| server.replicas.is_ready()) {
        true => respond::with(200, TEXT, "ok"),
        false => respond::with(503, TEXT, "starting or stopping"),
    }
}

async fn metrics(Extension(caller): Extension<Authenticated>) -> Result<Response, ApiError> {
    caller.server.authorizer.require(&caller.user, Attributes::path("/metrics"), caller.via).await?;
    Ok(respond::with(200, telemetry::metrics::CONTENT_TYPE, telemetry::metrics::render()))
}

/// The query of a request that only another replica may make.
fn of_replica(caller: &Authenticated, request: &Request) -> Result<Params, ApiError> {
    (caller.via == Via::Replica).then(|| Params::parse(request.uri().query())).ok_or(ApiError::NoSuchPath)
}

async fn log(Extension(caller): Extension<Authenticated>, request: Request) -> Result<Response, ApiError> {
    caller.server.replicas.serve_log(&caller.user.name, &of_replica(&caller, &request)?, request)
}

async fn rights(Extension(caller): Extension<Authenticated>, request: Request) -> Result<Response, ApiError> {
    let params = of_replica(&caller, &request)?;
    let kind = Kind::from_plural(params.text("resource")).filter(|_| caller.server.replicas.is_leading());
    let kind = kind.ok_or(ApiError::NoSuchPath)?;
    let recorded = caller.server.authorizer.recorded(&caller.user, kind, params.get("namespace")).await?;
    Ok(respond::with(200, JSON, to_json(&recorded).to_string()))
}

/// Discovery and OpenAPI. They need no authorization, because the aggregator asks under identities that have no rights.
async fn document(request: Request) -> Result<Response, ApiError> {
    meta::respond(request.uri().path(), request.headers())
}
