//! `airfield join-command`

use std::io::Write;
use std::time::Duration;

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::Request;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::config::{AuthInfo, Cluster, Kubeconfig};
use rand::seq::IndexedRandom;

use super::cluster::ClusterArgs;
use super::duration;
use super::plane::PlaneArgs;
use super::request::{fetch, send};
use crate::api::conditions::whole_seconds;
use crate::api::hosting::BOOTSTRAP_GROUP;
use crate::login::exec::authorities;
use crate::pki::{Certificate, single_context, to_pem};
use crate::reconcile::manifest::{named, string_map, to_json};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    plane: PlaneArgs,
    /// How long the token lasts, at most 24h
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = duration::within(1..=24 * 3600))]
    ttl: Duration,
    /// Print the command that gives a node that has joined the current CAs and a new certificate
    #[arg(long)]
    renew: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<()> {
        let inside = self.plane.name()?.path("proxy/api/v1");
        let hub = self.cluster.client()?;

        let read =
            Request::get(format!("{inside}/namespaces/kube-public/configmaps/cluster-info")).body(Vec::new().into())?;
        let found = discovery(&fetch(&hub, read).await?).context("the control plane's cluster-info is damaged")?;

        let (id, secret) = (random_word(6), random_word(16));
        let token = serde_json::to_vec(&token_secret(&id, &secret, Timestamp::now() + self.ttl))?;
        let create = Request::post(format!("{inside}/namespaces/kube-system/secrets"));
        let create = create.header("content-type", "application/json").body(token.into())?;
        send(&hub, create).await.context("cannot create a token")?;
        let token = format!("{id}.{secret}");
        let line = if self.renew { found.renewal(&token) } else { found.join(&token) };
        Ok(writeln!(std::io::stdout(), "{line}")?)
    }
}

struct Discovery {
    /// `host:port`
    address: String,
    /// As PEM.
    cas: String,
    /// Of the first CA.
    pin: String,
}

fn discovery(info: &ConfigMap) -> Option<Discovery> {
    let kubeconfig = Kubeconfig::from_yaml(info.data.as_ref()?.get("kubeconfig")?).ok()?;
    let cluster = kubeconfig.clusters.into_iter().next()?.cluster?;
    let address = cluster.server?.strip_prefix("https://")?.to_owned();
    let cas = to_pem(authorities(cluster.certificate_authority_data.as_deref()));
    let pin = Certificate::parse(&cas).and_then(|ca| ca.pin()).ok()?;
    // The line is pasted into a root shell, and any administrator of the hosted cluster can edit cluster-info.
    let is_plain = address.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".:-[]".contains(&byte));
    (is_plain && !address.starts_with('-')).then_some(Discovery { address, cas, pin })
}

impl Discovery {
    fn join(&self, token: &str) -> String {
        let Self { address, pin, .. } = self;
        let quote = if address.starts_with('[') { "'" } else { "" };
        format!("kubeadm join {quote}{address}{quote} --token {token} --discovery-token-ca-cert-hash {pin}")
    }

    /// kubeadm refuses to join a node again, so this does its part: without a certificate, a kubelet asks for one.
    fn renewal(&self, token: &str) -> String {
        const CA: &str = "/etc/kubernetes/pki/ca.crt";
        let (server, ca) = (Some(format!("https://{}", self.address)), Some(CA.to_owned()));
        let cluster = Cluster { server, certificate_authority: ca, ..Cluster::default() };
        let bootstrap =
            single_context("bootstrap", cluster, AuthInfo { token: Some(token.into()), ..AuthInfo::default() });
        [
            format!("echo {} | base64 -d >{CA}", BASE64_STANDARD.encode(&self.cas)),
            format!("(umask 077 && echo '{}' >/etc/kubernetes/bootstrap-kubelet.conf)", to_json(&bootstrap)),
            "rm -f /etc/kubernetes/kubelet.conf /var/lib/kubelet/pki/kubelet-client-*.pem /var/lib/kubelet/pki/kubelet-server-*.pem".to_owned(),
            "systemctl restart kubelet".to_owned(),
        ]
        .join(" && ")
    }
}

fn random_word(length: usize) -> String {
    b"abcdefghijklmnopqrstuvwxyz0123456789"
        .choose_iter(&mut rand::rng())
        .into_iter()
        .flatten()
        .take(length)
        .map(|byte| char::from(*byte))
        .collect()
}

fn token_secret(id: &str, secret: &str, expiry: Timestamp) -> Secret {
    Secret {
        metadata: named("", &format!("bootstrap-token-{id}")),
        type_: Some("bootstrap.kubernetes.io/token".to_owned()),
        string_data: Some(string_map([
            ("token-id", id),
            ("token-secret", secret),
            ("expiration", &whole_seconds(expiry).0.to_string()),
            ("usage-bootstrap-authentication", "true"),
            ("usage-bootstrap-signing", "true"),
            ("auth-extra-groups", BOOTSTRAP_GROUP),
        ])),
        ..Secret::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::pki::Authority;

    #[test]
    fn only_an_address_reaches_the_shell() {
        let ca = BASE64_STANDARD.encode(Authority::generate("ca").unwrap().cert_pem());
        let address = |server: &str| {
            let cluster = json!({"name": "", "cluster": {"server": server, "certificate-authority-data": ca}});
            let info = json!({"data": {"kubeconfig": json!({"clusters": [cluster]}).to_string()}});
            discovery(&serde_json::from_value(info).unwrap())
                .map(|found| found.join("").split(' ').nth(2).unwrap().to_owned())
        };
        assert_eq!(address("https://api.example.test:6443").unwrap(), "api.example.test:6443");
        assert_eq!(address("https://[fd00::1]:6443").unwrap(), "'[fd00::1]:6443'");
        assert_eq!([address("https://a:1;id"), address("https://--help")], [None, None]);
    }
}
