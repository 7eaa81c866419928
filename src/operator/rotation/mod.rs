//! Rotating the CAs and keys. `steps` decides, `inside` does the work in the hosted cluster, and this joins them.

mod inside;
mod steps;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

pub use self::steps::{first_keys, waiting_for};
use super::Error;
use super::periodic::PeriodicTask;
use super::provide::Provided;
use super::rollout::is_settled;
use super::rotation_state::Step;
use super::workload::Instance;
use crate::api::reason::Reason;
use crate::api::rotation::NodesLeft;
use crate::contract::Problem;
use crate::contract::secrets::Files;
use crate::reconcile::manifest::fingerprint;
use crate::reconcile::{Key, Queue};

/// How often the nodes are listed while a rotation is Prepared.
const RECHECK: Duration = Duration::from_secs(5);
/// Enough to rewrite a full etcd.
const TIMEOUT: Duration = Duration::from_hours(2);

pub struct Rotator {
    task: PeriodicTask,
    /// What the task last finished: its input, and the nodes that were left.
    done: Arc<Mutex<Option<(String, NodesLeft)>>>,
}

impl Default for Rotator {
    fn default() -> Self {
        Self { task: PeriodicTask::within(TIMEOUT), done: Arc::default() }
    }
}

impl Rotator {
    /// The keys' next files, if the rotation can take a step. It starts the work that a step needs, which wakes `queue`.
    pub fn advance(
        &mut self,
        provided: &Provided,
        instances: &[Instance],
        queue: &Queue,
    ) -> Result<Option<Files>, Error> {
        let Provided { plan, workloads, stored, .. } = provided;
        let Some(state) = plan.keys.rotation.as_ref().filter(|state| state.step != Step::Completed) else {
            *self = Self::default();
            return steps::next(plan, None, Timestamp::now());
        };
        // An instance that is stopping still takes the old credentials.
        let is_rolled_out = stored.len() == workloads.len()
            && workloads.iter().all(|workload| is_settled(workload, instances))
            && instances.iter().all(|instance| !instance.terminating);
        // The request is a part of it, so that the nodes are listed again before a completion.
        let input = fingerprint(&(state, &plan.spec.rotation));
        if is_rolled_out || !state.is_rolling() {
            self.task.drive(&input, RECHECK, || {
                let (work, done, input, queue) =
                    (inside::work(plan, state), self.done.clone(), input.clone(), queue.clone());
                async move {
                    let outcome = work.await.map(|left| *done.lock() = Some((input, left)));
                    queue.push(Key::cluster(""));
                    outcome
                }
            });
        }
        let done = self.done.lock().clone().filter(|(finished, _)| *finished == input).map(|(_, left)| left);
        match (steps::next(plan, done.as_ref(), Timestamp::now())?, self.task.lasting_error()) {
            (None, Some(error)) => {
                Err(Problem::new(Reason::RotationFailed, format!("The rotation waits: {error}")).into())
            }
            (next, _) => Ok(next),
        }
    }

    pub fn nodes_left(&self) -> Option<NodesLeft> {
        self.done.lock().as_ref().map(|(_, left)| left.clone())
    }
}
