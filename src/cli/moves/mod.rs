//! `airfield move`: edits a project's `spec.member`, and follows the status.

pub mod drain;
mod project;

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kube::Client;
use serde_json::json;

use self::project::{Outcome, Project};
use super::cluster::ClusterArgs;
use super::duration;
use super::follow::follow;
use super::request::merge;
use crate::api::names::is_dns_label;
use crate::api::project_move::{ACCEPT_NEW_ADDRESS, Stage};

#[derive(clap::Args)]
pub struct Args {
    /// The project to move, with everything in it
    project: String,
    /// The member to move it to
    #[arg(long, value_name = "MEMBER", required_unless_present = "cancel")]
    to: Option<String>,
    /// Cancel its move, which is possible until the switch
    #[arg(long, conflicts_with_all = ["to", "accept_new_address"])]
    cancel: bool,
    /// Check that it can work, but change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    hub: ClusterArgs,
}

#[derive(clap::Args)]
struct Options {
    /// Move even if control planes get new addresses, so that kubeconfigs and workers must be changed
    #[arg(long)]
    accept_new_address: bool,
    /// How long to wait for a move. It goes on without this command
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = duration::within(1..=24 * 3600))]
    timeout: Duration,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let name = &self.project;
        ensure!(name.split('.').all(is_dns_label), "{name:?} cannot be the name of a project");
        let mover = Mover { hub: &self.hub.client()?, options: &self.options, dry_run: self.dry_run };
        let line = match &self.to {
            Some(to) => mover.move_to(name, to).await?,
            None => mover.cancel(name).await?,
        };
        report(&line, self.dry_run);
        Ok(())
    }
}

fn report(line: &str, dry_run: bool) {
    // The work is done, whether or not anyone still reads.
    let _ = writeln!(std::io::stdout(), "{line}{}", if dry_run { " (dry run)" } else { "" });
}

#[derive(Clone, Copy)]
struct Mover<'a> {
    hub: &'a Client,
    options: &'a Options,
    dry_run: bool,
}

impl Mover<'_> {
    /// Starts the move, or joins it if it is under way. Returns the line to print.
    async fn move_to(&self, name: &str, to: &str) -> Result<String> {
        let project = Project::get(self.hub, name).await?;
        let started = match project.current_move() {
            Some(open) if open.to.name == to => project,
            Some(open) => bail!("project {name} is moving to {}; wait for that, or use --cancel", open.to.name),
            None if project.member() == to => return Ok(format!("project/{name} is on {to} already")),
            None => self.set_member(name, to, self.options.accept_new_address).await?,
        };
        if !self.dry_run
            && let Outcome::Cancelled(why) = self.outcome(name, &started, to).await?
        {
            bail!("the move was cancelled: {why}");
        }
        Ok(format!("project/{name} moved to {to}"))
    }

    async fn cancel(&self, name: &str) -> Result<String> {
        let project = Project::get(self.hub, name).await?;
        let open = project.current_move().with_context(|| format!("project {name} is not moving"))?;
        let (from, to) = (&open.from.name, &open.to.name);
        let too_late = format!("too late: project {name} has switched to {to}; move it back once that is over");
        ensure!(open.stage == Stage::Leaving, too_late);
        let is_asked = project.spec.member == *from;
        let asked = if is_asked { project } else { self.set_member(name, from, false).await? };
        ensure!(self.dry_run || self.outcome(name, &asked, to).await? != Outcome::Moved, too_late);
        Ok(format!("project/{name} stays on {from}"))
    }

    async fn set_member(&self, name: &str, member: &str, accept_new_address: bool) -> Result<Project> {
        let mut change = json!({"spec": {"member": member}});
        if accept_new_address {
            change["metadata"] = json!({"annotations": {ACCEPT_NEW_ADDRESS: "true"}});
        }
        let path = format!("{}{}", project::path(name), if self.dry_run { "?dryRun=All" } else { "" });
        merge(self.hub, &path, "airfield-move", &change).await
    }

    async fn outcome(&self, name: &str, started: &Project, to: &str) -> Result<Outcome> {
        let look = async || {
            let project = Project::get(self.hub, name).await.context("cannot follow the move, which goes on")?;
            Ok(project.progress(started, to))
        };
        let ended = tokio::time::timeout(self.options.timeout, follow(look)).await;
        ended.ok().context("the move is still under way; the project's condition Moving says how far it is")?
    }
}
