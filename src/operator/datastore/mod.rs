//! Keeping API servers off a datastore that has lost this control plane's data, or holds another's.

mod prefix;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prefix::Expected;
use tokio::time::{Instant, timeout};

use super::components::{Datastore, etcd_prefix};
use super::periodic::PeriodicTask;
use super::plan::Plan;
use super::rollout::live;
use super::workload::Instance;
use crate::api::control_plane::ControlPlaneSpec;
use crate::api::hosting::Component;
use crate::api::reason::Reason;
use crate::contract::network::Network;
use crate::contract::{Problem, Record};
use crate::etcd;
use crate::reconcile::manifest::fingerprint;
use crate::reconcile::{Key, Queue};
use crate::telemetry::chain;

/// For each endpoint.
const CHECK_TIMEOUT: Duration = Duration::from_secs(5);
const CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// A check that fails for this long is reported even while API servers serve, because nothing guards the data.
const FAILURE_GRACE: Duration = Duration::from_secs(30);

/// What the datastore allows of the components that use it.
pub enum Gate {
    Open,
    /// None may start or change until the datastore has been checked.
    Wait(Option<Problem>),
    /// All must stop.
    Stop(Problem),
}

/// Checks the datastore again and again, beside the operator's passes.
#[derive(Default)]
pub struct Monitor {
    check: PeriodicTask,
    latest: Arc<Mutex<Latest>>,
}

#[derive(Default)]
struct Latest {
    /// A fingerprint of what was checked.
    input: String,
    /// Why etcd did not answer, and since when it has not.
    error: Option<(String, Instant)>,
    is_denied: bool,
    /// This stays until etcd answers otherwise.
    refusal: Option<Problem>,
}

impl Monitor {
    /// Starts a check if one is due, which wakes `queue` when it ends, and answers from the last one.
    pub fn gate(&mut self, plan: &Plan, record: &Record, instances: &[Instance], queue: &Queue) -> Gate {
        if let Some(problem) = lost_members(&plan.spec, instances) {
            return Gate::Stop(problem);
        }
        let Datastore { mut servers, ca, identity, .. } = Datastore::of(plan);
        let is_external = plan.spec.datastore.external.is_some();
        if !is_external {
            let is_ready = |name: &str| live(instances, Component::Etcd).any(|one| one.ready && one.name == name);
            servers = plan.site.etcd.iter().filter(|one| is_ready(&one.name)).map(|one| one.client_url()).collect();
        }
        let expected = Expected {
            prefix: prefix::normalized(&etcd_prefix(plan)),
            claim: is_external.then(|| format!("{}-{}", plan.namespace, plan.keys.origin())),
            cluster_uid: record.cluster_uid.clone(),
            has_data: plan.has_data,
        };
        let is_needed = plan.spec.replicas > 0 && !servers.is_empty() && (is_external || record.cluster_uid.is_some());
        // A tenant chooses an external etcd's address.
        let denied = if is_external { plan.assignment.policy.all_denied_networks() } else { Vec::new() };
        let input = fingerprint(&(&servers, &ca, &identity, &denied, &expected));
        if is_needed {
            self.check.drive(&input, CHECK_INTERVAL, || {
                let (latest, input, queue) = (self.latest.clone(), input.clone(), queue.clone());
                async move {
                    let outcome = check(&servers, (&ca, &identity), &denied, &expected).await;
                    latest.lock().update(input, outcome);
                    queue.push(Key::cluster(""));
                    Ok(())
                }
            });
        } else {
            // An etcd that stops may come back with other data.
            self.check = PeriodicTask::default();
            let mut latest = self.latest.lock();
            (latest.input, latest.error) = Default::default();
        }
        let is_serving = plan.has_data && live(instances, Component::ApiServer).next().is_some();
        match &*self.latest.lock() {
            Latest { refusal: Some(problem), .. } => Gate::Stop(problem.clone()),
            _ if !is_needed => Gate::Open,
            latest if latest.input != input => Gate::Wait(None),
            Latest { error: Some((error, _)), is_denied: true, .. } => Gate::Wait(Some(unavailable(error))),
            // API servers that run report an outage themselves, and must still get their renewed certificates.
            Latest { error: Some((error, _)), .. } if !is_serving => Gate::Wait(Some(unavailable(error))),
            _ => Gate::Open,
        }
    }

    pub fn lasting_problem(&self) -> Option<Problem> {
        let latest = self.latest.lock();
        latest.error.as_ref().filter(|(_, since)| since.elapsed() >= FAILURE_GRACE).map(|(error, _)| unavailable(error))
    }
}

fn unavailable(error: &str) -> Problem {
    Problem::new(Reason::DatastoreUnavailable, format!("The operator cannot use etcd: {error}"))
}

impl Latest {
    fn update(&mut self, input: String, outcome: Result<Option<Problem>, Failure>) {
        (self.input, self.is_denied) = (input, matches!(outcome, Err(Failure::Denied(_))));
        match outcome {
            Ok(refusal) => {
                if let Some(problem) = refusal.as_ref().filter(|_| refusal != self.refusal) {
                    tracing::warn!(reason = %problem.reason, error = problem.message, "the datastore cannot be used");
                }
                (self.refusal, self.error) = (refusal, None);
            }
            Err(Failure::Denied(error) | Failure::Silent(error)) => {
                let (logged, since) = self.error.take().unwrap_or_else(|| (String::new(), Instant::now()));
                if logged != error {
                    tracing::warn!(error, "cannot check the datastore");
                }
                self.error = Some((error, since));
            }
        }
    }
}

enum Failure {
    /// One of the servers is at an address that API servers must not be given.
    Denied(String),
    Silent(String),
}

/// The answer of the first server that gives one, or the error of each.
async fn check(
    servers: &[String],
    (ca, identity): (&str, &str),
    denied: &[Network],
    expected: &Expected,
) -> Result<Option<Problem>, Failure> {
    let may_dial = |address| !denied.iter().any(|network| network.contains(address));
    let resolve = |url| timeout(CHECK_TIMEOUT, etcd::Client::restricted(url, ca, identity, may_dial));
    let clients = futures::future::join_all(servers.iter().map(|url| resolve(url))).await;
    if let Some(index) = clients.iter().position(|it| matches!(it, Ok(Err(etcd::Error::Denied)))) {
        return Err(Failure::Denied(format!("{}: {}", servers[index], etcd::Error::Denied)));
    }
    let mut causes = Vec::new();
    for (url, client) in servers.iter().zip(clients) {
        let attempt = async { expected.verify(&client??).await };
        match timeout(CHECK_TIMEOUT, attempt).await.unwrap_or_else(|late| Err(late.into())) {
            Ok(refusal) => return Ok(refusal),
            Err(error) => causes.push(format!("{url}: {}", chain(&error))),
        }
    }
    Err(Failure::Silent(causes.join("; ")))
}

/// The problem if so many members of the control plane's own etcd are empty that the others cannot refill them.
pub fn lost_members(spec: &ControlPlaneSpec, instances: &[Instance]) -> Option<Problem> {
    let is_empty =
        |member: &&Instance| member.failure.as_ref().is_some_and(|failure| failure.reason == Reason::DataLost);
    let empty: Vec<_> = live(instances, Component::Etcd).filter(is_empty).map(|member| &*member.name).collect();
    (empty.len() as i32 > spec.datastore.replicas / 2).then(|| {
        let names = empty.join(", ");
        Problem::new(Reason::DataLost, format!("The data of {names} is gone. Put it back, or restore a backup"))
    })
}
