//! ServiceAccount credentials, and the Secret by which a hub knows a member.

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Secret;
use kube::api::DynamicObject;
use kube::{Api, Client};
use serde_json::json;

use super::{Error, apply, manifests, poll};
use crate::api::names::{KUBECONFIG_LABEL, SYSTEM_NAMESPACE};

/// The ServiceAccount that the hub acts as on a member.
pub const HUB_ACCOUNT: &str = "airfield-hub";

/// How to reach a cluster.
pub struct Endpoint {
    pub server: String,
    /// `None` trusts the system's CAs.
    pub ca_pem: Option<String>,
    pub tls_server_name: Option<String>,
}

/// The Secret that holds the lasting token of `account`. Deleting it revokes the token.
pub fn token_secret(account: &str) -> DynamicObject {
    manifests::object(&json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "kubernetes.io/service-account-token",
        "metadata": {
            "name": format!("{account}-token"),
            "namespace": SYSTEM_NAMESPACE,
            "annotations": {"kubernetes.io/service-account.name": account},
        },
    }))
}

/// A self-contained kubeconfig for a ServiceAccount of the system namespace. It is the same on every call.
pub async fn credential(client: &Client, account: &str, endpoint: &Endpoint) -> Result<String, Error> {
    apply(client, &[token_secret(account)]).await?;
    let secrets = Api::<Secret>::namespaced(client.clone(), SYSTEM_NAMESPACE);
    let issued = || async {
        let data = secrets.get(&format!("{account}-token")).await?.data;
        Ok(data.and_then(|mut data| String::from_utf8(data.remove("token")?.0).ok()))
    };
    let token = poll(&format!("kube-controller-manager to issue a token for {account}"), issued).await?;

    let mut cluster = json!({"server": endpoint.server});
    if let Some(ca) = &endpoint.ca_pem {
        cluster["certificate-authority-data"] = BASE64_STANDARD.encode(ca).into();
    }
    if let Some(name) = &endpoint.tls_server_name {
        cluster["tls-server-name"] = name.as_str().into();
    }
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": account,
        "contexts": [{"name": account, "context": {"cluster": account, "user": account}}],
        "clusters": [{"name": account, "cluster": cluster}],
        "users": [{"name": account, "user": {"token": token}}],
    });
    Ok(format!("{kubeconfig:#}\n"))
}

/// The hub's Secret that makes the cluster of `kubeconfig` the member `name`.
pub fn member_secret(name: &str, kubeconfig: &str) -> DynamicObject {
    manifests::object(&json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "namespace": SYSTEM_NAMESPACE, "labels": {KUBECONFIG_LABEL: "true"}},
        "data": {"kubeconfig": BASE64_STANDARD.encode(kubeconfig)},
    }))
}
