//! A control plane's CAs and keys, and the Secrets in which a tenant supplies their own.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::object_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Credential {
    ClusterCA,
    EtcdCA,
    FrontProxyCA,
    ServiceAccountKey,
    EncryptionKey,
}

impl Credential {
    pub const ALL: [Self; 5] =
        [Self::ClusterCA, Self::EtcdCA, Self::FrontProxyCA, Self::ServiceAccountKey, Self::EncryptionKey];

    /// Whether users, workers or pods hold what it has issued.
    pub fn is_used_outside(self) -> bool {
        matches!(self, Self::ClusterCA | Self::ServiceAccountKey)
    }

    /// Whether its holder can get into the API server.
    pub fn lets_in(self) -> bool {
        self.is_used_outside() || self == Self::FrontProxyCA
    }

    pub fn list(all: &[Self]) -> String {
        Vec::from_iter(all.iter().map(Self::to_string)).join(", ")
    }
}

impl fmt::Display for Credential {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SuppliedPki {
    /// A Secret beside the control plane whose tls.crt and tls.key are the cluster's CA.
    #[serde(rename = "clusterCA", skip_serializing_if = "Option::is_none")]
    pub cluster_ca: Option<SecretName>,
    /// Such a Secret for etcd's CA.
    #[serde(rename = "etcdCA", skip_serializing_if = "Option::is_none")]
    pub etcd_ca: Option<SecretName>,
    /// Such a Secret for the front proxy's CA.
    #[serde(rename = "frontProxyCA", skip_serializing_if = "Option::is_none")]
    pub front_proxy_ca: Option<SecretName>,
    /// Such a Secret whose tls.key signs service-account tokens.
    #[serde(rename = "serviceAccountKey", skip_serializing_if = "Option::is_none")]
    pub service_account_key: Option<SecretName>,
}

impl SuppliedPki {
    pub fn secret(&self, credential: Credential) -> Option<&SecretName> {
        match credential {
            Credential::ClusterCA => self.cluster_ca.as_ref(),
            Credential::EtcdCA => self.etcd_ca.as_ref(),
            Credential::FrontProxyCA => self.front_proxy_ca.as_ref(),
            Credential::ServiceAccountKey => self.service_account_key.as_ref(),
            Credential::EncryptionKey => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct SecretName(#[schemars(transform = object_name)] pub String);
