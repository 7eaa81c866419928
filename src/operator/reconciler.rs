//! The operator's loop: provide, observe, take the next step, report.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::runtime::watcher;
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::assignment::{Assignment, Record};
use super::certificates::{ETCD_CLIENT, OPERATOR};
use super::chore::Chore;
use super::plan::EtcdMember;
use super::provide::{Provided, provide};
use super::rollout::{is_due, is_settled, live};
use super::runtime::{Instance, Runtime};
use super::status::{Findings, status};
use super::store::Store;
use super::{Error, Problem, components, defragment, dial, inside};
use crate::api::control_plane::{ControlPlaneStatus, LocalControlPlane};
use crate::api::hosting::Component;
use crate::api::release::Version;
use crate::reconcile::{Cache, Key, Next, Queue, apply_status, is_deleting};
use crate::telemetry::chain;

const FIELD_MANAGER: &str = "airfield-operator";
/// No single step may hold up the supervision of the components for longer.
const PATIENCE: Duration = Duration::from_secs(20);
/// For this long after the instances change, the next change is looked for eagerly.
const EAGER: Duration = Duration::from_secs(30);
const INSIDE_RESYNC: Duration = Duration::from_secs(120);

/// Operates the control plane `key` from its own `namespace`, for ever, whenever `version` is assigned.
pub async fn run(client: Client, key: Key, namespace: &str, version: Version, runtime: impl Runtime) {
    let only = watcher::Config::default().fields(&format!("metadata.name={}", key.name));
    let planes = Cache::watch(Api::namespaced(client.clone(), &key.namespace), only);
    let (store, queue) = (Store::new(client.clone(), namespace), Queue::new("operator"));
    let wake = || [Key::cluster("")];
    queue.on(&planes, move |_| wake()).on(&store.secrets, move |_| wake()).on(&store.config_maps, move |_| wake());
    tokio::join!(store.secrets.synced(), store.config_maps.synced(), runtime.watch(&queue));
    let operator = Mutex::new(Operator {
        api: Api::namespaced(client, &key.namespace),
        key,
        version,
        planes,
        store,
        runtime,
        queue: queue.clone(),
        provided: None,
        inputs: Value::Null,
        written: None,
        seen: (Vec::new(), Instant::now()),
        inside: Chore::default(),
        cluster_uid: Arc::default(),
        defragment: Chore::default(),
    });
    queue.run(1, |_| async { Ok::<_, Infallible>(Next::After(operator.lock().await.pass().await)) }).await;
}

struct Operator<R> {
    key: Key,
    version: Version,
    api: Api<LocalControlPlane>,
    planes: Cache<LocalControlPlane>,
    store: Store,
    runtime: R,
    queue: Queue,
    /// The last plan that could be made, and what it was made from.
    provided: Option<Provided>,
    inputs: Value,
    /// The last status, which the cache may not show yet.
    written: Option<ControlPlaneStatus>,
    /// The instances, and since when they have been so.
    seen: (Vec<Instance>, Instant),
    inside: Chore,
    /// What the chore inside last found.
    cluster_uid: Arc<parking_lot::Mutex<Option<String>>>,
    defragment: Chore,
}

impl<R: Runtime> Operator<R> {
    /// Returns how soon to look again.
    async fn pass(&mut self) -> Duration {
        let settled = self.reconcile().await.unwrap_or_else(|error| {
            if !matches!(&error, Error::Api(kube::Error::Api(status)) if status.code == 409) {
                tracing::warn!(error = chain(&error), "the pass failed");
            }
            None
        });
        match settled {
            None => Duration::from_secs(1),
            Some(false) if self.seen.1.elapsed() < EAGER => R::BUSY_POLL,
            Some(_) => R::IDLE_POLL,
        }
    }

    /// Whether the components are as they should be, if that could be told.
    async fn reconcile(&mut self) -> Result<Option<bool>, Error> {
        let plane = self.planes.get(&self.key).filter(|plane| !is_deleting(&**plane));
        let assigned = plane.zip(self.store.note::<Assignment>().filter(|task| task.version == self.version));
        let Some((plane, assignment)) = assigned.filter(|(plane, task)| plane.metadata.uid.as_ref() == Some(&task.uid))
        else {
            // Another version is another operator's work.
            // Whether anything stops is the manager's decision: the control plane may only have lost its CRD.
            return self.runtime.observe(true).await.map(|_| None);
        };
        let mut record = self.store.note::<Record>().unwrap_or_default();
        let mut outcome = timeout(PATIENCE, self.refresh(&plane, &assignment, &mut record))
            .await
            .unwrap_or_else(|late| Err(late.into()));
        let instances = self.runtime.observe(!plane.spec.paused).await?;
        if instances != self.seen.0 {
            self.seen = (instances.clone(), Instant::now());
        }
        if outcome.is_ok() && !plane.spec.paused {
            outcome =
                timeout(PATIENCE, self.advance(&instances, &mut record)).await.unwrap_or_else(|late| Err(late.into()));
        }
        let blocked = match outcome {
            Ok(()) => None,
            Err(error) => Some(error.problem().ok_or(error)?),
        };
        let failing = self.inside.lasting_error().map(|error| Problem::new("ClusterSetupFailed", error));
        let problem = objection(&plane, &assignment).or(blocked).or(failing);
        timeout(PATIENCE, self.report(&plane, &assignment, &record, problem.as_ref())).await??;
        let mut workloads = self.provided.iter().flat_map(|provided| &provided.workloads);
        let settled = record.version.is_some() && workloads.all(|workload| is_settled(workload, &instances));
        Ok((problem.is_none()).then_some(plane.spec.paused || settled && instances.iter().all(|one| !one.terminating)))
    }

    /// Makes a new plan if the last one may be out of date.
    async fn refresh(
        &mut self,
        plane: &LocalControlPlane,
        assignment: &Assignment,
        record: &mut Record,
    ) -> Result<(), Error> {
        let inputs = json!([plane.metadata.generation, assignment, self.store.versions(), self.runtime.site_version()]);
        if inputs != self.inputs || self.provided.as_ref().is_none_or(|last| last.good_until <= Timestamp::now()) {
            self.inputs = Value::Null;
            self.provided = Some(provide(&self.store, &mut self.runtime, plane, assignment, record).await?);
            self.inputs = inputs;
        }
        Ok(())
    }

    async fn advance(&mut self, instances: &[Instance], record: &mut Record) -> Result<(), Error> {
        let Some(Provided { plan, workloads, .. }) = &self.provided else { return Ok(()) };
        let (target, policy) = (plan.assignment.version, &plan.assignment.policy);
        let serving = live(instances, Component::ApiServer).filter(|server| server.ready);
        let newest = serving.clone().filter_map(|server| server.version).max();
        let etcd = workloads.iter().filter(|workload| workload.component == Component::Etcd).find(|etcd| {
            live(instances, Component::Etcd).any(|member| member.ready && member.revision == etcd.revision)
        });
        let cluster_uid: Option<String> = self.cluster_uid.lock().clone();
        let note = |record: &mut Record| {
            record.newest = record.newest.max(newest);
            record.cluster_uid = record.cluster_uid.take().or_else(|| cluster_uid.clone());
            if let Some(etcd) = etcd
                && record.etcd.as_ref().is_none_or(|(_, served)| *served != etcd.program)
            {
                record.etcd = Some((target, etcd.program.clone()));
            }
        };
        self.store.amend(record, note).await?;
        let restore = plan.restore.as_ref().filter(|_| record.version.is_none());
        let refusal = record.refuses(target).or_else(|| restore?.refuses(target));
        if let Some(problem) = refusal.or_else(|| components::forbidden_flag(plan)) {
            return Err(problem.into());
        }
        let filling = plan.is_restoring();
        let allowed = workloads.iter().filter(|workload| !filling || workload.component == Component::Etcd);
        for workload in allowed.filter(|workload| is_due(workload, workloads, instances)) {
            self.runtime.apply(workload, policy, instances).await?;
        }
        if newest.is_none() {
            self.inside = Chore::default();
        } else if workloads.iter().any(|one| one.component == Component::ApiServer && is_settled(one, instances)) {
            self.inside.drive(&self.inputs.to_string(), INSIDE_RESYNC, || {
                let identity = plan.certificates.bundle(OPERATOR);
                let client = dial::client(&plan.site.local_url, plan.keys.cluster.cert_pem(), Some(&identity));
                let (objects, queue, found) = (inside::objects(plan), self.queue.clone(), self.cluster_uid.clone());
                async move {
                    let outcome = inside::keep(client?, objects).await.map(|uid| *found.lock() = uid);
                    queue.push(Key::cluster(""));
                    outcome
                }
            });
        }
        if record.version.is_some() && live(instances, Component::Etcd).next().is_some() {
            self.defragment.drive("", policy.compaction_interval.0, || {
                let members = plan.site.etcd.iter().map(EtcdMember::client_url).collect();
                let (ca, identity) = (plan.keys.etcd.cert_pem().to_owned(), plan.certificates.bundle(ETCD_CLIENT));
                defragment::run(members, ca, identity, policy.defragment_above_bytes)
            });
        }
        if cluster_uid.is_some() && cluster_uid != record.cluster_uid {
            let message =
                "The datastore no longer holds this control plane's data; the API servers serve another cluster";
            return Err(Problem::new("DataLost", message).into());
        }
        let finished = match record.version {
            None => self.inside.has_succeeded,
            Some(_) => workloads.iter().all(|workload| is_settled(workload, instances)),
        };
        if finished && newest == Some(target) {
            self.store.amend(record, |record| record.version = Some(target)).await?;
        }
        Ok(())
    }

    async fn report(
        &mut self,
        plane: &LocalControlPlane,
        assignment: &Assignment,
        record: &Record,
        problem: Option<&Problem>,
    ) -> Result<(), Error> {
        let before = self.written.clone().or_else(|| plane.status.clone()).unwrap_or_default();
        let provided = self.provided.as_ref();
        let found = Findings {
            namespace: &self.store.namespace,
            target: assignment.version,
            record,
            endpoint: provided.map(|provided| &provided.plan.site.endpoint).or(before.control_plane_endpoint.as_ref()),
            workloads: provided.map_or(&[], |provided| &provided.workloads),
            instances: &self.seen.0,
            problem,
            restoring: provided.is_some_and(|provided| provided.plan.is_restoring()),
            certificates_expire_at: provided.and_then(|provided| provided.certificates_expire_at),
        };
        let next = status(plane, &before, &found, Timestamp::now());
        apply_status(&self.api, plane, FIELD_MANAGER, &next).await?;
        self.written = Some(next);
        Ok(())
    }
}

/// Why the manager has not passed on what the spec asks for.
fn objection(plane: &LocalControlPlane, assignment: &Assignment) -> Option<Problem> {
    match &assignment.objection {
        Some((generation, problem)) if plane.metadata.generation == Some(*generation) => Some(problem.clone()),
        _ if plane.spec.version.parse() == Ok(assignment.version) => None,
        _ => Some(Problem::new("UpgradePending", format!("Waiting for the member to start {}", plane.spec.version))),
    }
}
