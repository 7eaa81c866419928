//! What keeps an AirfieldControlPlane from being Ready, other than the control plane's own state.

use super::NAME;
use super::ownership::{ADOPT_BY, OWNER};
use crate::api::reason::Reason;
use crate::reconcile::Key;
use crate::telemetry::chain;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Problem {
    #[error("No Cluster has this object as its control plane yet")]
    NoCluster,
    #[error("The Cluster has several ranges in spec.clusterNetwork.{0}, and a control plane takes one")]
    SeveralRanges(&'static str),
    #[error(
        "Project {project} does not let this namespace in. It must exist, not be suspended, and have in spec.access: \
         {{kind: ServiceAccount, name: {NAME}, namespace: {namespace}, role: edit}}. The hub says: {answer}"
    )]
    NoAccess { project: String, namespace: String, answer: String },
    #[error("A request to the hub failed: {0}")]
    HubUnavailable(String),
    #[error("The hub refuses: {0}")]
    Refused(String),
    #[error("The hub asks to try again: {0}")]
    TryAgain(String),
    #[error("The project's member has not answered the hub since {0}")]
    MemberAway(String),
    #[error(
        "Control plane {plane} exists and is not this object's. To adopt it, run on the hub: \
         kubectl annotate -n {} controlplane {} {ADOPT_BY}={cluster}", plane.namespace, plane.name
    )]
    NameTaken { plane: Key, cluster: Key },
    #[error("Control plane {0} is gone. Restore it, or remove this object's annotation {OWNER} to make a new one")]
    Lost(Key),
    #[error(
        "The Cluster sends workers to {theirs}, but the control plane is at {ours}. \
         Change the Cluster's spec.controlPlaneEndpoint, or, if it leads there, name its host in spec.apiServer.extraSANs with a spec.serviceType other than Shared"
    )]
    EndpointMismatch { theirs: String, ours: String },
    #[error("Secret {0} is someone else's, so Cluster API cannot use this control plane")]
    SecretTaken(String),
    #[error("A request to the management cluster failed: {0}")]
    Management(String),
    #[error(
        "The control plane has deletionProtection. To delete it, set this object's spec.deletionProtection to false"
    )]
    Protected,
}

impl Problem {
    pub fn reason(&self) -> Reason {
        match self {
            Self::NoCluster => Reason::WaitingForCluster,
            Self::SeveralRanges(_) => Reason::InvalidNetwork,
            Self::NoAccess { .. } => Reason::NoAccess,
            Self::HubUnavailable(_) | Self::MemberAway(_) => Reason::HubUnavailable,
            Self::Refused(_) => Reason::HubRefused,
            Self::TryAgain(_) => Reason::Progressing,
            Self::NameTaken { .. } => Reason::NameTaken,
            Self::Lost(_) => Reason::ControlPlaneLost,
            Self::EndpointMismatch { .. } => Reason::EndpointMismatch,
            Self::SecretTaken(_) => Reason::SecretTaken,
            Self::Management(_) => Reason::ManagementFailed,
            Self::Protected => Reason::DeletionBlocked,
        }
    }

    /// Whether a control plane that could not be read for this reason may still be there.
    pub fn hides_the_control_plane(&self) -> bool {
        matches!(self, Self::NoAccess { .. } | Self::HubUnavailable(_) | Self::MemberAway(_) | Self::TryAgain(_))
    }
}

/// Why a reconcile ended early.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It goes into the status.
    #[error(transparent)]
    Problem(#[from] Problem),
    #[error("a request to the management cluster failed")]
    Management(#[from] kube::Error),
}

pub fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => chain(other),
    }
}
