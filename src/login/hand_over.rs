//! Gives a client the caller's own hub credentials, for a kubeconfig that goes through the hub. They are never stored.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use kube::config::ExecConfig;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::{Value, json};

use super::exec::{Credential, EXEC_INFO, Spec, Target, authorities};
use super::find::{Login, hub_url};
use crate::kubeconfig::embed_certificate;
use crate::pki::to_pem;

/// A client that runs for long then follows a token or certificate that is replaced.
const READ_AGAIN: Duration = Duration::from_secs(60);

impl Login {
    /// The hub itself, as the caller's own kubeconfig has it.
    pub fn target(&self) -> Target {
        let config = &self.config;
        Target {
            server: hub_url(config),
            tls_server_name: config.tls_server_name.clone(),
            insecure_skip_tls_verify: config.accept_invalid_certs,
            certificate_authority_data: config.root_cert.as_ref().map(|roots| BASE64_STANDARD.encode(to_pem(roots))),
            proxy_url: config.proxy_url.as_ref().map(ToString::to_string),
        }
    }

    /// `path` is that of the proxy on the hub.
    pub async fn hand_over(&self, to: &Target, path: &str, interactive: bool) -> Result<Credential> {
        if let Some(what) = difference(&self.target(), to, path) {
            anyhow::bail!(
                "this kubeconfig has another {what} than your own for the hub, so it does not get your credentials; \
                 write it again with airfield kubeconfig"
            );
        }
        let mut user = self.config.auth_info.clone();
        embed_certificate(&mut user)?;
        let token = match (&user.token, &user.token_file, &user.auth_provider) {
            (Some(token), ..) => Some(token.expose_secret().to_owned()),
            (_, Some(file), _) => Some(std::fs::read_to_string(file).context("cannot read the hub's tokenFile")?),
            (.., provider) => provider.as_ref().and_then(|provider| provider.config.get("id-token").cloned()),
        };
        let expiration_timestamp = Some(Timestamp::now() + READ_AGAIN);
        let own = Credential { token, expiration_timestamp, ..Credential::of_certificate(&user) };
        if own.token.is_some() || own.client_certificate_data.is_some() {
            return Ok(own);
        }
        let plugin = user.exec.context("your login to the hub has no token, certificate or exec plugin")?;
        let cluster = plugin.provide_cluster_info.then(|| self.target());
        run(plugin, Spec { interactive, cluster }).await.context("the exec plugin of your login to the hub failed")
    }
}

/// What would let `asked` send credentials to anyone but `own`.
fn difference(own: &Target, asked: &Target, path: &str) -> Option<&'static str> {
    let below = asked.server.strip_prefix(&own.server).and_then(|rest| rest.strip_prefix(path));
    let is_proxy = |rest: &str| rest.is_empty() || rest.starts_with('/') && rest.split('/').all(|part| part != "..");
    let [own_cas, cas] = [own, asked].map(|target| authorities(target.certificate_authority_data.as_deref()));
    // Encoded again, so that no block can hide that only Go's parser sees.
    let encoded = (!cas.is_empty()).then(|| BASE64_STANDARD.encode(to_pem(&cas)));
    let has_own_cas = encoded == asked.certificate_authority_data
        && cas.is_empty() == own_cas.is_empty()
        && cas.iter().all(|ca| own_cas.contains(ca));
    [
        ("server", below.is_some_and(is_proxy)),
        ("CA", own.insecure_skip_tls_verify || has_own_cas && !asked.insecure_skip_tls_verify),
        ("tls-server-name", asked.tls_server_name == own.tls_server_name),
        ("proxy-url", asked.proxy_url.is_none() || trimmed(&asked.proxy_url) == trimmed(&own.proxy_url)),
    ]
    .into_iter()
    .find_map(|(what, is_same)| (!is_same).then_some(what))
}

fn trimmed(url: &Option<String>) -> Option<&str> {
    url.as_deref().map(|url| url.trim_end_matches('/'))
}

async fn run(plugin: ExecConfig, spec: Spec) -> Result<Credential> {
    let mut command = tokio::process::Command::new(plugin.command.unwrap_or_default());
    let variables = plugin.env.iter().flatten().filter_map(|entry| entry.get("name").zip(entry.get("value")));
    let request = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec});
    command.args(plugin.args.iter().flatten()).envs(variables).env(EXEC_INFO, request.to_string());
    let output = command.stdout(Stdio::piped()).spawn()?.wait_with_output().await?;
    ensure!(output.status.success(), "{}", output.status);
    // A parser's error could quote the credential.
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    Credential::deserialize(&answer["status"]).ok().context("it printed no ExecCredential")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pki::Authority;

    #[test]
    fn credentials_go_only_to_the_server_and_ca_of_the_own_hub() {
        let [hub, other] = ["hub", "other"].map(|name| Authority::generate(name).unwrap().cert_pem().to_owned());
        let data = |pem: &str| Some(BASE64_STANDARD.encode(pem));
        let own =
            Target { server: "https://hub.test".into(), certificate_authority_data: data(&hub), ..Target::default() };
        let refusal = |change: &dyn Fn(&mut Target)| {
            let mut asked = Target { server: "https://hub.test/a/proxy".into(), ..own.clone() };
            change(&mut asked);
            difference(&own, &asked, "/a/proxy")
        };
        assert_eq!([refusal(&|_| {}), refusal(&|it| it.server += "/as/bob")], [None, None]);
        for server in ["hub.test.evil/a/proxy", "hub.test@evil/a/proxy", "hub.test/b/proxy", "hub.test/a/proxy/../../b"]
        {
            assert_eq!(refusal(&|it| it.server = format!("https://{server}")), Some("server"), "{server}");
        }
        for ca in [None, data(&other), data(&(hub.clone() + &other)), data(&(hub.clone() + "more")), data("none")] {
            assert_eq!(refusal(&|it| it.certificate_authority_data.clone_from(&ca)), Some("CA"));
        }
        assert_eq!(refusal(&|it| it.insecure_skip_tls_verify = true), Some("CA"));
        assert_eq!(refusal(&|it| it.tls_server_name = Some("evil".into())), Some("tls-server-name"));
        assert_eq!(refusal(&|it| it.proxy_url = Some("http://evil".into())), Some("proxy-url"));
    }
}
