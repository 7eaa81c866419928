//! A test's own HTTPS server on loopback, under the hub's CA.

use std::convert::Infallible;
use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::Fleet;

/// Dropping it stops it.
pub struct Https {
    pub url: String,
    _serving: AbortOnDropHandle<()>,
}

impl Https {
    /// `answer` gets the server's URL, the request's path, and its body as JSON.
    pub async fn start(fleet: &Fleet, answer: impl Fn(&str, &str, Value) -> Value + Send + Sync + 'static) -> Self {
        let chain = vec![CertificateDer::from_pem_file(fleet.hub_pki("airfield-server.crt")).unwrap()];
        let key = PrivateKeyDer::from_pem_file(fleet.hub_pki("airfield-server.key")).unwrap();
        let tls = rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth().with_single_cert(chain, key);
        let (tls, listener) =
            (tokio_rustls::TlsAcceptor::from(Arc::new(tls.unwrap())), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let url = format!("https://{}", listener.local_addr().unwrap());
        let state = Arc::new((url.clone(), answer));
        let service = hyper::service::service_fn(move |request: http::Request<Incoming>| {
            let state = state.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap_or_default();
                let response = http::Response::builder().header("content-type", "application/json");
                Ok::<_, Infallible>(response.body(state.1(&state.0, head.uri.path(), body).to_string()).unwrap())
            }
        });
        let serving = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (tls, service) = (tls.clone(), service.clone());
                tokio::spawn(async move {
                    if let Ok(stream) = tls.accept(stream).await {
                        let _ = hyper::server::conn::http1::Builder::new()
                            .serve_connection(TokioIo::new(stream), service)
                            .await;
                    }
                });
            }
        });
        Self { url, _serving: AbortOnDropHandle::new(serving) }
    }
}
