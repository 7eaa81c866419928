//! The client of one cluster.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use tokio_util::sync::CancellationToken;
use tower::{BoxError, ServiceBuilder};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Keep-alive probes end a watch whose peer vanished without a word.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const KEEP_ALIVE_PROBES: u32 = 3;
const MAX_IDLE_SOCKETS: usize = 64;

/// The way to an engaged cluster. Clones are equal to each other and to nothing else.
///
/// Its sockets close when the last clone, and the last [`Client`] taken from it, is dropped.
#[derive(Clone)]
pub struct Connection(Arc<Inner>);

struct Inner {
    client: Client,
    config: Config,
    closed: CancellationToken,
}

impl Connection {
    /// A client that neither retries nor times a response out: the caller knows best how long to wait.
    pub fn client(&self) -> Client {
        self.0.client.clone()
    }

    /// The address and credentials behind the client.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// A token that is cancelled when the cluster is disengaged or its credentials change.
    pub fn closed(&self) -> CancellationToken {
        self.0.closed.child_token()
    }

    /// Blocks while a credential plugin runs, if `config` names one.
    pub(crate) fn open(mut config: Config) -> Result<Self, Box<kube::Error>> {
        config.default_retry = false;
        config.read_timeout = None;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        let client = client(&config)?;
        Ok(Self(Arc::new(Inner { client, config, closed: CancellationToken::new() })))
    }

    pub(super) fn close(&self) {
        self.0.closed.cancel();
    }
}

/// kube's own stack leaves Nagle's algorithm on and logs every failed request as an error.
fn client(config: &Config) -> Result<Client, Box<kube::Error>> {
    // Fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    tcp.set_keepalive(Some(KEEP_ALIVE));
    tcp.set_keepalive_interval(Some(KEEP_ALIVE));
    tcp.set_keepalive_retries(Some(KEEP_ALIVE_PROBES));
    let pool = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_max_idle_per_host(MAX_IDLE_SOCKETS)
        .build::<_, Body>(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(Client::new(service, config.default_namespace.clone()))
}

impl PartialEq for Connection {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Connection").field(&self.0.config.cluster_url).finish()
    }
}
