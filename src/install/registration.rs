//! ServiceAccount credentials, and the Secret by which a hub knows a member.

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DynamicObject, ObjectMeta};
use kube::config::{AuthInfo, Cluster};
use kube::{Api, Client};

use super::{Error, apply, manifests, poll};
use crate::api::names::{KUBECONFIG_LABEL, SYSTEM_NAMESPACE};
use crate::pki;
use crate::reconcile::manifest;
use crate::reconcile::manifest::{named, secret_data, string_map};

/// How to reach a cluster.
pub struct Endpoint {
    pub server: String,
    /// `None` trusts the system's CAs.
    pub ca_pem: Option<String>,
    pub tls_server_name: Option<String>,
}

/// The Secret that holds the lasting token of `account`. Deleting it revokes the token.
pub fn token_secret(account: &str) -> DynamicObject {
    let annotations = Some(string_map([("kubernetes.io/service-account.name", account)]));
    let metadata = ObjectMeta { annotations, ..named(SYSTEM_NAMESPACE, &format!("{account}-token")) };
    manifests::object(&Secret {
        metadata,
        type_: Some("kubernetes.io/service-account-token".to_owned()),
        ..Secret::default()
    })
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

    let cluster = Cluster {
        server: Some(endpoint.server.clone()),
        certificate_authority_data: endpoint.ca_pem.as_ref().map(|ca| BASE64_STANDARD.encode(ca)),
        tls_server_name: endpoint.tls_server_name.clone(),
        ..Cluster::default()
    };
    let kubeconfig =
        pki::single_context(account, cluster, AuthInfo { token: Some(token.into()), ..AuthInfo::default() });
    Ok(format!("{:#}\n", manifest::to_json(&kubeconfig)))
}

/// The hub's Secret that makes the cluster of `kubeconfig` the member `name`.
pub fn member_secret(name: &str, kubeconfig: &str) -> DynamicObject {
    let metadata =
        ObjectMeta { labels: Some(string_map([(KUBECONFIG_LABEL, "true")])), ..named(SYSTEM_NAMESPACE, name) };
    manifests::object(&Secret {
        metadata,
        data: Some(secret_data(&string_map([("kubeconfig", kubeconfig)]))),
        ..Secret::default()
    })
}
