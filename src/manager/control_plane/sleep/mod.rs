//! Stops a control plane that is idle, its operator included, and starts it again. `plan` decides when.

mod plan;
mod status;

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Node, Secret};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use self::plan::Cause;
use self::status::GatewayCheck;
use super::upgrades::UpgradeQueue;
use crate::api::conditions::{Condition, READY};
use crate::api::control_plane::{AVAILABLE, ApiEndpoint, ControlPlaneStatus, LocalControlPlane};
use crate::api::reason::Reason;
use crate::api::sleep::{SLEEPING, Sleep};
use crate::contract::route::{LAST_CLIENT, Route, SLEEP, SleepState};
use crate::contract::secrets::{CERTIFICATES_SECRET, Files, KUBECONFIG_SECRET, LOCAL_KUBECONFIG_KEY};
use crate::contract::{Problem, StoredInConfigMap};
use crate::manager::Context;
use crate::manager::backup::gates;
use crate::manager::error::Error;
use crate::pki::Certificate;
use crate::reconcile::manifest::{secret_texts, to_json};
use crate::reconcile::{Key, MetadataPatch, Queue, apply_status};
use crate::telemetry::chain;

const FIELD_MANAGER: &str = "airfield-sleep";
/// Between marking the route and stopping anything, for a gateway that has just let a client in to say so.
const GRACE: Duration = Duration::from_secs(1);
/// One that does not come up gives its place to the next after this long.
const LONGEST_WAKE_UP: Duration = Duration::from_secs(60);
const NODES_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Sleeper {
    pub for_clients: Mutex<UpgradeQueue>,
    /// Apart, so that a change to all control planes does not keep a client waiting.
    pub for_work: Mutex<UpgradeQueue>,
    memory: Mutex<HashMap<Key, Memory>>,
    queue: Queue,
}

enum Memory {
    /// The last client, and when this manager first saw that. So a manager that restarts counts from the start.
    Awake(Option<String>, Instant),
    Stopping(Instant),
    Stopped(Option<GatewayCheck>),
}

/// What the rest of the reconcile does.
pub enum Outcome {
    /// The operator runs. `Some` is how soon to look again.
    Awake(Option<Duration>),
    /// The operator runs, once this status is written.
    Woken(ControlPlaneStatus),
    /// No operator runs.
    Asleep(Option<ControlPlaneStatus>, Duration),
}

/// One control plane in one reconcile.
pub struct Subject<'a> {
    pub cx: &'a Context,
    pub plane: &'a LocalControlPlane,
    pub namespace: &'a str,
    pub route: Option<&'a ConfigMap>,
}

impl Sleeper {
    pub fn new(cx: &Context, queue: Queue) -> Self {
        let limit = cx.settings.control_planes.max_concurrent_wake_ups.get();
        let [for_clients, for_work] = [(); 2].map(|()| Mutex::new(UpgradeQueue::new(limit, LONGEST_WAKE_UP)));
        Self { for_clients, for_work, memory: Mutex::default(), queue }
    }

    pub fn forget(&self, key: &Key) {
        self.memory.lock().remove(key);
    }

    fn leave_queues(&self, key: &Key) {
        [&self.for_clients, &self.for_work].iter().for_each(|queue| queue.lock().forget(key));
    }

    pub async fn advance(&self, it: &Subject<'_>) -> Result<Outcome, Error> {
        let (plane, now) = (it.plane, Timestamp::now());
        let Some(state @ SleepState::Asleep { until, .. }) = &it.state() else { return self.while_awake(it).await };
        let for_manager = (!plane.spec.paused && gates::needs_it_awake(it.cx, plane)).then_some(Cause::Change);
        let Some(cause) = plan::wake_cause(plane, state, (&it.inputs(), it.last_client()), now).or(for_manager) else {
            self.leave_queues(&Key::of(plane));
            let left =
                until.filter(|due| *due > now).map_or(Duration::MAX, |due| due.duration_since(now).unsigned_abs());
            return self.keep_asleep(it, left).await;
        };
        let queue = if cause == Cause::Client { &self.for_clients } else { &self.for_work };
        if !queue.lock().start_or_wait(&Key::of(plane), now) {
            if matches!(cause, Cause::Renewal | Cause::Bootstrap) {
                return self.keep_asleep(it, LONGEST_WAKE_UP).await;
            }
            let limit = it.cx.settings.control_planes.max_concurrent_wake_ups;
            let why =
                Problem::new(Reason::Waking, format!("It waits its turn: this member wakes at most {limit} at once"));
            return Ok(Outcome::Asleep(Some(status::without_instances(false, &why)), LONGEST_WAKE_UP));
        }
        it.set_state(None).await?;
        // Without a new client it sleeps again as soon as its work is done.
        let SleepState::Asleep { last_client, .. } = state else { return Ok(Outcome::Awake(None)) };
        let long_ago = Instant::now().checked_sub(it.idle_time().unwrap_or_default()).unwrap_or_else(Instant::now);
        self.memory.lock().insert(Key::of(plane), Memory::Awake(last_client.clone(), long_ago));
        Ok(Outcome::Woken(status::without_instances(false, &Problem::new(Reason::Waking, cause.message()))))
    }

    async fn keep_asleep(&self, it: &Subject<'_>, left: Duration) -> Result<Outcome, Error> {
        let (key, stopping) =
            (Key::of(it.plane), Problem::new(Reason::Stopping, "It is idle, and its components are stopping"));
        let since = match self.memory.lock().entry(key.clone()).or_insert_with(|| Memory::Stopping(Instant::now())) {
            Memory::Stopped(_) => None,
            Memory::Stopping(since) => Some(*since),
            awake @ Memory::Awake(..) => {
                *awake = Memory::Stopping(Instant::now());
                Some(Instant::now())
            }
        };
        if let Some(since) = since {
            let is_early = since.elapsed() < GRACE;
            if is_early || !it.cx.runtime.suspend(it.namespace).await? {
                // A manager that has just started finds it asleep, and must not say otherwise.
                if it.plane.is_true(SLEEPING) {
                    return Ok(Outcome::Asleep(None, GRACE));
                }
                it.report(Some(stopping.condition(SLEEPING, false))).await?;
                return Ok(Outcome::Asleep((!is_early).then(|| status::without_instances(true, &stopping)), GRACE));
            }
            self.memory.lock().insert(key.clone(), Memory::Stopped(it.check_gateway(&self.queue)));
        }
        let problem = match self.memory.lock().get(&key) {
            _ if it.plane.spec.paused => Some(Problem::new(Reason::Paused, "It was paused asleep, and does not wake")),
            Some(Memory::Stopped(Some(check))) => check.problem(),
            _ => None,
        };
        it.report(Some(status::asleep().condition(SLEEPING, true))).await?;
        Ok(Outcome::Asleep(
            Some(status::without_instances(problem.is_none(), &problem.unwrap_or_else(status::asleep))),
            left,
        ))
    }

    async fn while_awake(&self, it: &Subject<'_>) -> Result<Outcome, Error> {
        let (plane, key) = (it.plane, Key::of(it.plane));
        let is_waking = plane.condition(AVAILABLE).is_none_or(|it| it.reason != Reason::Available);
        if !is_waking || plane.spec.paused || plane.spec.replicas == 0 {
            self.leave_queues(&key);
        }
        let Some(after) = it.idle_time() else {
            self.forget(&key);
            it.set_state(None).await?;
            it.report(None).await?;
            return Ok(Outcome::Awake(None));
        };
        let idle = self.idle(it);
        let (state, why) = match plan::obstacle(plane, idle, after) {
            _ if it.route.is_none()
                && plane.is_true(READY)
                && plane.status.as_ref().is_some_and(|it| it.observed_generation == plane.metadata.generation) =>
            {
                (None, Problem::new(Reason::NotShared, "Only a control plane with serviceType Shared can sleep"))
            }
            Some(obstacle) => (None, Problem::new(Reason::Awake, obstacle)),
            None if gates::needs_it_awake(it.cx, plane) => {
                (None, Problem::new(Reason::Awake, "It is being moved or restored"))
            }
            None => it.next_step().await?,
        };
        it.set_state(state.as_ref()).await?;
        it.report(Some(why.condition(SLEEPING, false))).await?;
        Ok(match state {
            Some(SleepState::Asleep { .. }) => Outcome::Asleep(None, GRACE),
            _ => Outcome::Awake(Some(after.checked_sub(idle).unwrap_or(after))),
        })
    }

    /// The time since its last client, or since it first served.
    fn idle(&self, it: &Subject<'_>) -> Duration {
        let (key, mut memory) = (Key::of(it.plane), self.memory.lock());
        let has_served = it.plane.status.as_ref().is_some_and(ControlPlaneStatus::is_initialized);
        match memory.get(&key) {
            Some(Memory::Awake(client, since)) if has_served && client.as_ref() == it.last_client() => since.elapsed(),
            _ => {
                memory.insert(key, Memory::Awake(it.last_client().cloned(), Instant::now()));
                Duration::ZERO
            }
        }
    }
}

impl Subject<'_> {
    fn state(&self) -> Option<SleepState> {
        SleepState::of(self.route?)
    }

    fn last_client(&self) -> Option<&String> {
        self.route?.annotations().get(LAST_CLIENT)
    }

    fn idle_time(&self) -> Option<Duration> {
        self.plane.spec.sleep.as_ref().and_then(Sleep::idle_time)
    }

    fn inputs(&self) -> String {
        plan::inputs(self.plane, self.cx.settings.gateway.published().as_ref())
    }

    /// The next state of a control plane that is idle, and what its condition says.
    async fn next_step(&self) -> Result<(Option<SleepState>, Problem), Error> {
        let now = Timestamp::now();
        if let Some(problem) = self.nodes().await? {
            return Ok((None, problem));
        }
        let since = if let Some(SleepState::BackingUp { since }) = self.state() { since } else { now };
        if let Some(problem) = gates::before_sleep(self.cx, self.plane, self.namespace, since).await? {
            return Ok((Some(SleepState::BackingUp { since }), problem));
        }
        let certificates = self.files(CERTIFICATES_SECRET).await?;
        let renewals = certificates.values().filter_map(|pem| Certificate::parse(pem).ok()).map(|it| it.renew_at());
        let (inputs, last_client, until) =
            (self.inputs(), self.last_client().cloned(), renewals.filter(|due| *due > now).min());
        Ok((
            Some(SleepState::Asleep { since, inputs, last_client, until }),
            Problem::new(Reason::Stopping, "It is idle, and its components are stopping"),
        ))
    }

    /// Why its nodes, or not knowing of them, keep it awake.
    async fn nodes(&self) -> kube::Result<Option<Problem>> {
        let kubeconfig = self.files(KUBECONFIG_SECRET).await?.remove(LOCAL_KUBECONFIG_KEY).unwrap_or_default();
        let list = async {
            let client = Client::try_from(crate::multicluster::parse_kubeconfig(kubeconfig.as_bytes())?)?;
            let first = ListParams::default().limit(1);
            Ok::<_, tower::BoxError>(timeout(NODES_TIMEOUT, Api::<Node>::all(client).list_metadata(&first)).await??)
        };
        Ok(match list.await {
            Ok(nodes) => nodes
                .items
                .first()
                .map(|it| Problem::new(Reason::HasNodes, format!("It has the Node {}", it.name_any()))),
            Err(error) => Some(Problem::new(Reason::Awake, format!("Its nodes cannot be listed: {}", chain(&*error)))),
        })
    }

    async fn files(&self, secret: &str) -> kube::Result<Files> {
        Ok(secret_texts(&Api::<Secret>::namespaced(self.cx.client.clone(), self.namespace).get(secret).await?))
    }

    /// Going to sleep fails if a client has come since the route was read.
    async fn set_state(&self, state: Option<&SleepState>) -> kube::Result<()> {
        let Some(route) = self.route.filter(|_| self.state().as_ref() != state) else { return Ok(()) };
        let text = state.map(|state| to_json(state).to_string());
        let patch = MetadataPatch::at_version(state.and(route.resource_version())).annotation(SLEEP, text.as_deref());
        patch.send(&Api::<ConfigMap>::namespaced(self.cx.client.clone(), self.namespace), Route::NAME).await.map(drop)
    }

    async fn report(&self, sleeping: Option<Condition>) -> kube::Result<()> {
        let plane = self.plane;
        if sleeping.is_some() || plane.condition(SLEEPING).is_some() {
            let stamped =
                sleeping.map(|it| it.following(plane.conditions(), plane.metadata.generation, Timestamp::now()));
            let status = ControlPlaneStatus { conditions: Vec::from_iter(stamped), ..ControlPlaneStatus::default() };
            apply_status(
                &Api::namespaced(self.cx.client.clone(), &Key::of(plane).namespace),
                plane,
                FIELD_MANAGER,
                &status,
            )
            .await?;
        }
        Ok(())
    }

    fn check_gateway(&self, queue: &Queue) -> Option<GatewayCheck> {
        let settings = &self.cx.settings;
        let gateway = settings.gateway.published().filter(|_| settings.control_planes.check_endpoints)?;
        let host = Route::parse(self.route?).ok()?.host;
        let (dialed, published) = (gateway.dialed(&host), ApiEndpoint { host, port: gateway.port.into() });
        Some(GatewayCheck::start(published, dialed, queue.clone(), Key::of(self.plane)))
    }
}
