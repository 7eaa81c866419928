//! The control-plane controller: a namespace and an operator for each, and what becomes of them at the end.
//!
//! It knows no Kubernetes version's details; those are the operator's.

mod assign;
mod deletion;
pub mod home;
mod news;
mod operator;
pub mod own;
mod releases;
mod rights;
mod secrets;
mod upgrades;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use super::Context;
use super::footing::Footing;
use crate::api::conditions::{self, Condition, ConditionStatus, READY};
use crate::api::control_plane::{AVAILABLE, ControlPlaneStatus, LocalControlPlane, OWN_PROVIDER};
use crate::api::names::{CONTROL_PLANE_FINALIZER as FINALIZER, OPERATOR_FIELD_MANAGER};
use crate::operator::assignment::{Assignment, MANAGED_BY, Note};
use crate::operator::{Error, Problem, paused};
use crate::reconcile::manifest::ensure_all;
use crate::reconcile::{Cache, Key, Next, Queue, add_finalizer, apply_status, has_finalizer, is_deleting, is_outdated};
use news::News;
use operator::Operators;
use releases::Releases;
use upgrades::UpgradeQueue;

pub const NAME: &str = "control-plane";
const FIELD_MANAGER: &str = "airfield-control-plane";
const CONCURRENCY: usize = 16;
/// How often what is not watched is looked at again: when all is well, and when it is not.
const RESYNC: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(3);

struct Controller {
    cx: Arc<Context>,
    releases: Releases,
    operators: Operators,
    /// Assignments and records.
    notes: Cache<ConfigMap>,
    upgrades: Mutex<UpgradeQueue>,
    /// Held from counting a project's control planes until the new one has its namespace.
    admission: tokio::sync::Mutex<()>,
    /// When the rights in each namespace were last checked, and for which control plane.
    granted: Mutex<HashMap<Key, (Option<String>, Instant)>>,
    news: News,
}

pub async fn run(cx: Arc<Context>) {
    let ours = watcher::Config::default().labels(&format!("{}={}", MANAGED_BY.0, MANAGED_BY.1));
    let controller = Controller {
        releases: Releases::new(&cx),
        operators: Operators::new(&cx),
        notes: Cache::watch(Api::all(cx.client.clone()), ours),
        upgrades: Mutex::new(UpgradeQueue::new(cx.settings.control_planes.max_concurrent_upgrades)),
        admission: Default::default(),
        granted: Default::default(),
        news: News::default(),
        cx: cx.clone(),
    };
    tokio::join!(controller.notes.synced(), controller.releases.synced());
    controller.resume_upgrades();
    let (queue, namespaces) = (Queue::new(NAME), cx.namespaces.clone());
    queue
        .on(&cx.control_planes, |plane| [Key::of(plane)])
        .on(&cx.namespaces, home::tenant)
        .on(&controller.notes, move |note| home::tenant_of(&namespaces, note));
    let reconcile = async |key| {
        let next = controller.reconcile(key).await;
        if let Some(waiting) = controller.upgrades.lock().next_in_line(Timestamp::now()) {
            queue.push(waiting);
        }
        next
    };
    tokio::join!(
        queue.run(CONCURRENCY, &reconcile),
        controller.operators.watch(&cx, &queue),
        controller.releases.publish(&cx),
    );
}

impl Controller {
    async fn reconcile(&self, key: Key) -> Result<Next, Error> {
        let Some(plane) = self.cx.control_planes.get(&key) else {
            self.granted.lock().remove(&key);
            self.news.forget(&key);
            self.upgrades.lock().forget(&key);
            return Ok(Next::OnChange);
        };
        if is_deleting(&*plane) {
            self.upgrades.lock().forget(&key);
            return self.finalize(&plane).await;
        }
        // A replace drops the finalizer, and the member refuses a delete until it is back.
        let has_run = plane.managed_fields().iter().any(|it| it.manager.as_deref() == Some(OPERATOR_FIELD_MANAGER));
        if has_run || home::cached(&self.cx, &plane).is_some() {
            add_finalizer(&self.api(&plane), &*plane, FINALIZER).await?;
        } else if plane.spec.paused && !has_finalizer(&*plane, FINALIZER) {
            return self.leave_unstarted(&plane).await;
        }
        self.news.tell(&self.cx.events, &plane).await;
        let problem = match self.provide(&plane).await {
            Ok(next) => return Ok(next),
            Err(error) => error.problem().ok_or(error)?,
        };
        let home = home::cached(&self.cx, &plane).filter(|home| !is_deleting(&**home));
        if home.is_some_and(|home| self.operators.is_running(&self.cx, &home.name_any())) {
            // The status is the operator's, and it would only write it back.
            self.cx.events.warning(&*plane, &problem.reason, &problem.message).await;
            return Ok(Next::After(RESYNC));
        }
        let started = plane.status.as_ref().is_some_and(ControlPlaneStatus::is_initialized);
        let available = if started { ConditionStatus::Unknown } else { ConditionStatus::False };
        let conditions = [
            Condition::new(READY, false, &problem.reason, problem.message),
            Condition::new(AVAILABLE, available, &problem.reason, "No operator is watching the components"),
            paused(plane.spec.paused),
        ];
        self.report(&plane, &conditions).await?;
        Ok(Next::After(RETRY))
    }

    /// A control plane that is paused from birth gets one status, unless it has one, and nothing else.
    async fn leave_unstarted(&self, plane: &LocalControlPlane) -> Result<Next, Error> {
        if plane.status.as_ref().is_none_or(|status| *status == ControlPlaneStatus::default()) {
            let conditions = [Condition::new(READY, false, "Paused", "Paused before it started"), paused(true)];
            let conditions = conditions.map(|condition| condition.following(&[], None, Timestamp::now()));
            let status = json!({"provider": OWN_PROVIDER, "conditions": conditions});
            let patch = json!({"metadata": {"resourceVersion": plane.resource_version()}, "status": status});
            let params = kube::api::PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..Default::default() };
            match self.api(plane).patch_status(&plane.name_any(), &params, &kube::api::Patch::Merge(patch)).await {
                Err(error) if is_outdated(&error) => {}
                written => drop(written?),
            }
        }
        Ok(Next::OnChange)
    }

    async fn provide(&self, plane: &LocalControlPlane) -> Result<Next, Error> {
        let namespace = match home::cached(&self.cx, plane) {
            Some(namespace) if is_deleting(&*namespace) => return Err(home::lost(&namespace.name_any()).into()),
            Some(namespace) => namespace.name_any(),
            None if plane.spec.paused => return Ok(Next::OnChange),
            None => self.establish(plane).await?,
        };
        self.grant_rights(plane, &namespace).await?;
        let assignment = match self.note::<Assignment>(&namespace) {
            Some(assignment) if plane.spec.paused => assignment,
            _ => self.assign(plane, &namespace).await?,
        };
        self.operators.keep_running(&self.cx, plane, &namespace, &assignment).await?;
        self.copy_kubeconfig(plane, &namespace).await?;
        let ready = plane.status.as_ref().is_some_and(|status| conditions::is_true(&status.conditions, READY));
        // One that waits for its turn is queued when the turn comes.
        let idle = plane.spec.paused || plane.spec.replicas == 0 || self.upgrades.lock().is_waiting(&Key::of(plane));
        Ok(Next::After(if ready || idle { RESYNC } else { RETRY }))
    }

    async fn grant_rights(&self, plane: &LocalControlPlane, namespace: &str) -> Result<(), Error> {
        let key = Key::of(plane);
        if !self.granted.lock().get(&key).is_some_and(|(uid, at)| *uid == plane.uid() && at.elapsed() < RESYNC) {
            let client = &self.cx.client;
            tokio::try_join!(Footing::Hosting.gain(client, namespace), Footing::Project.gain(client, &key.namespace))?;
            let pull_secrets = self.releases.pull_secrets(&self.cx).await;
            let (inside, beside) =
                (rights::inside(namespace, &self.cx.runtime, &pull_secrets), rights::beside(plane, namespace));
            // A binding is judged by its role, so roles go first.
            let (bindings, mut roles): (Vec<_>, Vec<_>) =
                inside.into_iter().chain(beside).partition(|object| object["kind"] == "RoleBinding");
            roles.extend(self.pull_secrets(namespace, &pull_secrets).await?);
            ensure_all(&self.cx.client, &roles).await?;
            ensure_all(&self.cx.client, &bindings).await?;
            self.granted.lock().insert(key, (plane.uid(), Instant::now()));
        }
        Ok(())
    }

    /// Writes conditions in the operator's stead. It takes them back when it runs.
    async fn report(&self, plane: &LocalControlPlane, conditions: &[Condition]) -> Result<(), Error> {
        let (before, generation) = (plane.status.clone().unwrap_or_default().conditions, plane.metadata.generation);
        let stamp = |condition: &Condition| condition.clone().following(&before, generation, Timestamp::now());
        let conditions: Vec<_> = conditions.iter().map(stamp).collect();
        let status = json!({"observedGeneration": generation, "provider": OWN_PROVIDER, "conditions": conditions});
        apply_status(&self.api(plane), plane, FIELD_MANAGER, &status).await?;
        Ok(())
    }

    fn note<N: Note>(&self, namespace: &str) -> Option<N> {
        N::read(&*self.notes.get(&Key::new(namespace, N::NAME))?)
    }

    fn api(&self, plane: &LocalControlPlane) -> Api<LocalControlPlane> {
        Api::namespaced(self.cx.client.clone(), &Key::of(plane).namespace)
    }
}

fn wanted_version(plane: &LocalControlPlane) -> Result<crate::api::release::Version, Problem> {
    plane.spec.version.parse().map_err(|error| Problem::new(releases::UNAVAILABLE, format!("{error}")))
}
