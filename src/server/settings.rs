//! The server's settings file.

use serde::Deserialize;

use super::authn::IssuerSettings;
use super::limits::LimitSettings;
use crate::hub::ArgoCdSettings;
use crate::hub::foreign::Adapter;
use crate::hub::router::QuotaSettings;
use crate::manager::settings::ProjectSettings;
use crate::multicluster::ProviderConfig;

/// Every section and field is optional; an unknown one is an error.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Settings {
    /// Where members are found. Left out, it is the labelled Secrets in the server's namespace.
    pub providers: Option<Vec<ProviderConfig>>,
    /// The members that may be reached with `insecure-skip-tls-verify`.
    pub insecure_members: Vec<String>,
    /// More kinds of other tools' control planes and projects to show.
    pub adapters: Vec<Adapter>,
    pub projects: ProjectSettings,
    /// Issuers whose tokens are verified here, without asking the hub.
    pub oidc: Vec<IssuerSettings>,
    pub limits: LimitSettings,
    /// What each project may store and write.
    pub quotas: QuotaSettings,
    /// Which control planes to register with Argo CD.
    #[serde(rename = "argoCD")]
    pub argo_cd: Option<ArgoCdSettings>,
}
