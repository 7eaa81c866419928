//! Pooled connections into one control plane, as one user.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use axum::body::Body;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::TryFutureExt;
use http::Uri;
use hyper::body::Incoming;
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::client::legacy::{self, Client};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::client::ConfigExt;
use moka::future::Cache;
use tokio::time::{Instant, timeout};
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt, service_fn};

use super::port_forward;
use crate::api::error::ApiError;
use crate::api::hosting::{Access, SERVER_NAME};
use crate::hub::hosted_user::HostedUser;
use crate::hub::location::{Location, Plane};
use crate::server::respond::Request;

const CERTIFICATE_LIFETIME: Duration = Duration::from_secs(60 * 60);
/// Well inside the life of its certificate, which is checked on every request.
const POOL_TTL: Duration = Duration::from_secs(10 * 60);
const MAX_POOLS: u64 = 4096;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than an API server takes to give up by itself.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(70);
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const MAX_IDLE_SOCKETS: usize = 8;

pub type Upstream = BoxCloneSyncService<Request, http::Response<Incoming>, legacy::Error>;

/// Everything that a pool's connections depend on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PoolKey {
    member: Arc<str>,
    /// Changes with the member's credentials, which a port-forward uses.
    member_since: Option<Instant>,
    namespace: String,
    user: HostedUser,
    access_digest: Vec<u8>,
}

pub struct Pools(Cache<PoolKey, Upstream>);

impl Default for Pools {
    fn default() -> Self {
        Self(Cache::builder().max_capacity(MAX_POOLS).time_to_live(POOL_TTL).build())
    }
}

impl Pools {
    /// Sends a request whose URL is absolute, and waits for the head of the answer.
    pub async fn send(
        &self,
        plane: &Plane,
        location: &Location,
        user: &HostedUser,
        request: Request,
    ) -> Result<http::Response<Incoming>, ApiError> {
        let access = location.access(plane)?;
        let key = PoolKey {
            member: plane.member.uid.clone(),
            member_since: if access.internal { Some(plane.link()?.since) } else { None },
            namespace: location.namespace.clone(),
            user: user.clone(),
            access_digest: digest(&SHA256, &serde_json::to_vec(access).unwrap_or_default()).as_ref().to_vec(),
        };
        let upstream = self.0.try_get_with(key, async { open(plane, location, access, user) }).await;
        let upstream = upstream.map_err(|error| plane.unreachable("has unusable certificates", &**error))?;
        match timeout(ANSWER_TIMEOUT, upstream.oneshot(request)).await {
            Ok(answer) => answer.map_err(|error| plane.unreachable("does not answer", &error)),
            Err(_) => Err(ApiError::Timeout(format!("control plane {} did not answer in time", plane.object.key))),
        }
    }
}

/// `base` is a URL that the operator wrote. Anything but HTTPS would go without the certificates.
pub fn url(plane: &Plane, base: &str, path_and_query: &str) -> Result<Uri, ApiError> {
    if !base.starts_with("https://") {
        return Err(plane.unavailable("has an endpoint that is not HTTPS"));
    }
    let url = format!("{}{path_and_query}", base.trim_end_matches('/')).parse();
    url.map_err(|error| ApiError::BadRequest(format!("the request cannot be passed on: {error}")))
}

fn open(plane: &Plane, location: &Location, access: &Access, user: &HostedUser) -> Result<Upstream, BoxError> {
    let identity = user.credential(access, CERTIFICATE_LIFETIME)?;
    let mut tls = kube::Config::new(Uri::default());
    tls.root_cert = Some(pem::parse_many(&access.server_ca)?.into_iter().map(pem::Pem::into_contents).collect());
    tls.tls_server_name = Some(access.server_name.as_deref().unwrap_or(SERVER_NAME).to_owned());
    tls.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(identity.cert));
    tls.auth_info.client_key_data = Some(BASE64_STANDARD.encode(identity.key).into());
    if access.internal {
        let (member, namespace) = (plane.link()?.client(), location.namespace.clone());
        let dial = move |_: Uri| Box::pin(port_forward::open(member.clone(), namespace.clone()).map_ok(TokioIo::new));
        return Ok(pool(tls.rustls_https_connector_with_connector(service_fn(dial))?));
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(KEEP_ALIVE));
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    Ok(pool(tls.rustls_https_connector_with_connector(tcp)?))
}

fn pool(connector: impl Connect + Clone + Send + Sync + 'static) -> Upstream {
    let mut builder = Client::builder(TokioExecutor::new());
    builder.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_TIMEOUT).pool_max_idle_per_host(MAX_IDLE_SOCKETS);
    Upstream::new(builder.build::<_, Body>(connector))
}
