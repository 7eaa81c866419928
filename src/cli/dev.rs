//! `airfield dev`

use std::io::Write;
use std::path::PathBuf;

use crate::assets;
use crate::dev::{self, Folder};

#[derive(clap::Args)]
pub struct Args {
    /// Folder of the fleet's data, logs and kubeconfigs
    #[arg(long, global = true, default_value = ".airfield")]
    dir: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Start a hub and its members, or whatever of them is down, and leave them running
    Up {
        /// How many members [default: 2, or as many as the fleet has]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(..=64))]
        members: Option<u8>,
        /// Leave the samples out
        #[arg(long)]
        empty: bool,
    },
    /// Stop every process of the fleet
    Down {
        /// Delete its data too
        #[arg(long)]
        purge: bool,
    },
    /// Stop one process: member-K (its kube-apiserver), server, manager-K, or any other that status lists
    Stop {
        /// A process that status lists
        name: String,
    },
    /// Start one process again
    Start {
        /// A process that status lists
        name: String,
    },
    /// Show what runs, and where
    Status,
    /// Print the log of one process
    Logs {
        /// A process that status lists
        name: String,
    },
    /// Start a plain cluster that is no part of the fleet, for `member add` to install on
    Cluster {
        /// Its kubeconfig is written to NAME.kubeconfig in the fleet's folder
        name: String,
    },
    /// Print the folder of a Kubernetes version's binaries, after installing them if need be
    Binaries {
        /// [default: the one that a new fleet gets]
        version: Option<String>,
    },
}

impl Args {
    pub async fn run(self) -> anyhow::Result<()> {
        let folder = Folder::new(&self.dir)?;
        let report = match self.command {
            Command::Up { members, empty } => dev::up(&folder, members.map(usize::from), empty).await?,
            Command::Cluster { name } => dev::plain_cluster(&folder, &name).await?,
            Command::Binaries { version } => {
                let binaries = match version {
                    Some(version) => assets::find(&version).await?,
                    None => assets::newest().await?,
                };
                format!("{}\n", binaries.api_server.parent().unwrap_or(&binaries.api_server).display())
            }
            Command::Status => dev::status(&folder)?,
            Command::Down { purge } => return dev::down(&folder, purge).await,
            Command::Stop { name } => return dev::stop(&folder, &name).await,
            Command::Start { name } => return dev::start(&folder, &name).await,
            Command::Logs { name } => return dev::logs(&folder, &name, &mut std::io::stdout()),
        };
        // The work is done, whether or not anyone still reads.
        let _ = std::io::stdout().write_all(report.as_bytes());
        Ok(())
    }
}
