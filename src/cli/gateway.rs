//! `airfield gateway`

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio_util::sync::CancellationToken;

use super::cluster::ClusterArgs;
use super::duration;
use crate::gateway::{Drain, Gateway};
use crate::manager::settings::Settings;
use crate::process::ports;
use crate::telemetry;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
    /// Where clients connect
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8443")]
    listen: SocketAddr,
    /// Address of /livez, /readyz and /metrics (plain HTTP)
    #[arg(long, value_name = "IP:PORT")]
    health_listen: Option<SocketAddr>,
    /// The manager's settings file, for gateway.limits
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How long it takes new connections after SIGTERM
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration::within(0..=3600))]
    shutdown_delay: Duration,
    /// How long open connections may last after that
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = duration::within(0..=3600))]
    drain_timeout: Duration,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<()> {
        telemetry::logs::init();
        let (shutdown, listening) = (super::signal::shutdown_signal()?, CancellationToken::new());
        let settings = self.config.as_deref().map(Settings::load).transpose()?.unwrap_or_default();
        let most = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })
            .context("cannot raise the limit of files")?;
        let limits = settings.gateway.limits.within(most.unwrap_or(u64::MAX));
        if let Some(address) = self.health_listen {
            let listener = ports::listen(address).await.with_context(|| format!("cannot listen on {address}"))?;
            let (listening, shutdown) = (listening.clone(), shutdown.clone());
            tokio::spawn(telemetry::endpoint::serve(listener, move || {
                listening.is_cancelled() && !shutdown.is_cancelled()
            }));
        }
        let Some(gateway) = shutdown.run_until_cancelled(Gateway::start(self.cluster.client()?, limits)).await else {
            return Ok(());
        };
        let listener =
            Gateway::listen(self.listen).await.with_context(|| format!("cannot listen on {}", self.listen))?;
        listening.cancel();
        tracing::info!(address = %self.listen, connections = limits.connections, "listening");
        let drain = Drain { delay: self.shutdown_delay, timeout: self.drain_timeout };
        // On a worker thread, from which a new connection's task starts without waking another.
        Ok(tokio::spawn(gateway.serve(listener, drain, shutdown)).await?)
    }
}
