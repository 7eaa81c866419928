//! How the manager starts an operator. An older one refuses a flag that it does not know, so anything new is a variable.

use crate::api::hosting::Component;
use crate::api::release::Version;

/// The variable that tells an operator its revision, which it repeats in its capabilities.
pub const OPERATOR_REVISION: &str = "AIRFIELD_OPERATOR_REVISION";

#[derive(clap::Args)]
pub struct OperatorArgs {
    /// The control plane's own namespace
    #[arg(long)]
    pub namespace: String,
    /// The control plane's project
    #[arg(long)]
    pub project: String,
    /// The control plane's name
    #[arg(long, value_name = "NAME")]
    pub control_plane: String,
    /// The only version that this operator rolls out
    #[arg(long, value_name = "VERSION")]
    pub kubernetes_version: Version,
    /// What the manager knows this operator by
    #[arg(long, env = OPERATOR_REVISION, default_value = "")]
    pub revision: String,
}

impl OperatorArgs {
    /// Without `revision`, which goes in [`OPERATOR_REVISION`].
    pub fn command_line(&self) -> Vec<String> {
        vec![
            Component::Operator.name().to_owned(),
            format!("--namespace={}", self.namespace),
            format!("--project={}", self.project),
            format!("--control-plane={}", self.control_plane),
            format!("--kubernetes-version={}", self.kubernetes_version),
        ]
    }
}
