//! Rotating the CAs and keys. `steps` decides, `inside` does the work in the hosted cluster, and this joins them.

mod inside;
mod steps;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

pub use self::steps::{first_keys, waiting_for};
use super::Error;
use super::periodic::PeriodicTask;
use super::plan::Plan;
use super::rotation_state::Step;
use crate::api::reason::Reason;
use crate::api::rotation::NodesLeft;
use crate::contract::Problem;
use crate::contract::secrets::Files;
use crate::reconcile::manifest::fingerprint;
use crate::reconcile::{Key, Queue};

/// How often the nodes are listed while a rotation is Prepared.
const RECHECK: Duration = Duration::from_secs(5);
/// For the rollout of one step.
const STUCK_AFTER: Duration = Duration::from_mins(15);
/// Enough to rewrite a full etcd.
const TIMEOUT: Duration = Duration::from_hours(2);

pub struct Rotator {
    task: PeriodicTask,
    /// What the task last finished: its input, and the nodes that were left.
    done: Arc<Mutex<Option<(String, NodesLeft)>>>,
    lagging_since: Option<Instant>,
}

impl Default for Rotator {
    fn default() -> Self {
        Self { task: PeriodicTask::within(TIMEOUT), done: Arc::default(), lagging_since: None }
    }
}

impl Rotator {
    /// The keys' next files, if the rotation can take a step. It starts the work that a step needs, which wakes `queue`.
    ///
    /// `lagging` is what has yet to be rolled out.
    pub fn advance(&mut self, plan: &Plan, lagging: Option<&str>, queue: &Queue) -> Result<Option<Files>, Error> {
        let Some(state) = plan.keys.rotation.as_ref().filter(|state| state.step != Step::Completed) else {
            *self = Self::default();
            return steps::next(plan, None, Timestamp::now());
        };
        // The request is a part of it, so that the nodes are listed again before a completion.
        let (input, lagging) = (fingerprint(&(state, &plan.spec.rotation)), lagging.filter(|_| state.is_rolling()));
        let done = self.done.lock().clone().filter(|(finished, _)| *finished == input).map(|(_, left)| left);
        if lagging.is_none() && (done.is_none() || !state.is_rolling()) {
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
        self.lagging_since = lagging.map(|_| self.lagging_since.unwrap_or_else(Instant::now));
        let is_stuck = self.lagging_since.is_some_and(|since| since.elapsed() > STUCK_AFTER);
        let stuck = lagging.filter(|_| is_stuck).map(|what| format!("{what} has not been replaced"));
        let failure = self.task.lasting_error().filter(|_| done.is_none()).map(str::to_owned).or(stuck);
        match (steps::next(plan, done.as_ref(), Timestamp::now())?, failure) {
            (None, Some(cause)) => {
                Err(Problem::new(Reason::RotationFailed, format!("The rotation waits: {cause}")).into())
            }
            (None, None) => Ok(None),
            (Some(next), _) => {
                self.task = PeriodicTask::within(TIMEOUT);
                Ok(Some(next))
            }
        }
    }

    pub fn nodes_left(&self) -> Option<NodesLeft> {
        self.done.lock().as_ref().map(|(_, left)| left.clone())
    }
}
