//! The plain-HTTP endpoint of a process that runs controllers: `/livez`, `/readyz` and `/metrics`.

use axum::Router;
use axum::routing::get;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use tokio::net::TcpListener;

use super::metrics;

/// Serves for ever. `/readyz` answers 503 while `ready` says no.
pub async fn serve(
    listener: TcpListener,
    ready: impl Fn() -> bool + Clone + Send + Sync + 'static,
) -> std::io::Result<()> {
    let readiness = move || {
        std::future::ready(if ready() { (StatusCode::OK, "ok") } else { (StatusCode::SERVICE_UNAVAILABLE, "starting") })
    };
    let routes = Router::new()
        .route("/livez", get(async || "ok"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(async || ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::render())));
    axum::serve(listener, routes).await
}
