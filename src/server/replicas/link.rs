//! Mutual TLS between replicas, under a CA that they share in a Secret on the hub.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::{self, Client};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::ObjectMeta;
use kube::runtime::watcher;
use rustls::sign::SingleCertAndKey;
use tokio::sync::watch;
use tower::BoxError;

use crate::hub::Hub;
use crate::pki::{Authority, Leaf};
use crate::reconcile::{Seen, follow_changes};
use crate::server::respond::{Request, Response};
use crate::server::tls::{self, Certificates, REPLICA_NAME, Trust};
use crate::server::user::User;
use crate::telemetry::chain;

/// Deleting it makes the replicas agree on a new CA.
const SECRET: &str = "airfield-server-replicas";
/// The key never leaves the process's memory, so the certificate may outlast it.
const LIFETIME: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("the replicas' CA or the holder's address is not known")]
    NoLink,
    #[error("cannot connect")]
    NotSent(#[source] legacy::Error),
    #[error("no answer")]
    Unanswered(#[source] legacy::Error),
}

pub struct Link {
    pub trust: Trust,
    client: Client<HttpsConnector<HttpConnector>, Body>,
}

pub struct Links {
    certificates: Arc<Certificates>,
    current: watch::Sender<Option<Arc<Link>>>,
}

impl Links {
    pub fn new(certificates: Arc<Certificates>) -> Self {
        Self { certificates, current: watch::Sender::new(None) }
    }

    pub fn current(&self) -> Option<Arc<Link>> {
        self.current.borrow().clone()
    }

    /// Sends a request to the replica at `address`, in the name of `user`.
    pub async fn send(&self, address: &str, user: &User, mut request: Request) -> Result<Response, Failure> {
        let link = self.current().ok_or(Failure::NoLink)?;
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        *request.uri_mut() = format!("https://{address}{path}").parse().map_err(|_| Failure::NoLink)?;
        user.write_header(request.headers_mut());
        match link.client.request(request).await {
            Ok(response) => Ok(response.map(Body::new)),
            Err(error) if error.is_connect() => Err(Failure::NotSent(error)),
            Err(error) => Err(Failure::Unanswered(error)),
        }
    }

    /// Follows the Secret, and makes it when there is none. It never returns.
    pub async fn follow(&self, hub: &Hub) {
        let api = Api::<Secret>::namespaced(hub.client.clone(), &hub.namespace);
        let (missing, mut wanted) = watch::channel(false);
        let named = watcher::Config::default().fields(&format!("metadata.name={SECRET}"));
        let follow = follow_changes(api.clone(), named, |seen| match seen {
            Seen::Present(secret) => {
                missing.send_replace(false);
                if let Err(error) = self.adopt(&secret) {
                    tracing::error!(secret = SECRET, error = chain(&*error), "the replicas' CA is unusable; delete it");
                }
            }
            Seen::Synced if self.current().is_some() => {}
            Seen::Gone(_) | Seen::Synced => drop(missing.send_replace(true)),
        });
        let make = async {
            while wanted.wait_for(|missing| *missing).await.is_ok() {
                if let Err(error) = create(&api).await {
                    tracing::warn!(secret = SECRET, error = chain(&*error), "cannot make the replicas' CA");
                }
                tokio::time::sleep(Duration::from_secs(2)).await;
            }
        };
        tokio::join!(follow, make);
    }

    fn adopt(&self, secret: &Secret) -> Result<(), BoxError> {
        let text =
            |key: &str| secret.data.as_ref().and_then(|data| data.get(key)).map(|it| String::from_utf8_lossy(&it.0));
        let authority = Authority::load(&text("tls.crt").unwrap_or_default(), &text("tls.key").unwrap_or_default())?;
        let own = authority.issue(&Leaf::server(REPLICA_NAME, [REPLICA_NAME], LIFETIME).also_client())?;
        let own = tls::certified_key(own.cert.as_bytes(), own.key.as_bytes())?;
        let config = rustls::ClientConfig::builder_with_provider(tls::provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(tls::roots(authority.cert_pem()))
            .with_client_cert_resolver(Arc::new(SingleCertAndKey::from(own.clone())));
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(config)
            .https_only()
            .with_server_name_resolver(FixedServerNameResolver::new(REPLICA_NAME.try_into()?))
            .enable_http1()
            .wrap_connector(tcp);
        let client = Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector);
        let trust = Trust::new(authority.cert_pem()).ok_or("it holds no CA certificate")?;
        self.certificates.set_replica(own);
        self.current.send_replace(Some(Arc::new(Link { trust, client })));
        Ok(())
    }
}

async fn create(api: &Api<Secret>) -> Result<(), BoxError> {
    let authority = Authority::generate(SECRET)?;
    let data = [("tls.crt", authority.cert_pem()), ("tls.key", authority.key_pem())];
    let secret = Secret {
        metadata: ObjectMeta { name: Some(SECRET.to_owned()), ..ObjectMeta::default() },
        type_: Some("kubernetes.io/tls".to_owned()),
        string_data: Some(BTreeMap::from(data.map(|(key, pem)| (key.to_owned(), pem.to_owned())))),
        ..Secret::default()
    };
    match api.create(&Default::default(), &secret).await {
        Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
        other => Ok(other.map(drop)?),
    }
}
