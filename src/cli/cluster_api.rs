//! `airfield cluster-api`

use std::net::SocketAddr;
use std::path::Path;

use anyhow::Context;
use futures::FutureExt;

use super::cluster::ClusterArgs;
use crate::api::names::{SYSTEM_NAMESPACE, is_dns_label};
use crate::cluster_api::{CONTROLLER, NAME, Provider, Scope};
use crate::leader::{Campaign, Plan};
use crate::process::ports;
use crate::{kubeconfig, telemetry};

// An empty value is none, because that is how clusterctl leaves a flag out.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
    /// The hub's kubeconfig [default: the management cluster is the hub]
    #[arg(long, value_name = "FILE")]
    hub_kubeconfig: Option<String>,
    /// The only namespace to look after [default: all]
    #[arg(long, value_name = "NAME", value_parser = namespace)]
    namespace: Option<String>,
    /// Look only after objects whose label cluster.x-k8s.io/watch-filter has this value
    #[arg(long, value_name = "VALUE")]
    watch_filter: Option<String>,
    /// Where the Lease airfield-cluster-api is; providers for different objects each need their own [default: airfield-system]
    #[arg(long, value_name = "NAME", value_parser = namespace)]
    lease_namespace: Option<String>,
    /// Must be unique among the replicas; a restart under the same one retakes the Lease at once [default: random]
    #[arg(long, value_name = "ID")]
    identity: Option<String>,
    /// Address of /livez, /readyz and /metrics (plain HTTP)
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<()> {
        telemetry::logs::init();
        let shutdown = super::signal::shutdown_signal()?;
        let given = |value: Option<String>| value.filter(|text| !text.is_empty());
        let config = self.cluster.config()?;
        let client = kubeconfig::client(&config)?;
        let hub = given(self.hub_kubeconfig).map(|file| kubeconfig::load(Some(Path::new(&file)), None)).transpose()?;
        let scope = Scope { namespace: given(self.namespace), watch_filter: given(self.watch_filter) };
        let provider = Provider::new(client.clone(), hub.unwrap_or(config), &scope);

        let listener = ports::listen(self.listen).await.with_context(|| format!("cannot listen on {}", self.listen))?;
        let watched = provider.clone();
        tokio::spawn(telemetry::endpoint::serve(listener, move || watched.synced().now_or_never().is_some()));
        if shutdown.run_until_cancelled(provider.synced()).await.is_none() {
            return Ok(());
        }
        let identity = given(self.identity).unwrap_or_else(|| format!("{:016x}", rand::random::<u64>()));
        let namespace = given(self.lease_namespace).unwrap_or_else(|| SYSTEM_NAMESPACE.to_owned());
        let plan = Plan { manager: NAME.to_owned(), own: vec![CONTROLLER], migrating: None };
        let start = |_| provider.clone().run().boxed();
        Ok(Campaign { client, namespace, identity, plan, start }.run(&shutdown).await?)
    }
}

fn namespace(text: &str) -> Result<String, &'static str> {
    match text.is_empty() || is_dns_label(text) {
        true => Ok(text.to_owned()),
        false => Err("a namespace's name has lower-case letters, digits and '-'"),
    }
}
