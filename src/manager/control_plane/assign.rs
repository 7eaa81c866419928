//! What the operator is told to run. A new version passes through here, and waits its turn.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};

use super::controller::Controller;
use super::operator_upgrade::{self, Step};
use super::releases::wanted_version;
use crate::api::control_plane::LocalControlPlane;
use crate::api::reason::Reason;
use crate::api::release::Version;
use crate::contract::{Assignment, Capabilities, Policy, Problem, Programs, Record, StoredInConfigMap};
use crate::manager::backup::gates;
use crate::manager::error::Error;
use crate::manager::own_namespace;
use crate::reconcile::{Key, is_deleting, put};

impl Controller {
    pub(super) async fn assign(&self, plane: &LocalControlPlane, namespace: &str) -> Result<Assignment, Error> {
        let (api, key) = (Api::<ConfigMap>::namespaced(self.cx.client.clone(), namespace), Key::of(plane));
        let stored = match self.config_maps.get(&Key::new(namespace, Assignment::NAME)) {
            Some(stored) => Some((*stored).clone()),
            None => api.get_opt(Assignment::NAME).await?,
        };
        let record = read_record(self.config_maps.get(&Key::new(namespace, Record::NAME)).as_deref())?;
        let wanted = wanted_version(plane)?;
        let before = match &stored {
            Some(stored) if Assignment::is_from_a_newer_build(stored) => Some(Assignment::parse(stored)?),
            // A damaged one is made again.
            stored => stored.as_ref().and_then(|stored| Assignment::parse(stored).ok()),
        };
        let missing_secret = self.supply(plane, namespace, &record).await?;
        let mut next = match (&before, &missing_secret) {
            (Some(before), _) => Assignment { uid: plane.uid().unwrap_or_default(), ..before.clone() },
            (None, Some(missing)) => return Err(missing.clone().into()),
            // If only the assignment was lost, the data decides the version.
            (None, None) => self.first(plane, namespace, &record, record.newest.unwrap_or(wanted)).await?,
        };
        let refusal = self.choose_version(plane, namespace, &record, &mut next).await?;
        self.choose_etcd(&record, before.as_ref(), &mut next).await;
        let too_old = self.choose_operator(plane, namespace, &mut next).await;
        let has_reported = self.capabilities(&key, namespace, &next).is_some();
        self.choose_network_images(plane, &record, &mut next);
        let is_new = record.keys.is_none() || record.defaults.is_some();
        next.is_isolated |= is_new || has_tunnel(plane);
        next.gateway = self.cx.settings.gateway.published();
        let policy = self.policy(next.is_isolated).await?;
        operator_upgrade::update_policy(&mut next, &policy, has_reported, Timestamp::now());

        let objection = refusal.or(missing_secret).or(too_old);
        // The backup is a part of the turn. Otherwise every waiting upgrade would find room, and ask for one.
        let awaits_backup = objection.as_ref().is_some_and(|problem| gates::is_backup_coming(plane, problem));
        next.objection = objection.map(|problem| (plane.metadata.generation.unwrap_or(0), problem));
        if before.as_ref() != Some(&next) {
            put(&api, &next.replacing(stored.as_ref())).await?;
        }
        if running_upgrade(&next, &record).is_none() && !awaits_backup {
            self.upgrades.lock().finish(&key);
        }
        if self.running_operator_upgrade(&key, namespace, &next).is_none() {
            self.operator_upgrades.lock().finish(&key);
        }
        Ok(next)
    }

    /// The member's settings, as they hold for one control plane.
    pub(super) async fn policy(&self, is_isolated: bool) -> Result<Policy, Problem> {
        let policy = &self.cx.settings.control_planes;
        Ok(Policy { denied_networks: policy.denied_to(&self.networks.get().await?, is_isolated), ..policy.clone() })
    }

    /// Until the tunnel or the gateway is in use, its images follow the Release, which may have named none at creation.
    fn choose_network_images(&self, plane: &LocalControlPlane, record: &Record, next: &mut Assignment) {
        let (offered, programs) = (self.releases.images(&self.cx, next.version), &mut next.programs);
        if !has_tunnel(plane) || programs.konnectivity_server.is_empty() {
            (programs.konnectivity_server, programs.konnectivity_agent) =
                (offered.konnectivity_server, offered.konnectivity_agent);
        }
        if record.host.is_none() || programs.haproxy.is_empty() {
            programs.haproxy = offered.haproxy;
        }
    }

    async fn first(
        &self,
        plane: &LocalControlPlane,
        namespace: &str,
        record: &Record,
        version: Version,
    ) -> Result<Assignment, Error> {
        if record.keys.is_none() {
            gates::before_operator(&self.cx, plane, namespace).await?;
        }
        let (programs, policy) = (self.programs_for(record, version).await?, &self.cx.settings.control_planes);
        Ok(Assignment::new(plane.uid().unwrap_or_default(), version, programs, policy.clone()))
    }

    /// Sets the version and its programs. Returns why `spec.version` is refused, or has to wait.
    async fn choose_version(
        &self,
        plane: &LocalControlPlane,
        namespace: &str,
        record: &Record,
        next: &mut Assignment,
    ) -> Result<Option<Problem>, Error> {
        let (cx, wanted) = (&self.cx, wanted_version(plane)?);
        let Programs { etcd, api_server, controller_manager, scheduler, .. } = &next.programs;
        let have_moved = ![etcd, api_server, controller_manager, scheduler].iter().all(|it| cx.runtime.exists(it));
        if next.version != wanted {
            let programs = self.programs_for(record, wanted).await;
            match self.admit(plane, namespace, programs.as_ref().err()).await {
                Ok(started) => {
                    (next.version, next.programs, next.upgrade_started, next.handover) =
                        (wanted, programs?, started, None)
                }
                Err(Error::Blocked(problem)) => return Ok(Some(problem)),
                Err(error) => return Err(error),
            }
        } else if record.version != Some(wanted) || have_moved {
            // Until a version has been rolled out, a corrected Release takes effect.
            if let Ok(programs) = self.programs_for(record, wanted).await {
                (next.programs, next.handover) = (programs, None);
            }
        }
        Ok(None)
    }

    async fn choose_etcd(&self, record: &Record, before: Option<&Assignment>, next: &mut Assignment) {
        let runtime = &self.cx.runtime;
        // The record may have caught up since the programs were chosen.
        if let Some((since, served)) = &record.etcd
            && runtime.exists(served)
            && next.version <= *since
        {
            next.programs.etcd.clone_from(served);
        }
        // Restarting etcd can fail the writes that are under way, so a mere copy of it does not replace it.
        if let Some(before) = before
            && runtime.is_same_program(&before.programs.etcd, &next.programs.etcd).await
        {
            next.programs.etcd.clone_from(&before.programs.etcd);
        }
    }

    /// Replaces the operator if that is due. Returns the problem if the one that stays would ignore a field.
    async fn choose_operator(
        &self,
        plane: &LocalControlPlane,
        namespace: &str,
        next: &mut Assignment,
    ) -> Option<Problem> {
        let (key, now) = (Key::of(plane), Timestamp::now());
        let wanted = self.releases.operator(&self.cx, next.version).await.ok()?;
        if wanted.is_in(&next.programs) && !wanted.is_pinned {
            return None;
        }
        let capabilities = self.capabilities(&key, namespace, next).unwrap_or_else(Capabilities::unreported);
        let ignored = capabilities.ignored_fields(&plane.spec);
        let is_inadequate = !ignored.is_empty() || !self.cx.runtime.exists(&next.programs.operator);
        match operator_upgrade::step(&next.programs, &wanted, is_inadequate) {
            Step::Keep => return (!ignored.is_empty()).then(|| operator_upgrade::too_old(&wanted.program, &ignored)),
            // Its next status says whether this generation needs a rollout.
            Step::ReplaceInTurn
                if operator_upgrade::is_behind(plane) && self.cx.runtime.is_operator_running(namespace) =>
            {
                self.operator_upgrades.lock().finish(&key);
                return None;
            }
            Step::ReplaceInTurn if !self.operator_upgrades.lock().start_or_wait(&key, now) => return None,
            Step::ReplaceInTurn | Step::ReplaceNow => wanted.put_in(&mut next.programs),
        }
        tracing::info!(object = %key, operator = wanted.program, "replacing the operator");
        next.handover = Some(operator_upgrade::handover(plane, !ignored.is_empty(), now));
        None
    }

    /// What the operator of `assignment` has reported, if it has.
    fn capabilities(&self, key: &Key, namespace: &str, assignment: &Assignment) -> Option<Capabilities> {
        self.cached::<Capabilities>(namespace).filter(|it| it.revision == assignment.operator_revision(key))
    }

    /// When the operator was replaced, if the new one has not reported yet.
    fn running_operator_upgrade(&self, key: &Key, namespace: &str, assignment: &Assignment) -> Option<Timestamp> {
        let started = assignment.handover.as_ref()?.started;
        self.capabilities(key, namespace, assignment).is_none().then_some(started)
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
        let change = classify(&record, wanted, plane.spec.replicas, unavailable)?;
        if change == VersionChange::NothingToReplace {
            return Ok(None);
        }
        let (key, now) = (Key::of(plane), Timestamp::now());
        if !self.upgrades.lock().start_or_wait(&key, now) {
            let limit = self.cx.settings.control_planes.max_concurrent_upgrades;
            let message = format!("The upgrade to {wanted} waits its turn: this member runs at most {limit} at once");
            return Err(Problem::new(Reason::UpgradeWaiting, message).into());
        }
        if change == VersionChange::Minor {
            gates::before_minor_upgrade(&self.cx, plane, namespace).await?;
        }
        self.upgrades.lock().resume(key, now);
        Ok(Some(now))
    }

    /// Finds the upgrades that an earlier manager started.
    pub(super) fn resume_upgrades(&self) {
        for stored in self.config_maps.filter(|stored| stored.name_any() == Assignment::NAME) {
            let key = own_namespace::control_plane_of(&self.cx.namespaces, &*stored);
            let key = key.filter(|key| self.cx.control_planes.get(key).is_some_and(|plane| !is_deleting(&*plane)));
            let (Some(key), Some(namespace), Ok(assignment)) = (key, stored.namespace(), Assignment::parse(&stored))
            else {
                continue;
            };
            if let Some(started) = self.running_operator_upgrade(&key, &namespace, &assignment) {
                self.operator_upgrades.lock().resume(key.clone(), started);
            }
            if let Some(started) = self.cached(&namespace).and_then(|record| running_upgrade(&assignment, &record)) {
                self.upgrades.lock().resume(key, started);
            }
        }
    }
}

#[derive(Debug, PartialEq)]
enum VersionChange {
    /// The first start has not finished, or an upgrade is being taken back.
    NothingToReplace,
    Patch,
    Minor,
}

/// `unavailable` is why the member cannot run `wanted`.
fn classify(
    record: &Record,
    wanted: Version,
    replicas: i32,
    unavailable: Option<&Problem>,
) -> Result<VersionChange, Problem> {
    match (record.refuses(wanted), unavailable, record.version.filter(|running| *running != wanted)) {
        (Some(refusal), Some(also), _) => {
            Err(Problem::new(refusal.reason, format!("{}. {}", refusal.message, also.message)))
        }
        (Some(refusal), None, _) => Err(refusal),
        (None, Some(problem), _) => Err(problem.clone()),
        (None, None, None) => Ok(VersionChange::NothingToReplace),
        (None, None, Some(_)) if replicas == 0 => Err(Problem::new(
            Reason::UpgradeWaiting,
            format!("The upgrade to {wanted} starts once spec.replicas is above 0"),
        )),
        (None, None, Some(running)) if running.minor == wanted.minor => Ok(VersionChange::Patch),
        (None, None, Some(_)) => Ok(VersionChange::Minor),
    }
}

/// The spec does not tell: the operator may be too old for a tunnel, or run processes.
fn has_tunnel(plane: &LocalControlPlane) -> bool {
    plane.status.as_ref().is_some_and(|status| status.tunnel_endpoint.is_some())
}

/// Only a control plane that has never started has no record. One that cannot be read would admit any version.
fn read_record(stored: Option<&ConfigMap>) -> Result<Record, Problem> {
    stored.map_or(Ok(Record::default()), Record::parse)
}

/// When the upgrade started, if it has not finished.
fn running_upgrade(assignment: &Assignment, record: &Record) -> Option<Timestamp> {
    assignment.upgrade_started.filter(|_| record.version != Some(assignment.version))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(text: &str) -> Version {
        text.parse().unwrap()
    }

    #[test]
    fn only_an_upgrade_of_a_running_control_plane_needs_a_turn() {
        let change = |running: &str, wanted, replicas| {
            classify(&Record::served_by(running.parse().ok()), version(wanted), replicas, None).map_err(|it| it.reason)
        };
        assert_eq!(change("", "1.34.3", 0), Ok(VersionChange::NothingToReplace));
        assert_eq!(change("1.33.4", "1.33.4", 1), Ok(VersionChange::NothingToReplace));
        assert_eq!(change("1.33.4", "1.33.5", 1), Ok(VersionChange::Patch));
        assert_eq!(change("1.33.4", "1.34.3", 1), Ok(VersionChange::Minor));
        assert_eq!(change("1.33.4", "1.34.3", 0), Err(Reason::UpgradeWaiting));
        assert_eq!(change("1.34.3", "1.33.4", 1), Err(Reason::DowngradeRefused));
    }

    #[test]
    fn a_version_that_is_refused_and_unavailable_gets_both_messages() {
        let (record, absent) =
            (Record::served_by(Some(version("1.33.4"))), Problem::new(Reason::VersionUnavailable, "Absent"));
        let problem = |wanted| classify(&record, version(wanted), 1, Some(&absent)).unwrap_err();
        assert_eq!(problem("1.34.0"), absent);
        assert!(
            problem("1.35.0").reason == Reason::VersionSkipRefused && problem("1.35.0").message.ends_with(". Absent")
        );
    }

    #[test]
    fn an_unreadable_record_admits_no_version() {
        assert_eq!(read_record(None), Ok(Record::default()));
        assert_eq!(read_record(Some(&ConfigMap::default())).unwrap_err().reason, Reason::Unreadable);
    }
}
