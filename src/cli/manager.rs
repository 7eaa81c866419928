//! `airfield manager`

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::{Context as _, bail};
use futures::FutureExt;

use super::cluster::ClusterArgs;
use crate::leader::{Migration, Plan};
use crate::manager::runtime::{Pods, Processes, Runtime};
use crate::manager::settings::{Settings, read_yaml};
use crate::manager::{self, Context, platform};
use crate::process::ports;
use crate::telemetry;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
    /// How control planes run
    #[arg(long, value_enum, default_value = "pods")]
    runtime: RuntimeName,
    /// Where the processes runtime keeps data, logs and pid files
    #[arg(long, value_name = "DIR", required_if_eq("runtime", "processes"))]
    state_dir: Option<PathBuf>,
    /// Address of /livez, /readyz and /metrics (plain HTTP)
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// Settings file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A gateway that kubeconfigs dial by this address, with no DNS; gateway.domain then defaults to localhost
    #[arg(long, value_name = "IP:PORT")]
    local_gateway: Option<SocketAddr>,
    /// Controllers to run: names, * for all, -NAME to leave one out
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "*", allow_hyphen_values = true)]
    controllers: Vec<String>,
    /// Name of this manager and of its Lease; replicas share it
    #[arg(long, default_value = manager::NAME)]
    name: String,
    /// Must be unique among the replicas; a restart under the same one retakes the Lease at once [default: random]
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    identity: Option<String>,
    /// A LeaderMigrationConfiguration, for moving controllers between managers
    #[arg(long, value_name = "FILE")]
    leader_migration_config: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum RuntimeName {
    /// As pods on the member
    Pods,
    /// As local processes on loopback
    Processes,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<()> {
        telemetry::logs::init();
        let shutdown = super::signal::shutdown_signal()?;
        let mut settings = self.config.as_deref().map(Settings::load).transpose()?.unwrap_or_default();
        settings.gateway.local = self.local_gateway;
        let migration: Option<Migration> = self.leader_migration_config.as_deref().map(read_yaml).transpose()?;
        let plan = Plan::new(&self.name, &manager::controller_names(), &self.controllers, migration.as_ref())?;
        let config = self.cluster.config()?;
        let client = crate::kubeconfig::client(&config)?;
        let runtime: Box<dyn Runtime> = match (self.runtime, self.state_dir) {
            (RuntimeName::Pods, _) => Box::new(Pods::new(client.clone())),
            (RuntimeName::Processes, Some(dir)) => {
                Box::new(Processes::new(client.clone(), &config, std::path::absolute(dir)?)?)
            }
            (RuntimeName::Processes, None) => bail!("--runtime processes needs --state-dir"),
        };
        let identity = self.identity.unwrap_or_else(|| format!("{:016x}", rand::random::<u64>()));
        let listener = ports::listen(self.listen).await.with_context(|| format!("cannot listen on {}", self.listen))?;
        let started = Arc::new(OnceLock::<Arc<Context>>::new());
        let watched = started.clone();
        let is_ready = move || watched.get().is_some_and(|cx| cx.synced().now_or_never().is_some());
        tokio::spawn(telemetry::endpoint::serve(listener, is_ready));
        let assigns_users = &mut settings.control_planes.platform_assigns_users;
        if assigns_users.is_none() {
            let Some(found) = shutdown.run_until_cancelled(platform::assigns_users(&client)).await else {
                return Ok(());
            };
            *assigns_users = found.then_some(true);
        }
        let cx = started.get_or_init(|| Arc::new(Context::new(client, settings, runtime))).clone();
        Ok(manager::run(cx, identity, plan, &shutdown).await?)
    }
}
