//! What client-go and an exec credential plugin tell each other.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const API_VERSION: &str = "client.authentication.k8s.io/v1";
/// The variable that holds a [`Request`].
pub const EXEC_INFO: &str = "KUBERNETES_EXEC_INFO";

#[derive(Deserialize)]
pub struct Request {
    pub spec: Spec,
}

#[derive(Serialize, Deserialize)]
pub struct Spec {
    #[serde(default)]
    pub interactive: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Target>,
}

/// Where the client will send the credential, after its flags have been applied.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Target {
    pub server: String,
    pub tls_server_name: Option<String>,
    pub insecure_skip_tls_verify: bool,
    pub certificate_authority_data: Option<String>,
    pub proxy_url: Option<String>,
}

/// The DER certificates in a kubeconfig's `certificate-authority-data`.
pub fn authorities(data: Option<&str>) -> Vec<Vec<u8>> {
    let blocks = data.and_then(|data| pem::parse_many(BASE64_STANDARD.decode(data).ok()?).ok());
    blocks.into_iter().flatten().map(pem::Pem::into_contents).collect()
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Credential {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expiration_timestamp: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_certificate_data: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_key_data: Option<String>,
}

impl Credential {
    /// The client certificate of a kubeconfig's user, if it is embedded.
    pub fn of_certificate(user: &kube::config::AuthInfo) -> Self {
        let decode = |data: &str| String::from_utf8(BASE64_STANDARD.decode(data).ok()?).ok();
        Self {
            client_certificate_data: user.client_certificate_data.as_deref().and_then(decode),
            client_key_data: user.client_key_data.as_ref().map(secrecy::ExposeSecret::expose_secret).and_then(decode),
            ..Self::default()
        }
    }

    pub fn answer(&self) -> Value {
        json!({"apiVersion": API_VERSION, "kind": "ExecCredential", "status": self})
    }
}
