//! What every runtime does for the operator.

use std::time::Duration;

use crate::api::control_plane::ControlPlaneSpec;
use crate::contract::{Policy, Record};
use crate::operator::Error;
use crate::operator::networking::Networking;
use crate::operator::site::Site;
use crate::operator::workload::{Instance, Workload};
use crate::reconcile::Queue;

pub(crate) trait Runtime {
    /// How often to look at the instances while they are changing, and while they are not.
    const BUSY_POLL: Duration;
    const IDLE_POLL: Duration;
    /// Without workers there is no tunnel.
    const TAKES_WORKERS: bool;

    /// Has changes wake `queue`, and returns once the runtime knows the present state.
    async fn watch(&self, queue: &Queue);

    /// The addresses without the gateway, which are set aside first unless the control plane is paused.
    async fn site(
        &mut self,
        spec: &ControlPlaneSpec,
        networking: &Networking,
        policy: &Policy,
        record: &Record,
    ) -> Result<Site, Error>;

    /// Changes when `site` and `store_files` should be called again.
    fn site_version(&self) -> String;

    /// Puts the workload's files where all instances of its component read them.
    async fn store_files(&self, workload: &Workload) -> Result<(), Error>;

    /// Moves the component's instances towards `workload`. It does not wait.
    async fn apply(&mut self, workload: &Workload, policy: &Policy, instances: &[Instance]) -> Result<(), Error>;

    /// Whether `apply` would replace even the instances that have the workload's revision.
    fn changes_template(&self, workload: &Workload, policy: &Policy) -> bool;

    /// Keeps the wanted number of instances running as an earlier operator rendered them. False if a part of that
    /// rendering is gone, so that only a rollout can repair it.
    async fn keep_unchanged(
        &mut self,
        workload: &Workload,
        policy: &Policy,
        instances: &[Instance],
    ) -> Result<bool, Error>;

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
