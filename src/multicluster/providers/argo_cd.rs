//! Argo CD's cluster Secrets.

use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::objects::{Source, labelled_secrets, secret_value};
use crate::multicluster::follow::{Collection, Objects};
use crate::multicluster::{Access, Unavailable};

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
        labelled_secrets("argocd.argoproj.io/secret-type=cluster".to_owned())
    }

    fn admits(&self, secret: &DynamicObject) -> bool {
        self.project_scoped || secret_value(secret, "project").unwrap_or_default().is_empty()
    }

    /// Rewrites the Secret as a kubeconfig, so that it passes the same checks as any other.
    fn access(&self, secret: &DynamicObject, _: &Objects) -> Result<Access, Unavailable> {
        let server = String::from_utf8_lossy(&secret_value(secret, "server")?).trim().to_owned();
        let config = serde_json::from_slice(&secret_value(secret, "config")?).ok().filter(Value::is_object);
        let config = config.ok_or_else(|| Unavailable::bad_kubeconfig("the key \"config\" is not a JSON object"))?;
        if let Some(field) = ["execProviderConfig", "awsAuthConfig"].iter().find(|&field| !config[field].is_null()) {
            return Err(Unavailable::bad_kubeconfig(format!("{field} is refused, as it runs a program")));
        }
        let tls = &config["tlsClientConfig"];
        if server == IN_CLUSTER && config["bearerToken"].is_null() && tls["certData"].is_null() {
            return Err(Unavailable::no_credentials("this is Argo CD's own cluster; add it with the provider Hub"));
        }
        let kubeconfig = json!({
            "clusters": [{"name": "argo", "cluster": {
                "server": server,
                "certificate-authority-data": tls["caData"],
                "insecure-skip-tls-verify": tls["insecure"],
                "tls-server-name": tls["serverName"],
                "proxy-url": config["proxyUrl"],
            }}],
            "users": [{"name": "argo", "user": {
                "token": config["bearerToken"],
                "username": config["username"],
                "password": config["password"],
                "client-certificate-data": tls["certData"],
                "client-key-data": tls["keyData"],
            }}],
            "contexts": [{"name": "argo", "context": {"cluster": "argo", "user": "argo"}}],
        });
        Ok(Access::kubeconfig(kubeconfig.to_string().into_bytes()))
    }
}
