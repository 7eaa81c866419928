//! Argo CD's cluster Secrets.

use kube::api::DynamicObject;
use kube::config::{AuthInfo, Cluster};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::objects::{Source, labelled_secrets, secret_value};
use crate::api::sources::CONNECTION_LABEL;
use crate::multicluster::follow::{Collection, Objects};
use crate::multicluster::{Access, Unavailable};
use crate::pki::single_context;
use crate::reconcile::manifest::to_json;

/// Argo CD's name for the cluster that it runs in, which it reaches with its own service account.
const IN_CLUSTER: &str = "https://kubernetes.default.svc";

pub struct ArgoCd {
    pub project_scoped: bool,
}

impl Source for ArgoCd {
    fn kind(&self) -> &'static str {
        "Secret"
    }

    fn objects(&self) -> Collection {
        // A control plane that Airfield has registered is a tenant's, and must not become a member.
        labelled_secrets(format!("argocd.argoproj.io/secret-type=cluster,!{CONNECTION_LABEL}"))
    }

    fn admits(&self, secret: &DynamicObject) -> bool {
        self.project_scoped || secret_value(secret, "project").unwrap_or_default().is_empty()
    }

    /// Rewrites the Secret as a kubeconfig, so that it passes the same checks as any other.
    fn access(&self, secret: &DynamicObject, _: &Objects) -> Result<Access, Unavailable> {
        let server = String::from_utf8_lossy(&secret_value(secret, "server")?).trim().to_owned();
        // serde's message could quote a credential.
        let malformed = |_| Unavailable::bad_kubeconfig("the key \"config\" is not a JSON object in Argo CD's format");
        let config: ClusterConfig = serde_json::from_slice(&secret_value(secret, "config")?).map_err(malformed)?;
        let plugins =
            [("execProviderConfig", &config.exec_provider_config), ("awsAuthConfig", &config.aws_auth_config)];
        if let Some((field, _)) = plugins.iter().find(|(_, plugin)| plugin.is_some()) {
            return Err(Unavailable::bad_kubeconfig(format!("{field} is refused, as it runs a program")));
        }
        let tls = config.tls_client_config.unwrap_or_default();
        if server == IN_CLUSTER && config.bearer_token.is_none() && tls.cert_data.is_none() {
            return Err(Unavailable::no_credentials("this is Argo CD's own cluster; add it with the provider Hub"));
        }
        let cluster = Cluster {
            server: Some(server),
            certificate_authority_data: tls.ca_data,
            insecure_skip_tls_verify: tls.insecure,
            tls_server_name: tls.server_name,
            proxy_url: config.proxy_url,
            ..Cluster::default()
        };
        let user = AuthInfo {
            token: config.bearer_token.map(Into::into),
            username: config.username,
            password: config.password.map(Into::into),
            client_certificate_data: tls.cert_data,
            client_key_data: tls.key_data.map(Into::into),
            ..AuthInfo::default()
        };
        Ok(Access::kubeconfig(to_json(&single_context("argo", cluster, user)).to_string().into_bytes()))
    }
}

/// The key `config` of a cluster's Secret.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClusterConfig {
    username: Option<String>,
    password: Option<String>,
    bearer_token: Option<String>,
    proxy_url: Option<String>,
    tls_client_config: Option<TlsConfig>,
    exec_provider_config: Option<IgnoredAny>,
    aws_auth_config: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct TlsConfig {
    insecure: Option<bool>,
    server_name: Option<String>,
    ca_data: Option<String>,
    cert_data: Option<String>,
    key_data: Option<String>,
}
