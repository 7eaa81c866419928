//! `airfield operator`, which the manager starts, and its own helpers.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Context;

use super::cluster::ClusterArgs;
use crate::contract::OperatorArgs;
use crate::leader::Running;
use crate::operator::runtime::pods::Pods;
use crate::operator::runtime::processes::{Folder, Processes, forwarder};
use crate::process::{self, ports};
use crate::reconcile::Key;
use crate::{operator, pki, telemetry};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    operator: OperatorArgs,
    /// Run the components as processes, with their data here [default: as pods]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Address of the node that the operator runs on, for NodePort endpoints
    #[arg(long, value_name = "IP", env = "AIRFIELD_NODE_ADDRESS")]
    node_address: Option<String>,
    /// Address of /livez, /readyz and /metrics (plain HTTP)
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<()> {
        telemetry::logs::init();
        let (shutdown, client) = (super::signal::shutdown_signal()?, self.cluster.client()?);
        if let Some(address) = self.listen {
            let listener = ports::listen(address).await.with_context(|| format!("cannot listen on {address}"))?;
            tokio::spawn(telemetry::endpoint::serve(listener, || true));
        }
        let OperatorArgs { namespace, project, control_plane, kubernetes_version: version, .. } = &self.operator;
        let key = Key::new(project, control_plane);
        tracing::info!(control_plane = %key, %version, build = env!("CARGO_PKG_VERSION"), "operating");
        let _running = Running::mark("operator", namespace);
        match self.state_dir {
            Some(folder) => {
                let runtime = Processes::new(std::path::absolute(folder)?, process::own_program()?);
                shutdown.run_until_cancelled(operator::run(client, &self.operator, runtime)).await
            }
            None => {
                let runtime = Pods::new(client.clone(), namespace, self.node_address);
                shutdown.run_until_cancelled(operator::run(client, &self.operator, runtime)).await
            }
        };
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct ForwarderArgs {
    /// The control plane's folder
    #[arg(long, value_name = "DIR")]
    state_dir: PathBuf,
}

impl ForwarderArgs {
    pub async fn run(self) -> anyhow::Result<()> {
        Ok(forwarder::run(Folder::new(self.state_dir)).await?)
    }
}

#[derive(clap::Args)]
pub struct SeedArgs {
    /// etcd's data folder. One that holds a database is left alone
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
    /// The revision at which etcd starts
    #[arg(long)]
    revision: i64,
}

impl SeedArgs {
    pub fn run(self) -> anyhow::Result<()> {
        crate::backup::seed::plant(&self.data_dir, self.revision)
            .with_context(|| format!("cannot write to {}", self.data_dir.display()))
    }
}

#[derive(clap::Args)]
pub struct RejoinArgs {
    /// etcd's data folder. With a log in it, nothing is done
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
    /// The folder of etcd's certificates
    #[arg(long, value_name = "DIR")]
    files: PathBuf,
    /// Where the other members reach this one
    #[arg(long, value_name = "URL")]
    peer_url: String,
    /// Where clients reach the members
    #[arg(long, value_name = "URLS", value_delimiter = ',')]
    members: Vec<String>,
}

impl RejoinArgs {
    pub async fn run(self) -> anyhow::Result<()> {
        Ok(operator::rejoin(&self.data_dir, &self.files, &self.peer_url, &self.members).await?)
    }
}

#[derive(clap::Args)]
pub struct RelayArgs {
    /// Where the kubelet's probes arrive (plain HTTP)
    #[arg(long, value_name = "IP:PORT")]
    listen: SocketAddr,
    /// The API server
    #[arg(long, value_name = "URL")]
    server: String,
    /// Its CA
    #[arg(long, value_name = "FILE")]
    ca: PathBuf,
    /// A client certificate and its key
    #[arg(long, value_name = "FILE")]
    identity: PathBuf,
}

impl RelayArgs {
    pub async fn run(self) -> anyhow::Result<()> {
        let read =
            |file: &PathBuf| std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()));
        let server = pki::client(&self.server, &read(&self.ca)?, Some(&read(&self.identity)?))?;
        let listener = ports::listen(self.listen).await.with_context(|| format!("cannot listen on {}", self.listen))?;
        let shutdown = super::signal::shutdown_signal()?;
        shutdown.run_until_cancelled(operator::probe_relay::serve(listener, server)).await.transpose()?;
        Ok(())
    }
}
