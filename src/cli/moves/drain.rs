//! `airfield member drain`

use anyhow::{Context, Result, bail, ensure};
use futures::StreamExt;
use kube::ResourceExt;

use super::project::Project;
use super::{Mover, Options, report};
use crate::api::member::Member;
use crate::cli::cluster::ClusterArgs;
use crate::install::member::{Error, Hub, is_ready};

#[derive(clap::Args)]
pub struct Args {
    /// The member's name
    name: String,
    /// The member to move them to [default: for each project, the emptiest that can take it]
    #[arg(long, value_name = "MEMBER")]
    to: Option<String>,
    /// How many projects move at a time
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    parallel: u8,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    hub: ClusterArgs,
}

/// A member that may get projects. They sort by how many they have.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Destination {
    projects: usize,
    name: String,
}

impl Args {
    pub async fn run(&self, dry_run: bool) -> Result<()> {
        let (name, client) = (&self.name, self.hub.client()?);
        ensure!(self.to.as_ref() != Some(name), "--to names the member that is to be emptied");
        let hub = Hub::new(client.clone(), dry_run);
        let members = hub.members().await?;
        let find =
            |name: &String| members.iter().find(|it| it.name_any() == *name).ok_or(Error::NoMember(name.clone()));
        let source = find(name)?;
        self.to.as_ref().map(find).transpose()?;
        ensure!(is_ready(source), "member {name} is not ready; if it is lost, use airfield recover for its projects");
        // One from another source than a Secret can be cordoned only there.
        if !source.spec.cordoned {
            hub.cordon(name, true).await?;
        }
        report(&format!("member/{name} cordoned"), dry_run);

        let mover = Mover { hub: &client, options: &self.options, dry_run };
        let (mut destinations, mut plan) = (self.destinations(&members), Vec::new());
        let mut projects = Project::list(&client).await?;
        projects.retain(|project| project.member() == name || project.spec.member == *name);
        for project in &projects {
            plan.push((project.name(), self.choose(mover, project, &mut destinations).await));
        }
        let moves = plan.into_iter().map(async |(project, to): (&str, Result<String>)| {
            let moved = async { mover.move_to(project, &to?).await }.await;
            match &moved {
                Ok(line) => report(line, dry_run),
                Err(why) => eprintln!("project/{project} has not moved: {why:#}"),
            }
            moved.is_ok()
        });
        let moved: Vec<_> = futures::stream::iter(moves).buffer_unordered(self.parallel.into()).collect().await;
        let left = moved.iter().filter(|is_moved| !**is_moved).count();
        ensure!(left == 0, "member {name} keeps {left} of its {} projects", moved.len());
        Ok(())
    }

    /// If `--to` names one that cannot take projects, the hub says why.
    fn destinations(&self, members: &[Member]) -> Vec<Destination> {
        let is_open = |member: &&Member| match &self.to {
            Some(to) => member.name_any() == *to,
            None => member.name_any() != self.name && is_ready(member) && !member.spec.cordoned,
        };
        let projects = |member: &Member| member.status.as_ref().map_or(0, |status| status.projects);
        members.iter().filter(is_open).map(|it| Destination { projects: projects(it), name: it.name_any() }).collect()
    }

    /// The emptiest destination on which a dry run passes, which then counts the project.
    async fn choose(&self, mover: Mover<'_>, project: &Project, destinations: &mut [Destination]) -> Result<String> {
        if let Some(open) = project.current_move() {
            ensure!(open.to.name != self.name, "it is still moving here; run this again once that is over");
            return Ok(open.to.name);
        }
        let (trial, mut refusals) = (Mover { dry_run: true, ..mover }, Vec::new());
        destinations.sort();
        destinations.first().context("no other member is ready and uncordoned")?;
        for destination in destinations {
            match trial.move_to(project.name(), &destination.name).await {
                Ok(_) => {
                    destination.projects += 1;
                    return Ok(destination.name.clone());
                }
                Err(why) => refusals.push(format!("to {}: {why:#}", destination.name)),
            }
        }
        bail!("{}", refusals.join("; "))
    }
}
