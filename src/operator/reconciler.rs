//! The operator's loop: provide, observe, take the next step, report.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::runtime::watcher;
use kube::{Api, Client, ResourceExt};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::certificates::Certificates;
use super::datastore::{Gate, Monitor};
use super::etcd_drain::{self, Drainer};
use super::periodic::PeriodicTask;
use super::provide::{Provided, provide};
use super::reachability::{Prober, Reachability};
use super::rollout::{has_one_revision, is_due, is_replaced, is_settled, lagging, live, only_etcd};
use super::rotation::{Rotator, waiting_for};
use super::rotation_state::RotationState;
use super::runtime::{EtcdState, Runtime};
use super::site::EtcdMember;
use super::status::{Findings, status};
use super::store::Store;
use super::workload::Instance;
use super::{Error, components, defragment, inside, pending, unobserved};
use crate::api::control_plane::{ControlPlaneStatus, LocalControlPlane, ROLLOUT_REQUEST};
use crate::api::hosting::Component;
use crate::api::names::OPERATOR_FIELD_MANAGER;
use crate::api::reason::Reason;
use crate::api::release::Version;
use crate::contract::secrets::{CERTIFICATES_SECRET, ETCD_CLIENT};
use crate::contract::{Assignment, Capabilities, OperatorArgs, Problem, Record, Restore, rendered_fields};
use crate::pki;
use crate::reconcile::manifest::fingerprint;
use crate::reconcile::{Cache, Key, Next, Queue, apply_status, is_deleting};
use crate::telemetry::chain;

/// No single step may hold up the supervision of the components for longer.
const STEP_TIMEOUT: Duration = Duration::from_secs(20);
/// For this long after the instances change, they are polled often.
const BUSY_PERIOD: Duration = Duration::from_secs(30);
/// Passes that fail for this long are reported, even if each error looks transient.
const FAILURE_GRACE: Duration = Duration::from_secs(30);

/// Operates one control plane, for ever, whenever its version is assigned.
pub async fn run(client: Client, args: &OperatorArgs, runtime: impl Runtime) {
    let (key, namespace) = (Key::new(&args.project, &args.control_plane), &args.namespace);
    let only = watcher::Config::default().fields(&format!("metadata.name={}", key.name));
    let planes = Cache::watch(Api::namespaced(client.clone(), &key.namespace), only);
    let (store, queue) = (Store::new(client.clone(), namespace), Queue::new("operator"));
    let wake = || [Key::cluster("")];
    queue.on(&planes, move |_| wake()).on(&store.secrets, move |_| wake()).on(&store.config_maps, move |_| wake());
    tokio::join!(store.secrets.synced(), store.config_maps.synced(), runtime.watch(&queue));
    let certificates = Certificates(store.files(CERTIFICATES_SECRET).unwrap_or_default());
    let operator = Mutex::new(Operator {
        capabilities: Capabilities::of_this_build(args.revision.clone()),
        first_certificates: certificates.parsed().collect(),
        api: Api::namespaced(client, &key.namespace),
        key,
        version: args.kubernetes_version,
        planes,
        store,
        runtime,
        queue: queue.clone(),
        provided: None,
        inputs: String::new(),
        written: None,
        seen: (Vec::new(), Instant::now()),
        failing: None,
        datastore: Monitor::default(),
        inside: PeriodicTask::default(),
        cluster_uid: Arc::default(),
        defragment: PeriodicTask::default(),
        drainer: Drainer::default(),
        rotator: Rotator::default(),
        prober: Prober::default(),
        workers: inside::Workers::default(),
    });
    queue.run(1, |_| async { Ok::<_, Infallible>(Next::After(operator.lock().await.pass().await)) }).await;
}

struct Operator<R> {
    key: Key,
    version: Version,
    capabilities: Capabilities,
    /// The certificates that this operator found when it started.
    first_certificates: Vec<pki::Certificate>,
    api: Api<LocalControlPlane>,
    planes: Cache<LocalControlPlane>,
    store: Store,
    runtime: R,
    queue: Queue,
    /// The last plan that could be made, and what it was made from.
    provided: Option<Provided>,
    inputs: String,
    /// The last status, which the cache may not show yet.
    written: Option<ControlPlaneStatus>,
    /// The instances, and since when they have been so.
    seen: (Vec<Instance>, Instant),
    /// Since when every pass has failed, and the last error that was logged.
    failing: Option<(Instant, String)>,
    datastore: Monitor,
    inside: PeriodicTask,
    /// What the task inside last found.
    cluster_uid: Arc<parking_lot::Mutex<Option<String>>>,
    defragment: PeriodicTask,
    drainer: Drainer,
    rotator: Rotator,
    prober: Prober,
    workers: inside::Workers,
}

impl<R: Runtime> Operator<R> {
    /// Returns how soon to look again.
    async fn pass(&mut self) -> Duration {
        let outcome = self.reconcile().await;
        match &outcome {
            Ok(_) => self.failing = None,
            Err(error) => self.report_failure(error).await,
        }
        match outcome.ok().flatten() {
            None => Duration::from_secs(1),
            Some(false) if self.seen.1.elapsed() < BUSY_PERIOD => R::BUSY_POLL,
            Some(_) => R::IDLE_POLL,
        }
    }

    /// Logs a failed pass, and keeps it from leaving the last status in place.
    async fn report_failure(&mut self, error: &Error) {
        let (text, (since, logged)) =
            (chain(error), self.failing.get_or_insert_with(|| (Instant::now(), String::new())));
        let is_lasting = since.elapsed() >= FAILURE_GRACE;
        let is_conflict = matches!(error, Error::Api(kube::Error::Api(status)) if status.code == 409);
        let is_new = *logged != text && (is_lasting || !is_conflict);
        if is_new {
            tracing::warn!(error = text, "the pass failed");
            logged.clone_from(&text);
        }
        let lasting =
            || is_lasting.then(|| Problem::new(Reason::OperatorUnavailable, format!("operator fails: {text}")));
        let Some(problem) = error.problem().or_else(lasting) else { return };
        self.written = None;
        let report = unobserved::report(self.api.clone().into_client(), &self.key, &self.store.namespace, &problem);
        if let Ok(Err(error)) = timeout(STEP_TIMEOUT, report).await
            && is_new
        {
            tracing::warn!(error = chain(&error), "cannot report the failure");
        }
    }

    /// The control plane, its assignment and its record, if they are this operator's work.
    fn task(&self) -> Result<Option<(Arc<LocalControlPlane>, Assignment, Record)>, Error> {
        let plane = match self.planes.get(&self.key) {
            Some(plane) if !is_deleting(&*plane) => plane,
            None if self.planes.contains(&self.key) => {
                let message = "The operator cannot read this object, which may have a value of a newer release";
                return Err(Problem::new(Reason::Unreadable, message).into());
            }
            _ => return Ok(None),
        };
        let assignment = self.store.read::<Assignment>()?.ok_or(Error::NoAssignment)?;
        let record = self.store.read::<Record>()?.unwrap_or_default();
        // Another version is another operator's work.
        let is_ours = assignment.version == self.version && plane.metadata.uid.as_ref() == Some(&assignment.uid);
        Ok(is_ours.then_some((plane, assignment, record)))
    }

    async fn observe(&mut self) -> Result<Vec<Instance>, Error> {
        let paused = self.planes.get(&self.key).is_some_and(|plane| plane.spec.paused);
        let restore = self.store.read::<Restore>();
        let has_data = match (self.store.read::<Record>(), &restore) {
            (Ok(record), Ok(restore)) => record.unwrap_or_default().has_data(restore.as_ref()),
            _ => true,
        };
        let seed_revision = restore.ok().flatten().map(|restore| restore.revision);
        self.runtime.observe(!paused, EtcdState { has_data, seed_revision }).await
    }

    /// Whether the components are as they should be, if that could be told.
    async fn reconcile(&mut self) -> Result<Option<bool>, Error> {
        let (plane, assignment, mut record) = match self.task() {
            Ok(Some(task)) => task,
            // Whether anything stops is the manager's decision: the control plane may only have lost its CRD.
            no_task => return self.observe().await.and(no_task).map(|_| None),
        };
        let mut outcome = timeout(STEP_TIMEOUT, self.refresh(&plane, &assignment, &mut record))
            .await
            .unwrap_or_else(|late| Err(late.into()));
        let instances = self.observe().await?;
        if instances != self.seen.0 {
            self.seen = (instances.clone(), Instant::now());
        }
        let has_plan = outcome.is_ok();
        if has_plan {
            timeout(STEP_TIMEOUT, self.defer_changes(&plane, &instances, &mut record)).await??;
        }
        if outcome.is_ok() && !plane.spec.paused {
            outcome = timeout(STEP_TIMEOUT, self.advance(&instances, &mut record))
                .await
                .unwrap_or_else(|late| Err(late.into()));
        } else if let (Ok(()), Some(Provided { plan, .. })) = (&outcome, &self.provided)
            && let Gate::Stop(problem) = self.datastore.gate(plan, &record, &instances, &self.queue)
        {
            // A pause keeps the components as they are, but not the status.
            outcome = Err(problem.into());
        }
        let blocked = match outcome {
            Ok(()) => None,
            Err(error) => Some(error.problem().ok_or(error)?),
        };
        let failing = self.inside.lasting_error().map(|error| Problem::new(Reason::ClusterSetupFailed, error));
        let failing = self.datastore.lasting_problem().or(failing);
        let works = has_plan
            && !blocked.as_ref().is_some_and(|it| matches!(it.reason, Reason::Refused | Reason::RuntimeFailed));
        let held = blocked.is_some() || plane.spec.paused;
        let gravest = blocked.clone().filter(Problem::stops_serving);
        let maintenance = self.provided.as_ref().and_then(|it| Some(it.plan.maintenance.as_ref()?.why.clone()));
        let is_in_maintenance = maintenance.is_some();
        let problem = gravest.or_else(|| objection(&plane, &assignment)).or(blocked).or(maintenance).or(failing);
        timeout(STEP_TIMEOUT, self.report(&plane, &assignment, &record, problem.as_ref(), held)).await??;
        // Last, because the manager takes this as proof that the operator works, and goes on to replace others.
        if works || assignment.handover.is_none() {
            timeout(STEP_TIMEOUT, self.store.write(&self.capabilities)).await??;
        }
        let mut workloads = self.provided.iter().flat_map(|provided| &provided.workloads);
        let settled = record.version.is_some() && workloads.all(|workload| is_settled(workload, &instances));
        Ok((problem.is_none() || is_in_maintenance)
            .then_some(plane.spec.paused || settled && instances.iter().all(|one| !one.terminating)))
    }

    /// Makes a new plan if the last one may be out of date.
    async fn refresh(
        &mut self,
        plane: &LocalControlPlane,
        assignment: &Assignment,
        record: &mut Record,
    ) -> Result<(), Error> {
        let inputs =
            fingerprint(&(plane.metadata.generation, assignment, self.store.versions(), self.runtime.site_version()));
        if inputs != self.inputs || self.provided.as_ref().is_none_or(|last| last.good_until <= Timestamp::now()) {
            self.inputs = String::new();
            self.provided = Some(provide(&self.store, &mut self.runtime, plane, assignment, record).await?);
            self.inputs = inputs;
        }
        Ok(())
    }

    /// Keeps the components that only this operator's build would restart.
    async fn defer_changes(
        &mut self,
        plane: &LocalControlPlane,
        instances: &[Instance],
        record: &mut Record,
    ) -> Result<(), Error> {
        let Some(Provided { plan, workloads, .. }) = &mut self.provided else { return Ok(()) };
        if !plane.spec.paused {
            pending::apply(None, workloads);
            // The operator that is being replaced sees the handover too, and must leave it to its successor.
            let is_successor = plan.assignment.operator_revision(&self.key) == self.capabilities.revision;
            // A certificate that ends with its CA is not renewed.
            let ends = plan.keys.current.authorities().map(pki::Authority::not_after);
            let renewed = self.first_certificates.iter().filter(|it| !ends.contains(&it.not_after));
            let seen = pending::Observed {
                handover: plan.assignment.handover.as_ref().filter(|_| is_successor),
                spec: &rendered_fields(&plane.spec),
                request: plane.annotations().get(ROLLOUT_REQUEST),
                workloads,
                instances,
                renew_at: renewed.map(pki::Certificate::renew_at).min(),
                is_rotating: plan.keys.rotation.as_ref().is_some_and(RotationState::is_rolling),
                now: Timestamp::now(),
            };
            let changes_template = |workload: &_| self.runtime.changes_template(workload, &plan.assignment.policy);
            let next = pending::next(record.pending_rollout.as_ref(), &seen, changes_template);
            self.store.amend(record, |record| record.pending_rollout.clone_from(&next)).await?;
        }
        pending::apply(record.pending_rollout.as_ref(), workloads);
        Ok(())
    }

    async fn advance(&mut self, instances: &[Instance], record: &mut Record) -> Result<(), Error> {
        let Some(Provided { plan, workloads, .. }) = &self.provided else { return Ok(()) };
        let target = plan.assignment.version;
        let serving = live(instances, Component::ApiServer).filter(|server| server.ready);
        let newest = serving.clone().filter_map(|server| server.version).max();
        let etcd = workloads.iter().filter(|it| it.component == Component::Etcd && !it.is_pending).find(|etcd| {
            live(instances, Component::Etcd).any(|member| member.ready && member.revision == etcd.revision)
        });
        let cluster_uid: Option<String> = self.cluster_uid.lock().clone();
        let is_only_etcd = instances.iter().all(|one| one.component == Component::Etcd);
        let maintenance = plan.maintenance.as_ref().filter(|_| is_only_etcd).map(|it| it.since);
        let is_signer_current =
            plan.maintenance.is_none() && is_replaced(Component::ControllerManager, workloads, instances);
        let update = |record: &mut Record| {
            record.maintenance = maintenance;
            record.has_kubelet_signer = plan.verifies_kubelets && (record.has_kubelet_signer || is_signer_current);
            record.newest = record.newest.max(newest);
            record.cluster_uid = record.cluster_uid.take().or_else(|| cluster_uid.clone());
            if let Some(etcd) = etcd
                && record.etcd.as_ref().is_none_or(|(_, served)| *served != etcd.program)
            {
                record.etcd = Some((target, etcd.program.clone()));
            }
        };
        self.store.amend(record, update).await?;
        self.roll_out(instances, record).await?;
        let Some(Provided { plan, workloads, .. }) = &self.provided else { return Ok(()) };
        let policy = &plan.assignment.policy;
        if newest.is_none() {
            self.inside = PeriodicTask::default();
        } else if workloads.iter().any(|one| one.component == Component::ApiServer && is_settled(one, instances)) {
            let leftover = (!self.inside.has_succeeded).then(etcd_drain::leftover);
            self.inside.drive(&self.inputs, inside::resync(plan), || {
                let client = plan.client();
                let (objects, queue, found) =
                    (inside::objects(plan).without(leftover), self.queue.clone(), self.cluster_uid.clone());
                async move {
                    let outcome = inside::keep(client?, objects).await.map(|uid| *found.lock() = uid);
                    queue.push(Key::cluster(""));
                    outcome
                }
            });
        }
        if record.version.is_some() && plan.maintenance.is_none() && live(instances, Component::Etcd).next().is_some() {
            self.defragment.drive("", policy.compaction_interval.0, || {
                let members = plan.site.etcd.iter().map(EtcdMember::client_url).collect();
                let (ca, identity) =
                    (plan.keys.trusted(|it| it.etcd.cert_pem()), plan.certificates.bundle(ETCD_CLIENT));
                defragment::run(members, ca, identity, policy.defragment_above_bytes)
            });
        }
        if cluster_uid.is_some() && cluster_uid != record.cluster_uid {
            let message =
                "The datastore no longer holds this control plane's data; the API servers serve another cluster";
            return Err(Problem::new(Reason::DataLost, message).into());
        }
        let finished = match record.version {
            // Only a plan that knows of the data keeps an emptied etcd from starting anew.
            None => self.inside.has_succeeded && plan.has_data,
            Some(_) => workloads.iter().all(|workload| is_settled(workload, instances)),
        };
        if finished && newest == Some(target) {
            self.store.amend(record, |record| record.version = Some(target)).await?;
        }
        self.rotate(instances, record).await
    }

    async fn rotate(&mut self, instances: &[Instance], record: &Record) -> Result<(), Error> {
        let serves = |Provided { plan, .. }: &&Provided| {
            record.version.is_some() && plan.spec.replicas > 0 && plan.maintenance.is_none()
        };
        let Some(Provided { plan, workloads, stored, .. }) = self.provided.as_ref().filter(serves) else {
            return Ok(());
        };
        let unstored = workloads.iter().find(|it| !stored.contains(&it.component)).map(|it| it.component.name());
        if let Some(next) = self.rotator.advance(plan, lagging(workloads, instances).or(unstored), &self.queue)? {
            // Whatever comes of the write, the next pass must read the keys again.
            self.inputs = String::new();
            self.store.replace_keys(&plan.key_files, next).await?;
        }
        Ok(())
    }

    /// Applies the workloads that may be touched now. The error says what holds up the others.
    async fn roll_out(&mut self, instances: &[Instance], record: &mut Record) -> Result<(), Error> {
        let Some(Provided { plan, workloads, stored, .. }) = &mut self.provided else { return Ok(()) };
        let target = plan.assignment.version;
        let restore = plan.restore.as_ref().filter(|_| record.version.is_none());
        let refusal = record
            .refuses(target)
            .or_else(|| Record::served_by(restore?.version).refuses(target))
            .or_else(|| components::forbidden_flag(plan));
        let gate = self.datastore.gate(plan, record, instances, &self.queue);
        let stopped = matches!(gate, Gate::Stop(_)).then(|| only_etcd(workloads));
        let workloads = stopped.as_ref().unwrap_or(workloads);
        for workload in workloads {
            let is_allowed = match (workload.component, &gate) {
                (Component::Etcd, _) => refusal.is_none(),
                (_, Gate::Stop(_)) => true,
                (_, Gate::Wait(_)) if workload.replicas > 0 => false,
                _ => refusal.is_none() && !plan.is_restoring(),
            };
            let is_due = is_allowed && is_due(workload, workloads, instances);
            if workload.is_pending {
                if is_due && !self.runtime.keep_unchanged(workload, &plan.assignment.policy, instances).await? {
                    let begin = |record: &mut Record| record.pending_rollout.iter_mut().for_each(|it| it.kept.clear());
                    self.store.amend(record, begin).await?;
                }
                continue;
            }
            // Running instances reload some files, and read all of them again when they restart.
            if (is_due || has_one_revision(workload, instances)) && !stored.contains(&workload.component) {
                self.runtime.store_files(workload).await?;
                stored.push(workload.component);
            }
            if is_due {
                self.drainer.before_applying(plan, workload, instances).await;
                self.runtime.apply(workload, &plan.assignment.policy, instances).await?;
            }
        }
        let problem = match gate {
            Gate::Stop(problem) => Some(problem),
            Gate::Wait(problem) => refusal.or(problem),
            Gate::Open => refusal,
        };
        problem.map_or(Ok(()), |problem| Err(problem.into()))
    }

    async fn report(
        &mut self,
        plane: &LocalControlPlane,
        assignment: &Assignment,
        record: &Record,
        problem: Option<&Problem>,
        held: bool,
    ) -> Result<(), Error> {
        let before = self.written.clone().or_else(|| plane.status.clone()).unwrap_or_default();
        let provided = self.provided.as_ref();
        // While new files are held back, the instances still use the earlier certificates.
        let is_held_back = provided.is_some_and(|provided| provided.stored.len() < provided.workloads.len());
        let in_use = before.certificates_expire_at.as_ref().filter(|_| is_held_back).map(|time| time.0);
        let renewed = provided.and_then(|provided| provided.certificates_expire_at);
        let rotation = provided.and_then(|provided| provided.plan.keys.rotation.as_ref());
        let is_serving = live(&self.seen.0, Component::ApiServer).any(|server| server.ready);
        let (reachability, tunnel) = match provided {
            Some(Provided { plan, .. }) => {
                (self.prober.follow(plan, is_serving, &self.queue), self.workers.follow(plan, record, is_serving))
            }
            None => (Reachability::Unknown, None),
        };
        let found = Findings {
            reachability,
            tunnel,
            tunnel_endpoint: provided.and_then(|it| Some(it.plan.site.tunnel.as_ref()?.endpoint.url())),
            namespace: &self.store.namespace,
            target: assignment.version,
            record,
            endpoint: provided.map(|provided| &provided.plan.site.endpoint).or(before.control_plane_endpoint.as_ref()),
            workloads: provided.map_or(&[], |provided| &provided.workloads),
            instances: &self.seen.0,
            problem,
            held,
            restoring: provided.is_some_and(|provided| provided.plan.is_restoring()),
            certificates_expire_at: in_use.into_iter().chain(renewed).min(),
            rotation: match provided {
                Some(_) => rotation.map(|state| state.status(self.rotator.nodes_left())),
                None => before.rotation.clone(),
            },
            rotating: waiting_for(plane.spec.rotation.as_ref(), rotation),
        };
        let next = status(plane, &before, &found, Timestamp::now());
        apply_status(&self.api, plane, OPERATOR_FIELD_MANAGER, &next).await?;
        self.written = Some(next);
        Ok(())
    }
}

/// Why the manager has not passed on what the spec asks for.
fn objection(plane: &LocalControlPlane, assignment: &Assignment) -> Option<Problem> {
    match &assignment.objection {
        Some((generation, problem)) if plane.metadata.generation == Some(*generation) => Some(problem.clone()),
        _ if plane.spec.version.parse() == Ok(assignment.version) => None,
        _ => Some(Problem::new(
            Reason::UpgradePending,
            format!("Waiting for the member to start {}", plane.spec.version),
        )),
    }
}
