//! The part of the server's settings that registers control planes with Argo CD.

use serde::Deserialize;

use crate::api::label_query::LabelQuery;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ArgoCdSettings {
    /// Argo CD's namespace on the hub.
    pub namespace: String,
    /// On the labels of the projects' Namespaces on the hub.
    #[serde(default)]
    pub project_selector: LabelQuery,
    /// On the labels of the control planes.
    #[serde(default)]
    pub selector: LabelQuery,
}
