//! One reconcile of one control plane.

use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use tokio::time::Instant;

use super::controller::{Controller, FIELD_MANAGER, RESYNC};
use super::sleep::{Outcome, Subject};
use super::{adoption, rights};
use crate::api::conditions::{Condition, ConditionStatus, READY};
use crate::api::control_plane::{AVAILABLE, ControlPlaneStatus, LocalControlPlane, OWN_PROVIDER};
use crate::api::identity::IDENTITY;
use crate::api::names::{CONTROL_PLANE_FINALIZER as FINALIZER, OPERATOR_FIELD_MANAGER};
use crate::api::project_move::{Tenure, replaced_by};
use crate::api::reason::Reason;
use crate::api::schema::UNOBSERVED;
use crate::contract::route::Route;
use crate::contract::{Assignment, Capabilities, OperatorArgs, Problem, StoredInConfigMap, paused};
use crate::manager::error::Error;
use crate::manager::own_namespace;
use crate::manager::own_role::{ManagerRole, bind_manager_role};
use crate::reconcile::manifest::{ensure_all, to_json};
use crate::reconcile::{Key, Next, StatusPatch, add_finalizer, has_finalizer, is_deleting, is_outdated};

/// How often a control plane that is not Ready is looked at again.
const RETRY: Duration = Duration::from_secs(3);

impl Controller {
    pub(super) async fn reconcile(&self, key: Key) -> Result<Next, Error> {
        let Some(plane) = self.cx.control_planes.get(&key) else {
            self.granted.lock().remove(&key);
            self.status_events.forget(&key);
            self.sleeper.forget(&key);
            self.queues().iter().for_each(|queue| queue.lock().forget(&key));
            return Ok(Next::OnChange);
        };
        if is_deleting(&*plane) {
            self.queues().iter().for_each(|queue| queue.lock().forget(&key));
            return self.finalize(&plane).await;
        }
        match self.cx.tenure(&key.namespace) {
            Tenure::Former => return self.keep_stopped(&plane).await,
            // The move is still writing it.
            Tenure::Arriving if !plane.annotations().contains_key(IDENTITY) => return Ok(Next::OnChange),
            // It starts on the next member.
            Tenure::Leaving if own_namespace::cached(&self.cx.namespaces, &plane).is_none() => {
                return Ok(Next::OnChange);
            }
            _ => {}
        }
        // A replace drops the finalizer, and the member refuses a delete until it is back.
        let has_run = plane.managed_fields().iter().any(|it| it.manager.as_deref() == Some(OPERATOR_FIELD_MANAGER));
        if has_run || own_namespace::cached(&self.cx.namespaces, &plane).is_some() {
            add_finalizer(&self.api(&plane), &*plane, FINALIZER).await?;
        } else if plane.spec.paused && !has_finalizer(&*plane, FINALIZER) {
            return self.leave_unstarted(&plane).await;
        }
        self.status_events.record_changes(&self.cx.events, &plane).await;
        let problem = match self.provide(&plane).await {
            Ok(next) => return Ok(next),
            Err(error) => error.problem().ok_or(error)?,
        };
        let home = own_namespace::cached(&self.cx.namespaces, &plane).filter(|home| !is_deleting(&**home));
        let is_running = home.is_some_and(|home| self.cx.runtime.is_operator_running(&home.name_any()));
        if is_running && problem.reason != Reason::OperatorTooOld {
            // The status is the operator's, and it would only write it back.
            self.cx.events.warning(&*plane, problem.reason.clone(), &problem.message).await;
            return Ok(Next::After(RESYNC));
        }
        let started = plane.status.as_ref().is_some_and(ControlPlaneStatus::is_initialized);
        let available = if started { ConditionStatus::Unknown } else { ConditionStatus::False };
        let conditions = [
            Condition::new(READY, false, problem.reason.clone(), problem.message),
            Condition::new(AVAILABLE, available, problem.reason.clone(), "No operator is watching the components"),
            paused(plane.spec.paused),
        ];
        self.report(&plane, &conditions).await?;
        Ok(Next::After(RETRY))
    }

    /// For one whose project is another member's now.
    async fn keep_stopped(&self, plane: &LocalControlPlane) -> Result<Next, Error> {
        let key = Key::of(plane);
        self.queues().iter().for_each(|queue| queue.lock().forget(&key));
        let Some(home) = own_namespace::cached(&self.cx.namespaces, plane) else { return Ok(Next::OnChange) };
        if !self.cx.runtime.suspend(&home.name_any()).await? {
            return Ok(Next::After(RETRY));
        }
        let successor =
            self.cx.projects.get(&Key::cluster(&key.namespace)).and_then(|it| replaced_by(it.annotations()));
        let why = match successor {
            Some(to) => {
                Problem::new(Reason::Replaced, format!("Its project lives on on {}; this copy keeps its data", to.name))
            }
            None => Problem::new(Reason::Moving, "Its project has moved to another member"),
        };
        self.report(plane, &[why.condition(READY, false), why.condition(AVAILABLE, false), paused(plane.spec.paused)])
            .await?;
        Ok(Next::After(RESYNC))
    }

    /// A control plane that is paused from birth gets one status, unless it has one, and nothing else.
    async fn leave_unstarted(&self, plane: &LocalControlPlane) -> Result<Next, Error> {
        let unobserved = ControlPlaneStatus { observed_generation: Some(UNOBSERVED), ..ControlPlaneStatus::default() };
        if plane.status.as_ref().is_none_or(|status| [&unobserved, &ControlPlaneStatus::default()].contains(&status)) {
            let conditions = [Condition::new(READY, false, Reason::Paused, "Paused before it started"), paused(true)];
            let conditions = conditions.map(|condition| condition.following(&[], None, Timestamp::now()));
            let (provider, conditions) = (Some(OWN_PROVIDER.to_owned()), conditions.into());
            let mut status = to_json(&ControlPlaneStatus { provider, conditions, ..ControlPlaneStatus::default() });
            // `kubectl wait` takes no condition for current while the default stands.
            status["observedGeneration"] = serde_json::Value::Null;
            let mut patch = StatusPatch::new::<LocalControlPlane>(&plane.metadata, &status);
            patch.metadata.resource_version = plane.resource_version();
            let params = PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
            match self.api(plane).patch_status(&plane.name_any(), &params, &Patch::Merge(patch)).await {
                Err(error) if is_outdated(&error) => {}
                written => drop(written?),
            }
        }
        Ok(Next::OnChange)
    }

    async fn provide(&self, plane: &LocalControlPlane) -> Result<Next, Error> {
        let namespace = match own_namespace::cached(&self.cx.namespaces, plane) {
            Some(namespace) if is_deleting(&*namespace) => return Err(adoption::lost(&namespace.name_any()).into()),
            Some(namespace) => namespace.name_any(),
            None if plane.spec.paused => return Ok(Next::OnChange),
            None => self.establish(plane).await?,
        };
        self.grant_rights(plane, &namespace).await?;
        let route = self.config_maps.get(&Key::new(&namespace, Route::NAME));
        let subject = Subject { cx: &self.cx, plane, namespace: &namespace, route: route.as_deref() };
        let for_sleep = match self.sleeper.advance(&subject).await? {
            Outcome::Awake(recheck) => recheck,
            Outcome::Woken(status) => self.report_status(plane, status).await.map(|()| None)?,
            Outcome::Asleep(status, recheck) => {
                // It may have gone to sleep in the pass that first saw its upgrade end.
                [&self.upgrades, &self.operator_upgrades].iter().for_each(|it| it.lock().forget(&Key::of(plane)));
                if let Some(mut status) = status {
                    status.conditions.push(paused(plane.spec.paused));
                    self.report_status(plane, status).await?;
                }
                return Ok(Next::After(recheck.min(RESYNC)));
            }
        };
        let before = self.cached::<Assignment>(&namespace);
        if let Some(before) = &before {
            // A tenant must not keep a network by pausing the operator, or by a spec that blocks it.
            let policy = self.policy(before.is_isolated).await?;
            if plane.spec.paused || policy.all_denied_networks() != before.policy.all_denied_networks() {
                self.cx.runtime.restrict_egress(&namespace, &policy).await?;
            }
        }
        let assignment = match before {
            Some(assignment) if plane.spec.paused => assignment,
            _ => self.assign(plane, &namespace).await?,
        };
        let key = Key::of(plane);
        let args = OperatorArgs {
            namespace: namespace.clone(),
            kubernetes_version: assignment.version,
            revision: assignment.operator_revision(&key),
            project: key.namespace,
            control_plane: key.name,
        };
        self.cx.runtime.run_operator(&args, &assignment).await?;
        self.copy_kubeconfig(plane, &namespace).await?;
        // An operator that cannot even read the spec cannot pass the objection on.
        if let Some((_, problem)) = assignment.objection.filter(|(_, it)| it.reason == Reason::OperatorTooOld)
            && self.cached(&namespace).unwrap_or_else(Capabilities::unreported).unreadable(&plane.spec).is_some()
        {
            return Err(problem.into());
        }
        let ready = plane.is_true(READY);
        // One that waits for its turn is queued when the turn comes.
        let idle = plane.spec.paused || plane.spec.replicas == 0 || self.upgrades.lock().is_waiting(&Key::of(plane));
        Ok(Next::After(for_sleep.unwrap_or(RESYNC).min(if ready || idle { RESYNC } else { RETRY })))
    }

    async fn grant_rights(&self, plane: &LocalControlPlane, namespace: &str) -> Result<(), Error> {
        let key = Key::of(plane);
        if !self.granted.lock().get(&key).is_some_and(|(uid, at)| *uid == plane.uid() && at.elapsed() < RESYNC) {
            let client = &self.cx.client;
            tokio::try_join!(
                bind_manager_role(client, namespace, ManagerRole::Hosting),
                bind_manager_role(client, &key.namespace, ManagerRole::Project)
            )?;
            let names = self.cx.runtime.pull_secrets().await;
            let (pull_secrets, accounts) =
                (self.pull_secrets(namespace, &names).await?, rights::accounts(namespace, &names));
            let grants =
                rights::inside(namespace, &*self.cx.runtime).into_iter().chain([rights::beside(plane, namespace)]);
            let (roles, bindings): (Vec<_>, Vec<_>) = grants.unzip();
            tokio::try_join!(
                ensure_all(client, &pull_secrets),
                ensure_all(client, &accounts),
                ensure_all(client, &roles)
            )?;
            // Admission checks a binding against its role, so the roles go first.
            ensure_all(client, &bindings).await?;
            self.granted.lock().insert(key, (plane.uid(), Instant::now()));
        }
        Ok(())
    }
}
