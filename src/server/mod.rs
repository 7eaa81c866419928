//! The aggregated API server: HTTP in, the view and the write router behind it.

use self::state::Server;

mod authn;
mod authz;
mod body;
mod call;
mod connect;
mod connector;
mod encode;
mod flow;
#[cfg(test)]
mod fuzz;
mod layers;
mod limits;
mod listener;
mod meta;
mod metrics;
mod read;
mod replicas;
mod request;
mod respond;
mod review;
mod routes;
pub mod settings;
mod state;
mod tls;
mod upgrade;
mod user;
mod write;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use self::authn::Authenticator;
use self::authz::Authorizer;
use self::connector::Connector;
use self::limits::Limits;
use self::replicas::Replicas;
use self::settings::Settings;
use self::state::ServerCell;
use self::tls::Certificates;
pub use self::tls::TlsSource;
use crate::hub::Hub;
use crate::hub::foreign::Adapters;
use crate::hub::router::Quotas;
use crate::multicluster::{self, Clusters, Connection, ProviderConfig};
use crate::process::ports;

pub struct Options {
    pub hub: kube::Config,
    pub namespace: String,
    pub listen: SocketAddr,
    pub tls: TlsSource,
    pub identity: String,
    /// Where the other replicas reach this one.
    pub advertise: Option<String>,
    pub shutdown_delay: Duration,
    pub settings: Settings,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {0}")]
    Listen(SocketAddr, #[source] std::io::Error),
    #[error("cannot make a client for the hub")]
    Client(#[source] crate::kubeconfig::Error),
    #[error(transparent)]
    Tls(#[from] tls::TlsError),
    #[error(transparent)]
    Provider(#[from] multicluster::Error),
    #[error(transparent)]
    Issuer(#[from] authn::IssuerError),
    #[error("a background task stopped")]
    Task(#[source] tokio::task::JoinError),
}

/// Serves until `shutdown`, then hands over to another replica and drains.
pub async fn run(options: Options, shutdown: CancellationToken) -> Result<(), Error> {
    let Options { namespace, settings, listen, .. } = &options;
    let client = Connection::open(options.hub.clone()).map_err(Error::Client)?.client();
    let providers = settings.providers.clone().unwrap_or_else(|| ProviderConfig::defaults(namespace));
    if providers.iter().any(|it| matches!(it, ProviderConfig::Projects { mode: multicluster::Mode::Internal, .. })) {
        let why = "Projects in the internal mode dials an address from a tenant's namespace; use the external mode";
        return Err(multicluster::Error::InvalidProvider(why.to_owned()).into());
    }
    let providers = providers.into_iter().flat_map(ProviderConfig::by_namespace);
    let providers = providers.map(|provider| provider.build(&options.hub, namespace)).collect::<Result<_, _>>()?;
    let authenticator = Authenticator::new(client.clone(), &settings.oidc)?;
    let certificates = Arc::new(Certificates::default());
    let reload = tokio::spawn(certificates.follow(&options.tls, &client, namespace)?);
    let socket = ports::listen(*listen).await.map_err(|error| Error::Listen(*listen, error))?;
    let address = socket.local_addr().unwrap_or(*listen);
    tracing::info!(%address, identity = options.identity, "listening");

    // Health is answered from the first moment; everything else once the hub has been read.
    let (cell, closing) = (ServerCell::default(), CancellationToken::new());
    let listening = tokio::spawn(listener::serve(
        socket,
        certificates.server_config()?,
        routes::router(cell.clone()),
        listener::Drain { begun: shutdown.clone(), closing: closing.clone() },
    ));
    let reserved = settings.projects.reserved_names.iter().cloned().collect();
    let start = async {
        let clusters = Clusters::discover_with_insecure(providers, settings.insecure_members.clone());
        let adapters = Adapters::new(&settings.adapters);
        tokio::join!(
            Hub::start(client, namespace, reserved, clusters, adapters, settings.argo_cd.clone()),
            authenticator.synced()
        )
    };
    let Some(((hub, mut tasks), ())) = shutdown.run_until_cancelled(start).await else { return Ok(()) };
    tasks.spawn(async { reload.await.expect("the serving certificate is no longer renewed") });
    let advertise = options.advertise.clone().unwrap_or_else(|| address.to_string());
    let replicas = Arc::new(Replicas::new(hub.clone(), certificates, &options.identity, advertise));
    let server = Arc::new(Server {
        authorizer: Arc::new(Authorizer::new(hub.clone(), replicas.clone())),
        connector: Connector::default(),
        limits: Limits::new(&settings.limits),
        quotas: Quotas::new(settings.quotas.clone()),
        replicas,
        authenticator,
        hub,
    });
    // It is set only here.
    let _ = cell.set(server.clone());

    let drain = async {
        tokio::time::sleep(options.shutdown_delay).await;
        closing.cancel();
        server.replicas.close();
        let _ = listening.await;
    };
    tokio::select! {
        () = server.replicas.run(&shutdown, drain) => Ok(()),
        // A view that no longer follows its sources must not be served.
        Some(Err(error)) = tasks.join_next() => Err(Error::Task(error)),
    }
}
