//! What every runtime does for the manager.

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::rbac::v1::PolicyRule;

use crate::api::control_plane::LocalControlPlane;
use crate::api::release::{ReleaseSpec, Version};
use crate::contract::{Assignment, OperatorArgs, Policy, Problem, Programs};
use crate::manager::error::Error;
use crate::reconcile::{Cache, Queue};

/// A program is an image or a path, and `namespace` is a control plane's own.
#[async_trait]
pub trait Runtime: Send + Sync {
    /// The versions that run without a Release.
    async fn versions(&self, policy: &Policy) -> Vec<Version>;

    /// Whether every other patch of those versions runs too.
    fn has_every_patch(&self) -> bool;

    /// The operator that `release` pins, or else the manager's own build. `None` if that cannot be told.
    async fn operator(&self, release: &ReleaseSpec, policy: &Policy) -> Option<OperatorProgram>;

    /// The components of `release`. `images` are the ones that it names, or upstream's.
    async fn programs(&self, release: &ReleaseSpec, images: Programs) -> Result<Programs, Problem>;

    /// Whether `release` has an etcd of its own, and not just the default one.
    fn brings_etcd(&self, release: &ReleaseSpec) -> bool;

    async fn etcd_version(&self, program: &str) -> Option<Version>;

    /// False if the program is known to be gone.
    fn exists(&self, program: &str) -> bool;

    async fn is_same_program(&self, one: &str, other: &str) -> bool;

    /// The Secrets in the manager's namespace with which programs are pulled.
    async fn pull_secrets(&self) -> Vec<String>;

    /// What the operator needs in its namespace, beside Secrets and ConfigMaps.
    fn operator_rules(&self) -> Vec<PolicyRule>;

    /// What the hub needs there to reach an API server that has no outside address.
    fn hub_rules(&self) -> Vec<PolicyRule>;

    /// Queues the control plane of each operator that needs attention.
    async fn watch_operators(&self, planes: &Cache<LocalControlPlane>, namespaces: &Cache<Namespace>, queue: &Queue);

    fn is_operator_running(&self, namespace: &str) -> bool;

    /// Starts the operator, or replaces one of another revision.
    async fn run_operator(&self, args: &OperatorArgs, assignment: &Assignment) -> Result<(), Error>;

    /// Limits what the API servers may dial, without waiting for the operator.
    async fn restrict_egress(&self, namespace: &str, policy: &Policy) -> Result<(), Error>;

    /// Stops the operator and the components, and keeps their addresses. Returns whether nothing runs any more.
    async fn suspend(&self, namespace: &str) -> Result<bool, Error>;

    /// Stops the operator and the components. With `destroy`, it removes what they kept outside the namespace.
    /// Returns whether nothing runs any more.
    async fn stop(&self, namespace: &str, destroy: bool) -> Result<bool, Error>;

    /// As `stop`, for a namespace that is gone already.
    async fn stop_orphans(&self, namespace: &str, destroy: bool) -> Result<(), Error>;

    /// The client URLs of the control plane's own etcd.
    fn etcd_urls(&self, namespace: &str, members: i32) -> Vec<String>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct OperatorProgram {
    pub program: String,
    /// See [`Programs::operator_build`].
    pub build: Option<String>,
    /// Whether a Release names it.
    pub is_pinned: bool,
}

impl OperatorProgram {
    pub fn pinned(program: String) -> Self {
        Self { program, build: None, is_pinned: true }
    }

    pub fn is_in(&self, programs: &Programs) -> bool {
        (&self.program, &self.build) == (&programs.operator, &programs.operator_build)
    }

    pub fn put_in(&self, programs: &mut Programs) {
        (programs.operator, programs.operator_build) = (self.program.clone(), self.build.clone());
    }
}
