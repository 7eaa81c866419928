//! The status of a control plane whose operator is stopped because it sleeps.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::api::conditions::{Condition, READY};
use crate::api::control_plane::{AVAILABLE, ApiEndpoint, ControlPlaneStatus};
use crate::api::reason::Reason;
use crate::contract::{Problem, endpoint};
use crate::reconcile::{Key, Queue};

const CHECK_INTERVAL: Duration = Duration::from_secs(30);
const SECOND_TRY: Duration = Duration::from_secs(5);

/// With no API server. `conditions` is Ready and Available.
pub fn without_instances(holds: bool, why: &Problem) -> ControlPlaneStatus {
    let conditions = [READY, AVAILABLE].map(|type_| Condition::new(type_, holds, why.reason.clone(), &why.message));
    ControlPlaneStatus {
        replicas: Some(0),
        ready_replicas: Some(0),
        available_replicas: Some(0),
        up_to_date_replicas: Some(0),
        updated_replicas: Some(0),
        conditions: conditions.into(),
        ..ControlPlaneStatus::default()
    }
}

pub fn asleep() -> Problem {
    Problem::new(Reason::Sleeping, "It is idle, so nothing runs; the next request starts it")
}

/// A control plane that sleeps can be used only while its gateway takes connections.
pub struct GatewayCheck {
    problem: Arc<Mutex<Option<Problem>>>,
    _task: AbortOnDropHandle<()>,
}

impl GatewayCheck {
    /// It runs apart from the reconciles, which a gateway that does not answer would hold up. A new finding queues `key`.
    pub fn start(published: ApiEndpoint, dialed: ApiEndpoint, queue: Queue, key: Key) -> Self {
        let problem = Arc::<Mutex<_>>::default();
        let latest = problem.clone();
        let checks = async move {
            loop {
                let mut failure = endpoint::connect(&dialed).await.err();
                if failure.is_some() {
                    sleep(SECOND_TRY).await;
                    failure = endpoint::connect(&dialed).await.err();
                }
                let found = failure.map(|error| endpoint::unreachable(&published, &error.to_string()));
                let pause = if found.is_some() { SECOND_TRY } else { CHECK_INTERVAL };
                if std::mem::replace(&mut *latest.lock(), found.clone()) != found {
                    queue.push(key.clone());
                }
                sleep(pause).await;
            }
        };
        Self { problem, _task: AbortOnDropHandle::new(tokio::spawn(checks)) }
    }

    pub fn problem(&self) -> Option<Problem> {
        self.problem.lock().clone()
    }
}
