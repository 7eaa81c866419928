//! Flags and wiring. Each command has its own file.

use clap::FromArgMatches;

mod cluster;
mod cluster_api;
mod credential;
mod dev;
mod duration;
mod examples;
mod follow;
mod gateway;
mod join;
mod kubeconfig;
mod logs;
mod manager;
mod member;
mod moves;
mod operator;
mod plane;
mod recover;
#[cfg(test)]
mod reference;
mod request;
mod restore;
mod rotate;
mod serve;
mod signal;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::manager::renderer;

#[derive(Parser)]
#[command(name = "airfield", version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the fleet API for a hub
    Serve(Box<serve::Args>),
    /// Run a member's controllers: projects, control planes, bootstrap and backups
    Manager(Box<manager::Args>),
    /// Give the Shared control planes of a member one address, and route by TLS server name
    Gateway(Box<gateway::Args>),
    /// Run the Cluster API control plane provider on a management cluster
    ClusterApi(Box<cluster_api::Args>),
    /// Add clusters to a fleet, and take them out
    Member(member::Args),
    /// Print a kubeconfig for a control plane, with which each person gets in by their own login to the hub
    Kubeconfig(kubeconfig::Args),
    /// Print a credential for kubectl; the files of `airfield kubeconfig` call this
    #[command(hide = true)]
    Credential(credential::Args),
    /// Replace a control plane's CAs and keys, so that what they issued is refused
    Rotate(Box<rotate::Args>),
    /// Print the log of a control plane's component
    Logs(logs::Args),
    /// Print the kubeadm command that joins a node to a control plane
    #[command(name = "join-command")]
    Join(join::Args),
    /// Move a project to another member, while its control planes run
    Move(moves::Args),
    /// Take a control plane back to a moment or a backup, in place
    Restore(restore::Args),
    /// Bring a project back from its backups, on the member that --kubeconfig and --context name
    Recover(Box<recover::Args>),
    /// Run one control plane; the manager starts this
    #[command(hide = true)]
    Operator(Box<operator::Args>),
    /// Forward connections to the API servers of a control plane that runs as processes
    #[command(hide = true)]
    Forwarder(operator::ForwarderArgs),
    /// Run a local fleet: no root, no containers
    Dev(dev::Args),
    /// Print the CustomResourceDefinitions that a member needs
    Crds {
        /// Print those of the Cluster API provider instead
        #[arg(long)]
        cluster_api: bool,
    },
    /// Prepare the etcd of a control plane that starts from a backup
    #[command(hide = true)]
    SeedEtcd(operator::SeedArgs),
    /// Have the other members of etcd take one back that has lost its data
    #[command(hide = true)]
    RejoinEtcd(operator::RejoinArgs),
    /// Pass a kubelet's probes on to an API server that refuses anonymous requests
    #[command(hide = true)]
    RelayProbes(operator::RelayArgs),
    /// Render bootstrap configs for the manager, within this many bytes of memory
    #[command(hide = true, name = renderer::SUBCOMMAND)]
    Render { memory: u64 },
    /// Print a shell completion script
    Completion { shell: clap_complete::Shell },
}

impl Command {
    async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Serve(args) => args.run().await,
            Self::Manager(args) => args.run().await,
            Self::ClusterApi(args) => args.run().await,
            Self::Member(args) => args.run().await,
            Self::Kubeconfig(args) => args.run().await,
            Self::Credential(args) => args.run().await,
            Self::Rotate(args) => args.run().await,
            Self::Logs(args) => args.run().await,
            Self::Join(args) => args.run().await,
            Self::Move(args) => args.run().await,
            Self::Restore(args) => args.run().await,
            Self::Recover(args) => args.run().await,
            Self::Operator(args) => args.run().await,
            Self::Gateway(args) => args.run().await,
            Self::Forwarder(args) => args.run().await,
            Self::Dev(args) => args.run().await,
            Self::Crds { cluster_api } => {
                let crds = if cluster_api { crate::api::cluster_api::crds().into() } else { crate::api::crds() };
                let yaml = serde_saphyr::to_string_multiple(&crds)?;
                Ok(std::io::Write::write_all(&mut std::io::stdout(), yaml.as_bytes())?)
            }
            Self::SeedEtcd(args) => args.run(),
            Self::RejoinEtcd(args) => args.run().await,
            Self::RelayProbes(args) => args.run().await,
            Self::Render { memory } => Ok(renderer::serve(memory)?),
            Self::Completion { shell } => {
                clap_complete::generate(shell, &mut Cli::command(), "airfield", &mut std::io::stdout());
                Ok(())
            }
        }
    }
}

pub fn main() -> ExitCode {
    let cli =
        Cli::from_arg_matches(&examples::add(Cli::command(), "").get_matches()).unwrap_or_else(|error| error.exit());
    // Fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let mut runtime = match cli.command {
        // The stacks of a thread for each core would count against its memory limit.
        Command::Render { .. } => tokio::runtime::Builder::new_current_thread(),
        // kubectl waits for it on every call.
        Command::Credential(_) => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let outcome = runtime.enable_all().build().map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(cli.command.run());
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", crate::telemetry::chain(error.as_ref()));
            ExitCode::FAILURE
        }
    }
}
