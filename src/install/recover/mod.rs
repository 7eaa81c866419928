//! Brings a project whose member is lost back on another member, from its backups. Every step can be repeated.

mod choose;
mod existing;
mod last_known;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::{DynamicObject, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

use super::member::{self, Hub, cluster_uid, is_ready, uid_of};
use super::{api_of, poll};
use crate::api::backup::{BACKUP_TARGET, RESTORE_GRANT};
use crate::api::claim::{CLAIM_LABEL, Claim, ClaimChange};
use crate::api::conditions::{self, READY};
use crate::api::control_plane::LocalControlPlane;
use crate::api::identity::first_uid;
use crate::api::member::Member;
use crate::api::names;
use crate::api::names::SYSTEM_NAMESPACE;
use crate::api::project::{LocalProject, OWN_CONTROL_PLANE, ProjectSpec};
use crate::api::project_move::{PROTECTED, Side, Tenure};
use crate::backup::{self, Archive, BackupId, Inventory, Point};
use crate::reconcile::MetadataPatch;
use crate::reconcile::manifest::to_json;

/// Annotation of a recovered project: the UID of the one whose backups it came from.
const RECOVERED_FROM: &str = "airfield.dev/recovered-from";
/// Annotation of a project whose recovery has finished: the control planes that came back. None comes back twice.
const RECOVERED: &str = "airfield.dev/recovered-control-planes";
/// Annotation of a recovered project: the UIDs of the control planes that had been deleted, which the hub may forget.
const FOUND_DELETED: &str = "airfield.dev/deleted-before-recovery";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0:?} cannot be a project's name")]
    BadName(String),
    #[error("the cluster to recover on is not a ready member of this hub; see `kubectl get members`")]
    NotMember,
    #[error("project {project} is on member {member}, which is ready; only a project on a lost member is recovered")]
    NotLost { project: String, member: String },
    #[error("project {0} is on a member that still answers, where only the manager does not run; start that instead")]
    StillServed(String),
    #[error(
        "the name {0} is in use, on the hub or on the member to recover on, by something other than the lost project"
    )]
    NameTaken(String),
    #[error("the member has a stopped copy of project {0}; recover on another, or delete its localproject first")]
    StoppedCopy(String),
    #[error("control plane {0} exists already, and does not come from its backup; delete it to have it recovered")]
    InTheWay(String),
    #[error("the member has no Secret {SYSTEM_NAMESPACE}/{BACKUP_TARGET}; give it the lost member's")]
    NoTarget,
    #[error("the backup target holds no usable backup of project {0}{1}")]
    NoBackup(String, String),
    #[error("project {0} had been deleted; to bring it back all the same, name its control planes with --include")]
    Deleted(String),
    #[error("the project has no control plane {0:?}, and no backup of one")]
    UnknownControlPlane(String),
    #[error(transparent)]
    Backup(#[from] backup::Error),
    #[error(transparent)]
    Member(#[from] member::Error),
    #[error(transparent)]
    Install(#[from] super::Error),
    #[error(transparent)]
    Kube(#[from] kube::Error),
}

/// Control planes to take or leave out, whether or not they existed when the member was lost.
pub struct Selection {
    pub include: Vec<String>,
    pub exclude: Vec<String>,
}

pub struct Restored {
    pub backup: BackupId,
    /// Of the last change that comes back, by the lost member's clock.
    time: Option<Timestamp>,
    definition: Value,
}

/// What a recovery will do. Making it changes nothing.
pub struct Recovery {
    hub: Client,
    target: Client,
    archive: Archive,
    project: String,
    pub member: String,
    member_uid: String,
    /// The UIDs that the project has had before, oldest first.
    former: Vec<String>,
    /// Whether the lost member was moving the project to this one.
    was_arriving: bool,
    /// What an earlier run brought back, if one has finished.
    finished: Option<BTreeSet<String>>,
    /// The UIDs of the control planes that had been deleted.
    deleted: BTreeSet<String>,
    /// What the project was last.
    latest: Inventory,
    /// Those that are still to come back.
    pub control_planes: BTreeMap<String, Restored>,
    pub warnings: Vec<String>,
}

impl Recovery {
    pub async fn plan(hub: Client, target: Client, project: &str, selection: &Selection) -> Result<Self, Error> {
        if !names::is_dns_label(project) || names::is_reserved(project) {
            return Err(Error::BadName(project.to_owned()));
        }
        let (members, member_uid) = (Hub::new(hub.clone(), true).members().await?, cluster_uid(&target).await?);
        let member = members.iter().find(|member| uid_of(member) == Some(&member_uid) && is_ready(member));
        let member = member.ok_or(Error::NotMember)?.name_any();
        // Present if an earlier attempt came that far.
        let begun = Api::<LocalProject>::all(target.clone()).get_metadata_opt(project).await?;
        // A copy that has lost the project is in the way, even if a recovery made it.
        let owned = begun.as_ref().filter(|begun| Tenure::of(begun.annotations()) == Tenure::Owner);
        let resumed = owned.and_then(|begun| begun.annotations().get(RECOVERED_FROM));
        let claim = Api::<Namespace>::all(hub.clone()).get_opt(project).await?;
        let former = match &claim {
            Some(namespace) => {
                let claim = Claim::written_on(namespace).ok_or_else(|| Error::NameTaken(project.to_owned()))?;
                let attempt = Attempt { member_uid: &member_uid, project_uid: owned.map(first_uid), resumed };
                attempt.check_lost(project, &claim, &members)?;
                attempt.former_uids(&claim)
            }
            None => resumed.cloned().into_iter().collect(),
        };
        let occupied = Api::<Namespace>::all(target.clone()).get_opt(project).await?;
        let occupied = occupied.is_some_and(|namespace| !namespace.labels().contains_key(CLAIM_LABEL));
        let copy = begun.as_ref().filter(|it| former.contains(&first_uid(*it))).map(|it| Tenure::of(it.annotations()));
        let was_arriving = copy == Some(Tenure::Arriving);
        if copy == Some(Tenure::Former) {
            return Err(Error::StoppedCopy(project.to_owned()));
        } else if (begun.is_some() || occupied) && !was_arriving && resumed.is_none_or(|uid| !former.contains(uid)) {
            return Err(Error::NameTaken(project.to_owned()));
        }

        let secret = Api::<Secret>::namespaced(target.clone(), SYSTEM_NAMESPACE).get_opt(BACKUP_TARGET).await?;
        let archive = Archive::open(&secret.ok_or(Error::NoTarget)?)?;
        let listed = |key| {
            let list = owned?.annotations().get(key)?;
            Some(list.split(',').filter(|item| !item.is_empty()).map(str::to_owned).collect::<BTreeSet<_>>())
        };
        let (finished, deleted) = (listed(RECOVERED), listed(FOUND_DELETED).unwrap_or_default());
        let (project, (latest, control_planes, warnings)) = (project.to_owned(), Default::default());
        let mut recovery = Self {
            hub,
            target,
            archive: archive.clone(),
            project,
            member,
            member_uid,
            former,
            was_arriving,
            finished,
            deleted,
            latest,
            control_planes,
            warnings,
        };
        recovery.choose(&archive, selection, claim.is_some()).await?;
        Ok(recovery)
    }

    pub async fn run(&self) -> Result<(), Error> {
        self.fence().await?;
        let (name, projects) = (&self.project, Api::<LocalProject>::all(self.target.clone()));
        if self.was_arriving {
            self.await_clearing().await?;
        }
        let mut project = self.latest.project.clone().unwrap_or_default();
        project["spec"]["member"] = to_json(&self.member);
        project["metadata"]["annotations"][RECOVERED_FROM] = to_json(&self.latest.project_uid);
        project["metadata"]["annotations"][FOUND_DELETED] = to_json(&Vec::from_iter(self.deleted.clone()).join(","));
        for outdated in [names::CLAIM_OUTCOME, RECOVERED].into_iter().chain(PROTECTED) {
            project["metadata"]["annotations"].as_object_mut().and_then(|all| all.remove(outdated));
        }
        // Until its restored one exists, the project must not ask for a control plane of its own.
        let own = project["spec"].as_object_mut().and_then(|spec| spec.remove("controlPlane"));
        self.create(project).await?;
        self.move_claim(&first_uid(&projects.get(name).await?)).await?;

        let has_namespace = async || Ok(projects.get(name).await?.status.and_then(|status| status.namespace));
        poll("the member's manager to make the project's namespace", has_namespace).await?;
        let grant = MetadataPatch::default().annotation(RESTORE_GRANT, Some(&self.former.join(",")));
        grant.send(&Api::<Namespace>::all(self.target.clone()), name).await?;
        // First, because control planes and bootstrap configs name them.
        self.create_once(&self.latest.sources).await?;
        let planes = Api::<LocalControlPlane>::namespaced(self.target.clone(), name);
        for (plane, Restored { backup, definition, .. }) in &self.control_planes {
            self.create(definition.clone()).await?;
            let from = planes.get(plane).await?.spec.restore_from.as_deref().and_then(Point::parse);
            if from.and_then(|point| point.backup).as_ref() != Some(backup) {
                return Err(Error::InTheWay(plane.clone()));
            }
        }
        self.create_once(&self.latest.bootstrap_configs).await?;
        let back: BTreeSet<_> = self.finished.iter().flatten().chain(self.control_planes.keys()).cloned().collect();
        let finished = MetadataPatch::default().annotation(RECOVERED, Some(&Vec::from_iter(back).join(",")));
        let mut patch = BTreeMap::from([("metadata", to_json(&finished))]);
        // Without its backup, the project's own control plane would start empty and with new CAs.
        if let Some((mut own, restored)) = own.zip(self.control_planes.get(OWN_CONTROL_PLANE)) {
            own.as_object_mut().and_then(|spec| spec.remove("restoreFrom"));
            own["version"] = restored.definition["spec"]["version"].clone();
            let spec = ProjectSpec { control_plane: Some(own), ..ProjectSpec::default() };
            patch.insert("spec", to_json(&spec));
        }
        projects.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await?;
        Ok(())
    }

    /// Tells the target that the project lives here now. Its old copies stop when they read that, with or without a hub.
    async fn fence(&self) -> Result<(), Error> {
        // The lost member's clock may have been ahead, and what comes back must not count as uploaded afterwards.
        let time = self
            .control_planes
            .values()
            .filter_map(|it| it.time)
            .fold(Timestamp::now().max(self.latest.time), Ord::max);
        for uid in &self.former {
            let to = Side { name: self.member.clone(), uid: self.member_uid.clone() };
            self.archive.record_recovery(&self.project, uid, to, time).await?;
        }
        Ok(())
    }

    /// The recovery has ended the move, so the member's manager deletes what it had copied.
    async fn await_clearing(&self) -> Result<(), Error> {
        let (projects, namespaces) =
            (Api::<LocalProject>::all(self.target.clone()), Api::<Namespace>::all(self.target.clone()));
        let is_gone = async || {
            let (project, home) = (projects.get_opt(&self.project).await?, namespaces.get_opt(&self.project).await?);
            Ok((project.is_none() && home.is_none_or(|it| it.labels().contains_key(CLAIM_LABEL))).then_some(()))
        };
        Ok(poll("the member's manager to delete the copy of the unfinished move", is_gone).await?)
    }

    /// The hub pauses a project that its claim supersedes, should that ever show up again.
    async fn move_claim(&self, project_uid: &str) -> Result<(), Error> {
        let claims = Api::<Namespace>::all(self.hub.clone());
        // A name that is free is claimed by the hub itself.
        poll("the hub to claim the name", async || claims.get_opt(&self.project).await).await?;
        let change = ClaimChange::assign(&self.member, &self.member_uid, Some(project_uid), Timestamp::now());
        let change = change.superseding(&self.former).with_other_member(None);
        MetadataPatch::default().claim(change).send(&claims, &self.project).await?;
        Ok(())
    }

    /// Not after a recovery has finished, since they may have been deleted on purpose.
    async fn create_once(&self, objects: &[Value]) -> Result<(), Error> {
        for mut object in objects.iter().filter(|_| self.finished.is_none()).cloned() {
            object["metadata"]["namespace"] = to_json(&self.project);
            self.create(object).await?;
        }
        Ok(())
    }

    async fn create(&self, object: Value) -> Result<(), Error> {
        let object: DynamicObject = serde_json::from_value(object).map_err(kube::Error::SerdeError)?;
        match api_of(&self.target, &object)?.create(&PostParams::default(), &object).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
            created => Ok(created.map(drop)?),
        }
    }
}

/// A recovery on one member, and what an earlier run left there.
struct Attempt<'a> {
    member_uid: &'a str,
    /// The UID of the project that the earlier run made.
    project_uid: Option<String>,
    /// The UID of the project that it was recovering.
    resumed: Option<&'a String>,
}

impl Attempt<'_> {
    /// Two live copies of a control plane must not exist, so the member that holds the name has to be lost.
    fn check_lost(&self, project: &str, claim: &Claim, members: &[Member]) -> Result<(), Error> {
        let is_own_earlier_run = claim.member_uid == self.member_uid && self.resumed.is_some();
        match members.iter().find(|member| uid_of(member) == Some(&claim.member_uid)) {
            Some(holder) if is_ready(holder) && !is_own_earlier_run => {
                Err(Error::NotLost { project: project.to_owned(), member: holder.name_any() })
            }
            Some(holder) if still_serves(holder) => Err(Error::StillServed(project.to_owned())),
            _ if claim.terminating => Err(Error::NameTaken(project.to_owned())),
            _ => Ok(()),
        }
    }

    /// The UIDs that the project has had before, oldest first.
    fn former_uids(&self, claim: &Claim) -> Vec<String> {
        let mut former: Vec<_> = claim.supersedes.iter().chain(&claim.project_uid).cloned().collect();
        former.retain(|uid| !uid.is_empty() && self.project_uid.as_ref() != Some(uid));
        former.extend(self.resumed.cloned().filter(|uid| claim.member_uid == self.member_uid && !former.contains(uid)));
        former
    }
}

/// Such a member is not ready, but its control planes go on serving.
fn still_serves(member: &Member) -> bool {
    let ready = member.status.as_ref().and_then(|status| conditions::find(&status.conditions, READY));
    ready.is_some_and(|ready| ready.reason.lacks_only_manager())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const FIRST_RUN: Attempt = Attempt { member_uid: "new", project_uid: None, resumed: None };

    fn claim(member_uid: &str, project_uid: &str, supersedes: &[&str]) -> Claim {
        let supersedes = supersedes.iter().map(ToString::to_string).collect();
        Claim { member_uid: member_uid.into(), project_uid: Some(project_uid.into()), supersedes, ..Claim::default() }
    }

    fn member(uid: &str, ready: &str, reason: &str) -> [Member; 1] {
        let conditions = json!([{"type": READY, "status": ready, "reason": reason}]);
        let status = json!({"clusterUid": uid, "projects": 0, "controlPlanes": 0, "conditions": conditions});
        let spec = json!({"source": "", "cordoned": false});
        [serde_json::from_value(json!({"metadata": {"name": uid}, "spec": spec, "status": status})).unwrap()]
    }

    #[test]
    fn only_a_project_whose_member_is_lost_is_recovered() {
        let check = |members: &[Member]| FIRST_RUN.check_lost("shop", &claim("old", "p1", &[]), members);
        assert!(check(&[]).is_ok() && check(&member("old", "False", "Unreachable")).is_ok());
        assert!(matches!(check(&member("old", "True", "Connected")), Err(Error::NotLost { .. })));
        assert!(matches!(check(&member("old", "False", "ManagerNotRunning")), Err(Error::StillServed(_))));
    }

    #[test]
    fn a_second_run_goes_on_with_the_same_former_uids() {
        assert_eq!(FIRST_RUN.former_uids(&claim("old", "p2", &["p1"])), ["p1", "p2"]);
        let lost = "p2".to_owned();
        let second = Attempt { member_uid: "new", project_uid: Some("p3".into()), resumed: Some(&lost) };
        let (moved, members) = (claim("new", "p3", &["p1", "p2"]), member("new", "True", "Connected"));
        assert!(
            second.check_lost("shop", &moved, &members).is_ok()
                && FIRST_RUN.check_lost("shop", &moved, &members).is_err()
        );
        assert_eq!(second.former_uids(&moved), ["p1", "p2"]);
        assert_eq!(second.former_uids(&claim("new", "p3", &[])), ["p2"], "a rebuilt hub claimed the new project");
    }
}
