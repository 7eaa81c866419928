//! Kubeconfigs with embedded credentials.

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{AuthInfo, Cluster, Context, Kubeconfig, NamedAuthInfo, NamedCluster, NamedContext};

use super::Identity;

/// A kubeconfig whose one context, `<user>@<cluster>`, reaches `server` with a client certificate.
pub fn kubeconfig(
    cluster: &str,
    (server, tls_name): (&str, Option<&str>),
    ca_pem: &str,
    user: &str,
    identity: &Identity,
) -> String {
    // A JSON string is a YAML scalar, whatever it holds.
    let quote = |text: &str| serde_json::Value::from(text).to_string();
    let context = quote(&format!("{user}@{cluster}"));
    let [cluster, server, user] = [cluster, server, user].map(quote);
    let tls_name = tls_name.map(|name| format!("\n    tls-server-name: {}", quote(name))).unwrap_or_default();
    let [ca, cert, key] = [ca_pem, &identity.cert, &identity.key].map(|pem| BASE64_STANDARD.encode(pem));
    format!(
        "apiVersion: v1
kind: Config
current-context: {context}
contexts:
- name: {context}
  context:
    cluster: {cluster}
    user: {user}
clusters:
- name: {cluster}
  cluster:
    server: {server}{tls_name}
    certificate-authority-data: {ca}
users:
- name: {user}
  user:
    client-certificate-data: {cert}
    client-key-data: {key}
"
    )
}

/// A kubeconfig with one cluster, user and context, all called `name`.
pub fn single_context(name: &str, cluster: Cluster, user: AuthInfo) -> Kubeconfig {
    let name = || name.to_owned();
    let context = Context { cluster: name(), user: Some(name()), ..Context::default() };
    Kubeconfig {
        api_version: Some("v1".to_owned()),
        kind: Some("Config".to_owned()),
        current_context: Some(name()),
        contexts: vec![NamedContext { name: name(), context: Some(context), ..NamedContext::default() }],
        clusters: vec![NamedCluster { name: name(), cluster: Some(cluster), ..NamedCluster::default() }],
        auth_infos: vec![NamedAuthInfo { name: name(), auth_info: Some(user), ..NamedAuthInfo::default() }],
        ..Kubeconfig::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text() {
        let user = "airfield:a\"\n- name: b #";
        let identity = Identity { cert: "cert".into(), key: "key".into() };
        let text = kubeconfig("shop/a", ("https://127.0.0.1:1", Some("a.shop.test")), "ca", user, &identity);
        let parsed = kube::config::Kubeconfig::from_yaml(&text).unwrap();
        assert_eq!(parsed.auth_infos.iter().map(|entry| &entry.name).collect::<Vec<_>>(), [user]);
    }
}
