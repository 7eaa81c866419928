//! `airfield kubeconfig` and `airfield logs`: into a control plane, for people who have only the hub.

use std::str::FromStr;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::builder::PossibleValuesParser;
use http::Request;
use http_body_util::BodyExt;
use kube::client::Body;
use kube::{Client, Config};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::cluster::ClusterArgs;
use crate::api::hosting::Component;
use crate::api::names::{FLEET_API_VERSION, is_dns_label};

/// A control plane, as `PROJECT/NAME`.
#[derive(Clone, Debug)]
pub struct PlaneName {
    project: String,
    name: String,
}

impl FromStr for PlaneName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('/') {
            Some((project, name)) if project.split('.').chain(name.split('.')).all(is_dns_label) => {
                Ok(Self { project: project.to_owned(), name: name.to_owned() })
            }
            _ => Err("expected PROJECT/NAME, such as shop/staging; a project's own control plane is named default"),
        }
    }
}

impl PlaneName {
    pub fn path(&self, subresource: &str) -> String {
        format!("/apis/{FLEET_API_VERSION}/namespaces/{}/controlplanes/{}/{subresource}", self.project, self.name)
    }
}

#[derive(clap::Args)]
pub struct KubeconfigArgs {
    #[arg(value_name = "PROJECT/NAME")]
    plane: PlaneName,
    /// How long the credential lasts, from 1m to 1h
    #[arg(long, default_value = "1h")]
    duration: jiff::SignedDuration,
    /// Go through the hub, with a copy of your own hub credentials [default where there is only a ClusterIP]
    #[arg(long, conflicts_with_all = ["direct", "duration"])]
    proxy: bool,
    /// Go to the control plane's endpoint, even if only its member can reach that
    #[arg(long)]
    direct: bool,
    #[command(flatten)]
    hub: ClusterArgs,
}

impl KubeconfigArgs {
    pub async fn run(self) -> Result<()> {
        let config = self.hub.config().await?;
        let client = Client::try_from(config.clone())?;
        let text = if self.proxy {
            send(&client, Request::get(self.plane.path("proxy/version")).body(Body::empty())?).await?;
            through_hub(&config, &self.plane)?
        } else {
            let choice = json!({"spec": {"expirationSeconds": self.duration.as_secs().max(0)}}).to_string();
            let request = Request::post(self.plane.path("kubeconfig")).header("content-type", "application/json");
            let answer = send(&client, request.body(choice.into_bytes().into())?).await?.collect_bytes().await?;
            let status = &serde_json::from_slice::<Value>(&answer)?["status"];
            if status["internal"] == true && !self.direct {
                eprintln!(
                    "note: this control plane has only a ClusterIP, so the kubeconfig goes through the hub and holds \
                     your own hub credentials; --direct gives one for use inside the member"
                );
                through_hub(&config, &self.plane)?
            } else {
                status["kubeconfig"].as_str().context("the answer holds no kubeconfig")?.to_owned()
            }
        };
        print(text.into_bytes().into()).await
    }
}

/// The hub's own kubeconfig, with the proxy's path added to the server.
fn through_hub(hub: &Config, plane: &PlaneName) -> Result<String> {
    let name = format!("{}/{}", plane.project, plane.name);
    let mut cluster =
        json!({"server": hub.cluster_url.to_string().trim_end_matches('/').to_owned() + &plane.path("proxy")});
    if let Some(roots) = &hub.root_cert {
        let roots: Vec<_> = roots.iter().map(|der| pem::Pem::new("CERTIFICATE", der.as_slice())).collect();
        cluster["certificate-authority-data"] = BASE64_STANDARD.encode(pem::encode_many(&roots)).into();
    }
    if let Some(server_name) = &hub.tls_server_name {
        cluster["tls-server-name"] = server_name.as_str().into();
    }
    if hub.accept_invalid_certs {
        cluster["insecure-skip-tls-verify"] = true.into();
    }
    Ok(serde_saphyr::to_string(&json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": "hub"}}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": "hub", "user": hub.auth_info}],
    }))?)
}

#[derive(clap::Args)]
pub struct LogsArgs {
    #[arg(value_name = "PROJECT/NAME")]
    plane: PlaneName,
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

impl LogsArgs {
    pub async fn run(self) -> Result<()> {
        let Self { plane, component, replica, tail, follow, previous, hub } = self;
        let tail = tail.map(|lines| format!("&tailLines={lines}")).unwrap_or_default();
        let log = format!("log?component={component}&replica={replica}&follow={follow}&previous={previous}{tail}");
        print(send(&hub.client().await?, Request::get(plane.path(&log)).body(Body::empty())?).await?).await
    }
}

/// The body of a success, or the server's own words as the error.
pub async fn send(client: &Client, request: Request<Body>) -> Result<Body> {
    let (head, body) = client.send(request).await.context("cannot reach the hub")?.into_parts();
    if head.status.is_success() {
        return Ok(body);
    }
    let status: Value = serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default();
    match status["message"].as_str() {
        Some(message) => bail!("{message}"),
        None => bail!("the answer was {}; is this cluster an Airfield hub?", head.status),
    }
}

async fn print(mut body: Body) -> Result<()> {
    let mut output = tokio::io::stdout();
    while let Some(frame) = body.frame().await {
        let Ok(data) = frame?.into_data() else { continue };
        match output.write_all(&data).await.and(output.flush().await) {
            // As when piped into head.
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => break,
            written => written?,
        }
    }
    Ok(())
}
