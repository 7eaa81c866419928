//! `airfield member`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, ensure};

use super::cluster::{ClusterArgs, HubArgs};
use super::moves::drain;
use crate::install::describe;
use crate::install::member::{Candidate, Hub};
use crate::install::registration::Endpoint;
use crate::manager::settings::{Settings, read_text};
use crate::{kubeconfig, pki};

#[derive(clap::Args)]
pub struct Args {
    /// Check and say what would change, but change nothing
    #[arg(long, global = true)]
    dry_run: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Install or upgrade Airfield on the cluster that --kubeconfig and --context name, and register it with the hub
    Add(Box<Add>),
    /// Take a member out of the fleet; its projects and control planes keep running, and keep their names
    Remove(Target),
    /// Place no new project on a member
    Cordon(Target),
    /// Place new projects on a member again
    Uncordon(Target),
    /// Cordon a member, and move all its projects to others
    Drain(drain::Args),
    /// Free the names of a removed member's projects, deleting their namespaces on the hub
    Release(Target),
}

#[derive(clap::Args)]
struct Target {
    /// The member's name
    name: String,
    #[command(flatten)]
    hub: ClusterArgs,
}

#[derive(clap::Args)]
struct Add {
    /// The name that the member gets
    name: String,
    #[command(flatten)]
    member: ClusterArgs,
    #[command(flatten)]
    hub: HubArgs,
    /// The URL by which the hub reaches the member [default: the kubeconfig's]
    #[arg(long, value_name = "URL")]
    server: Option<http::Uri>,
    /// The manager's image
    #[arg(long, required_unless_present = "register_only")]
    image: Option<String>,
    /// The manager's settings file [default: the settings that it has]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Install nothing, because kustomize or Helm has
    #[arg(long, conflicts_with_all = ["image", "config"])]
    register_only: bool,
    /// A label of the member, for projects to select; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label)]
    labels: Vec<(String, String)>,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}

impl Args {
    pub async fn run(self) -> anyhow::Result<()> {
        let hub = |cluster: &ClusterArgs| anyhow::Ok(Hub::new(cluster.client()?, self.dry_run));
        let lines = match &self.command {
            Command::Add(add) => {
                let candidate = add.candidate()?;
                let added = hub(&add.hub.cluster())?.add(&add.name, &candidate).await?;
                let applied = added.objects.iter().map(|object| format!("{} applied", describe(object)));
                let caveat = match (added.lacks_crds, added.lacks_manager) {
                    (true, _) => "; without Airfield's CRDs it takes no projects",
                    (_, true) => "; it takes projects once its manager runs",
                    _ => "",
                };
                applied.chain([format!("member/{} added{caveat}", add.name)]).collect()
            }
            Command::Remove(target) => {
                hub(&target.hub)?.remove(&target.name).await?;
                vec![format!("member/{} removed", target.name)]
            }
            Command::Cordon(target) => {
                hub(&target.hub)?.cordon(&target.name, true).await?;
                vec![format!("member/{} cordoned", target.name)]
            }
            Command::Uncordon(target) => {
                hub(&target.hub)?.cordon(&target.name, false).await?;
                vec![format!("member/{} uncordoned", target.name)]
            }
            Command::Drain(drain) => return drain.run(self.dry_run).await,
            Command::Release(target) => match hub(&target.hub)?.release(&target.name).await?.as_slice() {
                [] => vec![format!("member/{} holds no name", target.name)],
                names => names.iter().map(|name| format!("project/{name} released")).collect(),
            },
        };
        let suffix = if self.dry_run { " (dry run)" } else { "" };
        // The work is done, whether or not anyone still reads.
        let _ = lines.iter().try_for_each(|line| writeln!(std::io::stdout(), "{line}{suffix}"));
        Ok(())
    }
}

impl Add {
    fn candidate(&self) -> anyhow::Result<Candidate> {
        let named = self.member.kubeconfig.is_some() || self.member.context.is_some();
        ensure!(named, "name the cluster to add, with --kubeconfig or --context");
        let config = self.member.config()?;
        ensure!(!config.accept_invalid_certs, "the hub verifies members: replace insecure-skip-tls-verify with a CA");
        let server = self.server.as_ref().unwrap_or(&config.cluster_url);
        ensure!(server.scheme_str() == Some("https"), "{server} is not an https URL");
        let ca_pem = match &config.root_cert_file {
            Some(file) => {
                Some(std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?)
            }
            None => config.root_cert.as_ref().map(pki::to_pem),
        };
        let server = server.to_string().trim_end_matches('/').to_owned();
        let settings = self.config.as_deref().map(|file| Settings::load(file).and_then(|_| read_text(file)));
        Ok(Candidate {
            endpoint: Endpoint { server, ca_pem, tls_server_name: config.tls_server_name.clone() },
            client: kubeconfig::client(&config)?,
            image: self.image.clone(),
            config: settings.transpose()?,
            labels: self.labels.iter().cloned().collect(),
        })
    }
}
