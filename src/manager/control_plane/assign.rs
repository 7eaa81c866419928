//! What the operator is told to run. A new version passes through here, and waits its turn.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};

use super::{Controller, home, wanted_version};
use crate::api::control_plane::LocalControlPlane;
use crate::manager::backup::gates;
use crate::operator::assignment::{Assignment, Note, Record};
use crate::operator::{Error, Problem, put};
use crate::reconcile::{Key, is_deleting};

const UPGRADE_WAITING: &str = "UpgradeWaiting";

impl Controller {
    pub(super) async fn assign(&self, plane: &LocalControlPlane, namespace: &str) -> Result<Assignment, Error> {
        let api = Api::<ConfigMap>::namespaced(self.cx.client.clone(), namespace);
        let stored = match self.notes.get(&Key::new(namespace, Assignment::NAME)) {
            Some(stored) => Some((*stored).clone()),
            None => api.get_opt(Assignment::NAME).await?,
        };
        let record = read_record(self.notes.get(&Key::new(namespace, Record::NAME)).as_deref())?;
        let wanted = wanted_version(plane)?;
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
        let mut objection = supplied;
        if next.version != wanted {
            let programs = self.releases.programs(&self.cx, wanted).await;
            match self.admit(plane, namespace, programs.as_ref().err()).await {
                Ok(started) => (next.version, next.programs, next.upgrade_started) = (wanted, programs?, started),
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
        // The backup is a part of the turn. Otherwise every waiting upgrade would find room, and ask for one.
        let awaits_backup = objection.as_ref().is_some_and(|problem| gates::is_backup_coming(plane, problem));
        next.objection = objection.map(|problem| (plane.metadata.generation.unwrap_or(0), problem));
        if before.as_ref() != Some(&next) {
            put(&api, &next.replacing(stored.as_ref())).await?;
        }
        if running_upgrade(&next, &record).is_none() && !awaits_backup {
            self.upgrades.lock().finish(&Key::of(plane));
        }
        Ok(next)
    }

    /// Admits `spec.version`, and says when its turn began if it needs one.
    async fn admit(
        &self,
        plane: &LocalControlPlane,
        namespace: &str,
        unavailable: Option<&Problem>,
    ) -> Result<Option<Timestamp>, Error> {
        // The cache may be behind on which version has served.
        let record = Api::<ConfigMap>::namespaced(self.cx.client.clone(), namespace).get_opt(Record::NAME).await?;
        let (record, wanted) = (read_record(record.as_ref())?, wanted_version(plane)?);
        match (record.refuses(wanted), unavailable) {
            (Some(refusal), Some(also)) => {
                return Err(Problem::new(&refusal.reason, format!("{}. {}", refusal.message, also.message)).into());
            }
            (Some(problem), None) => return Err(problem.into()),
            (None, Some(problem)) => return Err(problem.clone().into()),
            (None, None) if record.version.is_none_or(|running| running == wanted) => return Ok(None),
            (None, None) => {}
        }
        if plane.spec.replicas == 0 {
            let message = format!("The upgrade to {wanted} starts once spec.replicas is above 0");
            return Err(Problem::new(UPGRADE_WAITING, message).into());
        }
        let (key, now) = (Key::of(plane), Timestamp::now());
        if self.upgrades.lock().start_or_wait(&key, now) {
            if record.version.is_some_and(|running| running.minor != wanted.minor) {
                gates::before_minor_upgrade(&self.cx, plane, namespace).await?;
            }
            self.upgrades.lock().resume(key, now);
            return Ok(Some(now));
        }
        let limit = self.cx.settings.control_planes.max_concurrent_upgrades;
        let message = format!("The upgrade to {wanted} waits its turn: this member runs at most {limit} at once");
        Err(Problem::new(UPGRADE_WAITING, message).into())
    }

    /// Finds the upgrades that an earlier manager started.
    pub(super) fn resume_upgrades(&self) {
        for note in self.notes.filter(|note| note.name_any() == Assignment::NAME) {
            let record = note.namespace().and_then(|namespace| self.note::<Record>(&namespace));
            if let Some(started) = Assignment::read(&note).and_then(|task| running_upgrade(&task, &record?))
                && let Some(key) = home::tenant_of(&self.cx.namespaces, &*note)
                && self.cx.control_planes.get(&key).is_some_and(|plane| !is_deleting(&*plane))
            {
                self.upgrades.lock().resume(key, started);
            }
        }
    }
}

/// Only a control plane that has never started has no record. One that cannot be read would admit any version.
fn read_record(stored: Option<&ConfigMap>) -> Result<Record, Problem> {
    stored.map_or(Ok(Record::default()), Record::parse)
}

/// When the upgrade started, if it has not finished.
fn running_upgrade(assignment: &Assignment, record: &Record) -> Option<Timestamp> {
    assignment.upgrade_started.filter(|_| record.version != Some(assignment.version))
}
