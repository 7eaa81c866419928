//! `airfield logs`

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use http::Request;
use kube::client::Body;

use super::cluster::ClusterArgs;
use super::plane::PlaneArgs;
use super::request::{print, send};
use crate::api::hosting::Component;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    plane: PlaneArgs,
    /// The program whose log to print
    #[arg(short, long, default_value = Component::ApiServer.name())]
    #[arg(value_parser = PossibleValuesParser::new(Component::ALL.map(Component::name)))]
    component: String,
    /// Which instance, counting from 0
    #[arg(long, default_value_t = 0, value_name = "N")]
    replica: u32,
    /// Print only the last N lines
    #[arg(long, value_name = "N")]
    tail: Option<u32>,
    /// Keep printing new lines
    #[arg(short, long)]
    follow: bool,
    /// Print the log of the container before its last restart (pods only)
    #[arg(short, long)]
    previous: bool,
    #[command(flatten)]
    hub: ClusterArgs,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let Self { plane, component, replica, tail, follow, previous, hub } = self;
        let tail = tail.map(|lines| format!("&tailLines={lines}")).unwrap_or_default();
        let log = format!("log?component={component}&replica={replica}&follow={follow}&previous={previous}{tail}");
        print(send(&hub.client()?, Request::get(plane.name()?.path(&log)).body(Body::empty())?).await?).await
    }
}
