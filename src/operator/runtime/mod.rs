//! A runtime turns workloads into running instances, and reports them.

mod crashes;
mod last_words;
pub mod pods;
pub mod processes;

use std::time::Duration;

pub use last_words::last_words;

use super::assignment::Record;
use super::plan::{Site, Workload};
use super::policy::Policy;
use super::{Error, Problem};
use crate::api::control_plane::ControlPlaneSpec;
use crate::api::hosting::Component;
use crate::api::release::Version;
use crate::reconcile::Queue;

pub(crate) trait Runtime {
    /// How often to look at the instances while they are changing, and while they are not.
    const BUSY_POLL: Duration;
    const IDLE_POLL: Duration;

    /// Has changes wake `queue`, and returns once the runtime knows the present state.
    async fn watch(&self, queue: &Queue);

    /// The addresses, which are set aside first unless the control plane is paused.
    async fn site(&mut self, spec: &ControlPlaneSpec, policy: &Policy, record: &Record) -> Result<Site, Error>;

    /// Changes when `site` and `store_files` should be called again.
    fn site_version(&self) -> String;

    /// Puts the workload's files where all instances of its component read them.
    async fn store_files(&self, workload: &Workload) -> Result<(), Error>;

    /// Moves the component's instances towards `workload`. It does not wait.
    async fn apply(&mut self, workload: &Workload, policy: &Policy, instances: &[Instance]) -> Result<(), Error>;

    /// The instances. With `revive`, those that have died are started again as they were.
    async fn observe(&mut self, revive: bool, etcd: EtcdState) -> Result<Vec<Instance>, Error>;
}

/// What decides how a member of etcd starts if it is empty.
#[derive(Clone, Copy)]
pub struct EtcdState {
    /// If so, it must not start a new cluster.
    pub has_data: bool,
    /// The revision that a restore started from.
    pub seed_revision: Option<i64>,
}

/// One pod or process.
#[derive(Clone, Debug, PartialEq)]
pub struct Instance {
    pub component: Component,
    pub name: String,
    pub revision: String,
    pub version: Option<Version>,
    pub ready: bool,
    pub terminating: bool,
    /// Why it is not ready, if that is more than a matter of time, or why it will not stay so.
    /// The message follows the component's name.
    pub trouble: Option<Problem>,
}

#[cfg(test)]
impl Instance {
    /// A ready instance of `workload`.
    pub fn example(workload: &Workload) -> Self {
        let Workload { component, version, revision, .. } = workload.clone();
        Self {
            component,
            name: component.name().into(),
            revision,
            version,
            ready: true,
            terminating: false,
            trouble: None,
        }
    }
}
