//! `airfield recover`

use std::io::Write;
use std::path::PathBuf;

use anyhow::ensure;

use super::cluster::ClusterArgs;
use crate::install::recover::Recovery;

#[derive(clap::Args)]
pub struct Args {
    /// The project whose member is lost
    project: String,
    #[command(flatten)]
    member: ClusterArgs,
    /// The hub's kubeconfig [default: $KUBECONFIG, ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    hub_kubeconfig: Option<PathBuf>,
    /// The hub's context
    #[arg(long, value_name = "NAME")]
    hub_context: Option<String>,
    /// Check the backups and say what would come back, but change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<()> {
        let named = self.member.kubeconfig.is_some() || self.member.context.is_some();
        ensure!(named, "name the member to recover on, with --kubeconfig or --context");
        let hub = ClusterArgs { kubeconfig: self.hub_kubeconfig, context: self.hub_context };
        let recovery = Recovery::plan(hub.client().await?, self.member.client().await?, &self.project).await?;
        recovery.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
        if !self.dry_run {
            recovery.run().await?;
        }
        let planes = recovery.backups.iter().map(|(name, (id, _))| format!("controlplane/{name} restoring from {id}"));
        let mut lines =
            [format!("project/{} recovered on {}", self.project, recovery.member)].into_iter().chain(planes);
        let suffix = if self.dry_run { " (dry run)" } else { "" };
        // The work is done, whether or not anyone still reads.
        let _ = lines.try_for_each(|line| writeln!(std::io::stdout(), "{line}{suffix}"));
        Ok(())
    }
}
