//! What the operator is told to run. A new version passes through here, and waits its turn.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use tokio::sync::MutexGuard;

use super::{Controller, wanted_version};
use crate::api::control_plane::LocalControlPlane;
use crate::manager::backup::gates;
use crate::operator::assignment::{Assignment, MANAGED_BY, Note, Record};
use crate::operator::{Error, Problem, put};
use crate::reconcile::Key;

/// An upgrade that is stuck gives up its place after this long, so that one project cannot hold up all others.
const LONGEST_TURN: Duration = Duration::from_mins(30);

impl Controller {
    pub(super) async fn assign(&self, plane: &LocalControlPlane, namespace: &str) -> Result<Assignment, Error> {
        let api = Api::<ConfigMap>::namespaced(self.cx.client.clone(), namespace);
        let stored = match self.notes.get(&Key::new(namespace, Assignment::NAME)) {
            Some(stored) => Some((*stored).clone()),
            None => api.get_opt(Assignment::NAME).await?,
        };
        let (wanted, record) = (wanted_version(plane)?, self.note::<Record>(namespace).unwrap_or_default());
        let before = stored.as_ref().and_then(Assignment::read);
        let supplied = self.supply(plane, namespace, &record).await?;
        let mut next = match before.clone() {
            Some(before) => before,
            None => {
                if let Some(missing) = supplied {
                    return Err(missing.into());
                }
                if record.keys.is_none() {
                    gates::before_operator(&self.cx, plane, namespace).await?;
                }
                // If only the assignment was lost, the data decides the version.
                let version = record.newest.unwrap_or(wanted);
                let (programs, policy) = (self.releases.programs(&self.cx, version).await?, Default::default());
                Assignment { uid: String::new(), version, programs, upgrade_started: None, objection: None, policy }
            }
        };
        (next.uid, next.policy) = (plane.uid().unwrap_or_default(), self.cx.settings.control_planes.clone());
        let (mut objection, mut _admission) = (supplied, None);
        if next.version != wanted {
            let programs = self.releases.programs(&self.cx, wanted).await;
            match self.admit(plane, namespace, programs.as_ref().err()).await {
                Ok((started, admission)) => {
                    (next.version, next.programs, next.upgrade_started) = (wanted, programs?, started);
                    _admission = Some(admission);
                }
                Err(Error::Blocked(problem)) => objection = Some(problem),
                Err(error) => return Err(error),
            }
        } else if record.version != Some(wanted) || self.releases.have_moved(&self.cx, &next.programs) {
            // Until a version has been rolled out, a corrected Release takes effect.
            next.programs = self.releases.programs(&self.cx, wanted).await.unwrap_or(next.programs);
        }
        if let Some((since, served)) = &record.etcd
            && self.releases.keeps_etcd(&self.cx, served, *since, next.version)
        {
            next.programs.etcd.clone_from(served);
        }
        if let Some(before) = &before {
            self.releases.spare_etcd(&self.cx, &before.programs, &mut next.programs).await;
        }
        next.objection = objection.map(|problem| (plane.metadata.generation.unwrap_or(0), problem));
        if before.as_ref() != Some(&next) {
            put(&api, &next.replacing(stored.as_ref())).await?;
        }
        Ok(next)
    }

    /// Admits `spec.version`, and says when its turn began if it needs one. The guard covers writing that down.
    ///
    /// The cache may refuse, which is what it does for all that wait. Only the member's own word admits.
    async fn admit(
        &self,
        plane: &LocalControlPlane,
        namespace: &str,
        unavailable: Option<&Problem>,
    ) -> Result<(Option<Timestamp>, MutexGuard<'_, ()>), Error> {
        self.judge(plane, namespace, unavailable, &self.notes.all()).await?;
        let admission = self.admission.lock().await;
        let ours = ListParams::default().labels(&format!("{}={}", MANAGED_BY.0, MANAGED_BY.1));
        let notes = Api::<ConfigMap>::all(self.cx.client.clone()).list(&ours).await?;
        let notes: Vec<_> = notes.into_iter().map(Arc::new).collect();
        Ok((self.judge(plane, namespace, unavailable, &notes).await?, admission))
    }

    async fn judge(
        &self,
        plane: &LocalControlPlane,
        namespace: &str,
        unavailable: Option<&Problem>,
        notes: &[Arc<ConfigMap>],
    ) -> Result<Option<Timestamp>, Error> {
        let records = by_namespace::<Record>(notes);
        let (record, wanted, now) =
            (records.get(namespace).cloned().unwrap_or_default(), wanted_version(plane)?, Timestamp::now());
        match (record.refuses(wanted), unavailable) {
            (Some(refusal), Some(also)) => {
                return Err(Problem::new(&refusal.reason, format!("{}. {}", refusal.message, also.message)).into());
            }
            (Some(problem), None) => return Err(problem.into()),
            (None, Some(problem)) => return Err(problem.clone().into()),
            (None, None) if record.version.is_none_or(|running| running == wanted) => return Ok(None),
            (None, None) => {}
        }
        let assignments = by_namespace::<Assignment>(notes);
        let upgrading = assignments
            .iter()
            .filter(|(other, task)| *other != namespace && holds_turn(task, records.get(*other), now));
        let limit = self.cx.settings.control_planes.max_concurrent_upgrades;
        let message = if plane.spec.replicas == 0 {
            format!("The upgrade to {wanted} starts once spec.replicas is above 0")
        } else if upgrading.count() >= limit {
            format!("The upgrade to {wanted} waits its turn: this member runs at most {limit} at once")
        } else {
            if record.version.is_some_and(|running| running.minor != wanted.minor) {
                gates::before_minor_upgrade(&self.cx, plane, namespace).await?;
            }
            return Ok(Some(now));
        };
        Err(Problem::new("UpgradeWaiting", message).into())
    }
}

fn by_namespace<N: Note>(notes: &[Arc<ConfigMap>]) -> HashMap<String, N> {
    let named = notes.iter().filter(|note| note.name_any() == N::NAME);
    named.filter_map(|note| Some((note.namespace()?, N::read(note)?))).collect()
}

fn holds_turn(assignment: &Assignment, record: Option<&Record>, now: Timestamp) -> bool {
    record.is_some_and(|record| record.version != Some(assignment.version))
        && assignment.upgrade_started.is_some_and(|started| now < started + LONGEST_TURN)
}
