//! The status, as one pure function of the spec and what the runtime reports.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::datastore::lost_members;
use super::reachability::Reachability;
use super::rollout::{is_settled, lagging, live};
use super::workload::{Instance, Workload};
use crate::api::conditions::{self, Condition, ConditionStatus, READY, whole_seconds};
use crate::api::control_plane::*;
use crate::api::hosting::{COMPONENT_LABEL, Component};
use crate::api::reason::Reason;
use crate::api::release::Version;
use crate::api::rotation::RotationStatus;
use crate::contract::{Problem, Record, paused};

const MAX_UPGRADES: usize = 10;

/// What one pass of the operator found.
pub struct Findings<'a> {
    pub namespace: &'a str,
    /// The version being run or rolled out.
    pub target: Version,
    pub record: &'a Record,
    pub endpoint: Option<&'a ApiEndpoint>,
    pub reachability: Reachability,
    pub tunnel_endpoint: Option<String>,
    pub tunnel: Option<Condition>,
    /// Empty if the components could not be rendered.
    pub workloads: &'a [Workload],
    pub instances: &'a [Instance],
    pub problem: Option<&'a Problem>,
    /// Whether the operator applies no change, because of a problem or `spec.paused`.
    pub held: bool,
    /// Whether etcd waits for the data of a backup.
    pub restoring: bool,
    pub certificates_expire_at: Option<Timestamp>,
    pub rotation: Option<RotationStatus>,
    /// What a rotation has yet to do.
    pub rotating: Option<&'a str>,
}

pub fn status(
    plane: &LocalControlPlane,
    before: &ControlPlaneStatus,
    found: &Findings,
    now: Timestamp,
) -> ControlPlaneStatus {
    let (spec, generation) = (&plane.spec, plane.metadata.generation);
    let servers = live(found.instances, Component::ApiServer);
    let count = |keep: &dyn Fn(&Instance) -> bool| servers.clone().filter(|server| keep(server)).count() as i32;
    let (replicas, ready) = (count(&|_| true), count(&|server| server.ready));
    let is_stopping = found.problem.is_some_and(Problem::stops_serving);
    let available = if found.is_initialized() && has_datastore(spec, found) && !is_stopping { ready } else { 0 };
    let wanted = spec.version.parse().ok();
    let up_to_date = count(&|server| server.version == wanted && found.is_current(server));
    let mut versions = BTreeMap::new();
    for version in servers.clone().filter_map(|server| server.version) {
        *versions.entry(version).or_insert(0) += 1;
    }
    let lowest = found.instances.iter().filter(|one| !one.terminating).filter_map(|one| one.version).min();
    let was_ready = conditions::find(&before.conditions, READY)
        .is_some_and(|ready| ready.status == ConditionStatus::True && ready.observed_generation == generation);
    let (mut is_ready, mut is_available) =
        (self::ready(spec, found, was_ready), self::available(spec, found, available));
    if let Some(problem) = unanswered(before, found).filter(|_| available > 0) {
        is_available = problem.condition(AVAILABLE, false);
        if is_ready.status == ConditionStatus::True || is_ready.reason.is_routine() && !problem.reason.is_routine() {
            is_ready = problem.condition(READY, false);
        }
    }
    let conditions = [
        or_paused(or_waking(is_ready, available > 0, before), spec.paused),
        is_available,
        rolling_out(found),
        paused(spec.paused),
        Condition::new(DELETING, false, Reason::NotDeleting, "The control plane is not being deleted"),
    ];
    ControlPlaneStatus {
        observed_generation: generation,
        provider: Some(OWN_PROVIDER.to_owned()),
        namespace: Some(found.namespace.to_owned()),
        endpoint: found.endpoint.map(ApiEndpoint::url),
        control_plane_endpoint: found.endpoint.cloned(),
        tunnel_endpoint: found.tunnel_endpoint.clone(),
        selector: Some(format!(
            "{COMPONENT_LABEL}={},app.kubernetes.io/instance={}",
            Component::ApiServer.name(),
            found.namespace
        )),
        replicas: Some(replicas),
        ready_replicas: Some(ready),
        available_replicas: Some(available),
        up_to_date_replicas: Some(up_to_date),
        updated_replicas: Some(up_to_date),
        unavailable_replicas: Some(replicas.max(spec.replicas) - available),
        version: lowest.filter(|_| found.is_initialized()).map(String::from),
        newest_version: found.record.newest.map(String::from),
        completed_version: found.record.version.map(String::from),
        versions: versions
            .into_iter()
            .map(|(version, replicas)| VersionCount { version: version.into(), replicas })
            .collect(),
        initialization: Some(Initialization { control_plane_initialized: found.is_initialized() }),
        upgrades: upgrades(&before.upgrades, found, now),
        certificates_expire_at: found.certificates_expire_at.map(whole_seconds),
        rotation: found.rotation.clone(),
        conditions: (conditions.into_iter().chain(found.tunnel.clone()))
            .map(|condition| condition.following(&before.conditions, generation, now))
            .collect(),
        ..ControlPlaneStatus::default()
    }
}

impl Findings<'_> {
    fn is_initialized(&self) -> bool {
        self.record.version.is_some()
    }

    fn is_current(&self, instance: &Instance) -> bool {
        let workload = self.workloads.iter().find(|workload| workload.component == instance.component);
        workload.is_none_or(|workload| workload.revision == instance.revision)
    }

    fn ready(&self, component: Component) -> usize {
        live(self.instances, component).filter(|instance| instance.ready).count()
    }
}

fn has_datastore(spec: &ControlPlaneSpec, found: &Findings) -> bool {
    spec.datastore.external.is_some() || found.ready(Component::Etcd) as i32 > spec.datastore.replicas / 2
}

fn ready(spec: &ControlPlaneSpec, found: &Findings, was_ready: bool) -> Condition {
    let no = |reason: Reason, message: String| Condition::new(READY, false, reason, message);
    if let Some(problem) = found.problem.or(lost_members(spec, found.instances).as_ref()) {
        return problem.condition(READY, false);
    }
    if spec.replicas == 0 && !found.restoring {
        return match found.instances {
            [] => no(Reason::ScaledToZero, "Nothing runs; the data is kept".into()),
            _ => no(Reason::ScalingDown, "The components are stopping".into()),
        };
    }
    let live_instances = found.instances.iter().filter(|instance| !instance.terminating);
    if let Some((instance, failure)) = live_instances
        .filter_map(|one| Some((one, one.failure.as_ref()?)))
        .min_by_key(|(one, _)| (one.component, !found.is_current(one)))
    {
        // The other members still have the data.
        let reason = if failure.reason == Reason::DataLost { Reason::ComponentFailed } else { failure.reason.clone() };
        return no(reason, format!("{} {}", instance.component.name(), failure.message));
    }
    if found.restoring {
        return no(Reason::Restoring, "Loading the backup".into());
    }
    if let Some(step) = found.rotating.filter(|_| found.is_initialized()) {
        let waiting = lagging(found.workloads, found.instances).map(|name| format!("; waiting for {name}"));
        return no(Reason::Rotating, format!("{step}{}", waiting.unwrap_or_default()));
    }
    // A rollout that nobody asked for, such as a renewal of certificates, leaves it Ready while enough instances are.
    let lacking = |workload: &&Workload| match was_ready {
        true => found.ready(workload.component) < workload.replicas,
        false => !is_settled(workload, found.instances),
    };
    let upgrading = found.record.version.is_some_and(|version| version != found.target);
    let waiting_for = found.workloads.iter().find(lacking).map(|workload| workload.component.name());
    match waiting_for {
        Some(name) if upgrading => no(Reason::Upgrading, format!("Waiting for {name} of {}", found.target)),
        Some(name) if found.is_initialized() => no(Reason::Progressing, format!("Waiting for {name}")),
        Some(name) => no(Reason::Provisioning, format!("Waiting for {name}")),
        None if !found.is_initialized() || found.workloads.is_empty() => {
            no(Reason::Provisioning, "Preparing the cluster".into())
        }
        None => Condition::new(READY, true, Reason::Ready, "Every component is ready"),
    }
}

/// Why clients may not reach the API servers that serve. An operator that has just started trusts the last status.
fn unanswered(before: &ControlPlaneStatus, found: &Findings) -> Option<Problem> {
    let last = conditions::find(&before.conditions, AVAILABLE);
    let is_same = before.control_plane_endpoint.as_ref() == found.endpoint;
    match (&found.reachability, last.filter(|_| is_same)) {
        (Reachability::Answers, _) => None,
        (Reachability::Silent(problem), _) => Some(problem.clone()),
        (Reachability::Unknown, Some(last))
            if last.status != ConditionStatus::False && last.reason != Reason::Sleeping =>
        {
            None
        }
        (Reachability::Unknown, Some(last)) if last.reason == Reason::EndpointUnreachable => {
            Some(Problem::new(Reason::EndpointUnreachable, &last.message))
        }
        (Reachability::Unknown, _) => Some(Problem::new(Reason::Progressing, "Waiting for the endpoint to answer")),
    }
}

/// The manager says `Waking` when it starts the operator, and that lasts until the components are ready.
fn or_waking(ready: Condition, serves: bool, before: &ControlPlaneStatus) -> Condition {
    let was_waking = conditions::find(&before.conditions, READY).is_some_and(|it| it.reason == Reason::Waking);
    let is_for_upgrade =
        matches!(ready.reason, Reason::UpgradePending | Reason::UpgradeWaiting | Reason::WaitingForBackup);
    if was_waking && (ready.reason == Reason::Progressing || !serves && is_for_upgrade) {
        Condition { reason: Reason::Waking, ..ready }
    } else {
        ready
    }
}

/// While a control plane is paused it waits for nothing, so only a fault keeps its own reason.
fn or_paused(ready: Condition, is_paused: bool) -> Condition {
    // These two say what the member has yet to do, which a pause does not change.
    let is_members_wait = matches!(ready.reason, Reason::UpgradeWaiting | Reason::WaitingForBackup);
    let is_routine = ready.reason == Reason::Ready || (ready.reason.is_routine() && !is_members_wait);
    if is_paused && is_routine { Condition { type_: ready.type_, status: ready.status, ..paused(true) } } else { ready }
}

fn available(spec: &ControlPlaneSpec, found: &Findings, available: i32) -> Condition {
    if let Some(problem) = found.problem.filter(|problem| problem.stops_serving()) {
        return Condition::new(
            AVAILABLE,
            false,
            problem.reason.clone(),
            "The datastore is not this control plane's to serve",
        );
    }
    let (reason, message) = match () {
        () if available > 0 => (Reason::Available, "The API is being served"),
        () if spec.replicas == 0 => (Reason::ScaledToZero, "No API server is wanted"),
        () if !found.is_initialized() => (Reason::Provisioning, "The API has not been served yet"),
        () if !has_datastore(spec, found) => (Reason::DatastoreUnavailable, "Too few members of etcd are ready"),
        () => (Reason::NoReadyAPIServer, "No API server is ready"),
    };
    Condition::new(AVAILABLE, available > 0, reason, message)
}

fn rolling_out(found: &Findings) -> Condition {
    let outdated = found.instances.iter().filter(|instance| !instance.terminating && !found.is_current(instance));
    let unfinished = found.record.version.filter(|version| *version != found.target);
    // A Deployment finishes by itself a rollout that has begun.
    let has_begun =
        outdated.clone().any(|old| live(found.instances, old.component).any(|one| one.revision != old.revision));
    let pending: Vec<_> = found.workloads.iter().filter(|it| it.is_pending).map(|it| it.component.name()).collect();
    match (outdated.map(|instance| instance.component).min(), unfinished) {
        (Some(_), _) | (_, Some(_)) if found.held && !has_begun => Condition::new(
            ROLLING_OUT,
            false,
            Reason::RolloutBlocked,
            "A change waits, and no instance is being replaced",
        ),
        (Some(component), _) => {
            Condition::new(ROLLING_OUT, true, Reason::RollingOut, format!("Replacing {}", component.name()))
        }
        (None, Some(_)) => {
            Condition::new(ROLLING_OUT, true, Reason::RollingOut, format!("Finishing the upgrade to {}", found.target))
        }
        (None, None) if !pending.is_empty() => {
            let message = format!(
                "A newer operator has changes for {}. They wait for the next rollout; a new value of the annotation {ROLLOUT_REQUEST} starts one",
                pending.join(", ")
            );
            Condition::new(ROLLING_OUT, false, Reason::RolloutPending, message)
        }
        (None, None) => Condition::new(ROLLING_OUT, false, Reason::NotRollingOut, "No instance needs replacing"),
    }
}

fn upgrades(before: &[Upgrade], found: &Findings, now: Timestamp) -> Vec<Upgrade> {
    let (mut history, to) = (before.to_vec(), found.target.to_string());
    let from = found.record.version.filter(|version| *version != found.target);
    if let Some(last) = history.last_mut().filter(|last| last.state == UpgradeState::Running) {
        if last.to == to && from.is_some() {
            return history;
        }
        let reached = found.record.version.is_some_and(|version| version.to_string() == last.to);
        last.state = if reached { UpgradeState::Completed } else { UpgradeState::Abandoned };
        last.finished_at = Some(whole_seconds(now));
    }
    if let Some(from) = from {
        let (state, started_at) = (UpgradeState::Running, whole_seconds(now));
        history.push(Upgrade { from: from.into(), to, state, started_at, finished_at: None });
    }
    history.split_off(history.len().saturating_sub(MAX_UPGRADES))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::operator::components::workloads;
    use crate::operator::plan::Plan;
    use crate::operator::site::Site;

    /// A control plane of two replicas that runs v1.33.4.
    struct World {
        plane: LocalControlPlane,
        workloads: Vec<Workload>,
        instances: Vec<Instance>,
        record: Record,
        status: ControlPlaneStatus,
        reachability: Reachability,
        clock: i64,
    }

    impl World {
        fn new() -> Self {
            let plan = Plan::example(json!({"version": "1.33.4", "replicas": 2}), json!({}), Site::example());
            let record = Record { version: Some(plan.assignment.version), ..Record::default() };
            let (plane, workloads) = (LocalControlPlane::new("a", plan.spec.clone()), workloads(&plan));
            let (instances, status, reachability) = (Vec::new(), Default::default(), Reachability::Answers);
            let mut world = Self { plane, workloads, instances, record, status, reachability, clock: 0 };
            world.settle();
            world
        }

        fn settle(&mut self) {
            self.instances = self.workloads.iter().flat_map(|one| vec![Instance::example(one); one.replicas]).collect();
        }

        fn ask_for(&mut self, version: &str) {
            self.plane.spec.version = version.into();
            *self.plane.metadata.generation.get_or_insert(0) += 1;
            self.workloads = workloads(&Plan::example(json!(self.plane.spec), json!({}), Site::example()));
        }

        /// The new status, and the reason of Ready.
        fn look(&mut self) -> (ControlPlaneStatus, String) {
            self.clock += 10;
            let found = Findings {
                namespace: "airfield-cp-1",
                target: self.plane.spec.version.parse().unwrap(),
                record: &self.record,
                endpoint: None,
                reachability: self.reachability.clone(),
                tunnel_endpoint: None,
                tunnel: None,
                workloads: &self.workloads,
                instances: &self.instances,
                problem: None,
                held: false,
                restoring: false,
                certificates_expire_at: None,
                rotation: None,
                rotating: None,
            };
            self.status = status(&self.plane, &self.status, &found, Timestamp::from_second(self.clock).unwrap());
            (self.status.clone(), self.status.conditions[0].reason.to_string())
        }
    }

    #[test]
    fn nothing_changes_while_nothing_changes() {
        let mut world = World::new();
        let first = world.look();
        assert_eq!((first.0.version.as_deref(), first.1.as_str()), (Some("v1.33.4"), "Ready"));
        assert_eq!(world.look(), first);
    }

    #[test]
    fn an_upgrade_is_reported_from_the_instances_not_from_the_spec() {
        let mut world = World::new();
        world.ask_for("1.34.3");
        world.instances[0] = Instance::example(&world.workloads[0]);
        world.instances.push(Instance { ready: false, ..Instance::example(&world.workloads[1]) });
        world.instances.push(Instance { terminating: true, ..Instance::example(&world.workloads[1]) });
        let (status, reason) = world.look();
        assert_eq!((status.version.as_deref(), reason.as_str()), (Some("v1.33.4"), "Upgrading"));
        let counts = [status.replicas, status.ready_replicas, status.up_to_date_replicas, status.unavailable_replicas];
        assert_eq!(counts, [3, 2, 1, 1].map(Some));
        assert_eq!(
            json!(status.versions),
            json!([{"version": "v1.33.4", "replicas": 2}, {"version": "v1.34.3", "replicas": 1}])
        );
        assert!(
            conditions::is_true(&status.conditions, AVAILABLE) && conditions::is_true(&status.conditions, ROLLING_OUT)
        );

        world.settle();
        world.record.version = "1.34.3".parse().ok();
        let (status, reason) = world.look();
        assert_eq!((status.version.as_deref(), reason.as_str()), (Some("v1.34.3"), "Ready"));
        assert_eq!(status.upgrades.iter().map(|upgrade| upgrade.state).collect::<Vec<_>>(), [UpgradeState::Completed]);
    }

    #[test]
    fn without_etcd_nothing_is_available_and_its_own_error_shows() {
        let mut world = World::new();
        world.instances[0].ready = false;
        world.instances[0].failure = Some(Problem::new(Reason::ComponentFailed, "exited: disk full"));
        let (status, _) = world.look();
        assert_eq!((status.ready_replicas, status.available_replicas), (Some(2), Some(0)));
        assert_eq!(status.conditions[0].message, "etcd exited: disk full");
    }

    #[test]
    fn paused_is_the_reason_unless_something_fails() {
        let mut world = World::new();
        world.plane.spec.paused = true;
        let (status, reason) = world.look();
        assert_eq!((reason.as_str(), conditions::is_true(&status.conditions, READY)), ("Paused", true));
        world.plane.spec.replicas = 0;
        let (status, reason) = world.look();
        assert_eq!((reason.as_str(), conditions::is_true(&status.conditions, READY)), ("Paused", false));
        world.instances[0].failure = Some(Problem::new(Reason::DataLost, "has lost its data"));
        assert_eq!(world.look().1, "DataLost");
    }

    #[test]
    fn nothing_is_available_until_the_endpoint_answers_and_a_restart_changes_no_verdict() {
        let mut world = World::new();
        let mut after = |found: Reachability| {
            world.reachability = found;
            let (status, reason) = world.look();
            (conditions::is_true(&status.conditions, AVAILABLE), reason)
        };
        assert_eq!(after(Reachability::Unknown), (false, "Progressing".into()));
        assert_eq!(
            [Reachability::Answers, Reachability::Unknown].map(&mut after),
            [0, 1].map(|_| (true, "Ready".into()))
        );
        let silent = Reachability::Silent(Problem::new(Reason::EndpointUnreachable, "refused"));
        assert_eq!([silent, Reachability::Unknown].map(after), [0, 1].map(|_| (false, "EndpointUnreachable".into())));
    }

    #[test]
    fn the_history_is_bounded() {
        let mut world = World::new();
        for patch in 0..15 {
            world.ask_for(&format!("1.34.{patch}"));
            world.look();
        }
        let history = world.status.upgrades;
        assert_eq!(
            (history.len(), history[8].state, history[9].to.as_str()),
            (10, UpgradeState::Abandoned, "v1.34.14")
        );
    }
}
