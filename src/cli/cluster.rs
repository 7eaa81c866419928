//! The flags that choose a cluster, as kubectl has them.

use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use http::HeaderValue;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use secrecy::ExposeSecret;

#[derive(clap::Args, Clone, Debug)]
pub struct ClusterArgs {
    /// Kubeconfig file [default: $KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Context of the kubeconfig to use
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

/// The hub, for a command whose `--kubeconfig` and `--context` name a member.
#[derive(clap::Args)]
pub struct HubArgs {
    /// The hub's kubeconfig [default: $KUBECONFIG, ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    hub_kubeconfig: Option<PathBuf>,
    /// The hub's context
    #[arg(long, value_name = "NAME")]
    hub_context: Option<String>,
}

impl HubArgs {
    pub fn cluster(&self) -> ClusterArgs {
        ClusterArgs { kubeconfig: self.hub_kubeconfig.clone(), context: self.hub_context.clone() }
    }
}

impl ClusterArgs {
    pub async fn config(&self) -> anyhow::Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        // Each error needs a context: only as a cause is it printed without the text that it quotes.
        let mut config = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => {
                let file = Kubeconfig::read_from(path).with_context(|| format!("cannot read {}", path.display()))?;
                Config::from_custom_kubeconfig(file, &options).await.context("cannot use the kubeconfig")?
            }
            (None, Some(_)) => Config::from_kubeconfig(&options).await.context("cannot use the kubeconfig")?,
            (None, None) => Config::infer().await.context("no cluster to talk to; pass --kubeconfig")?,
        };
        // kube panics on a token that cannot be sent.
        let token = config.auth_info.token.as_ref().map_or("", ExposeSecret::expose_secret);
        ensure!(
            HeaderValue::from_str(token).is_ok(),
            "the kubeconfig's token holds a line break or a control character"
        );
        // Callers decide what to retry; the client's own retries would hide a dead server.
        config.default_retry = false;
        // As with kubectl, the environment's proxy does not stand before this machine itself. A kubeconfig's does.
        let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
        if host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
            let ambient = ["HTTPS_PROXY", "https_proxy"].map(|name| std::env::var(name).ok()?.parse().ok());
            config.proxy_url.take_if(|proxy| ambient.contains(&Some(proxy.clone())));
        }
        Ok(config)
    }

    pub async fn client(&self) -> anyhow::Result<Client> {
        Ok(Client::try_from(self.config().await?)?)
    }
}
