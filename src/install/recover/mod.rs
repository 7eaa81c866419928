//! Brings a project whose member is lost back on another member, from its backups. Every step can be repeated.

mod choose;
mod existing;
mod last_known;

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::{DynamicObject, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::member::{self, Hub, cluster_uid, uid_of};
use super::{api_of, poll};
use crate::api::backup::{BACKUP_TARGET, RESTORE_GRANT};
use crate::api::conditions::{self, READY};
use crate::api::control_plane::LocalControlPlane;
use crate::api::member::{Member, lacks_only_manager};
use crate::api::names::{self, CLAIM_MEMBER, CLAIM_MEMBER_UID, CLAIM_PROJECT_UID, CLAIM_SUPERSEDES, SYSTEM_NAMESPACE};
use crate::api::project::{LocalProject, OWN_CONTROL_PLANE};
use crate::backup::{self, Archive, BackupId, Inventory};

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
    definition: Value,
}

/// What a recovery will do. Making it changes nothing.
pub struct Recovery {
    hub: Client,
    target: Client,
    project: String,
    pub member: String,
    member_uid: String,
    /// The UIDs that the project has had before, oldest first.
    former: Vec<String>,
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
        let ready =
            |uid: &str| members.iter().find(|member| uid_of(member).is_some_and(|it| it == uid) && is_ready(member));
        let member = ready(&member_uid).ok_or(Error::NotMember)?.name_any();
        // Present if an earlier attempt came that far.
        let begun = Api::<LocalProject>::all(target.clone()).get_metadata_opt(project).await?;
        let resumed = begun.as_ref().and_then(|begun| begun.annotations().get(RECOVERED_FROM));
        let mut former: Vec<String> = resumed.cloned().into_iter().collect();
        let claim = Api::<Namespace>::all(hub.clone()).get_opt(project).await?;
        if let Some(claim) = &claim {
            let annotation = |key| claim.annotations().get(key).map_or("", String::as_str);
            let holder = annotation(CLAIM_MEMBER_UID);
            if let Some(alive) = ready(holder).filter(|_| holder != member_uid || resumed.is_none()) {
                return Err(Error::NotLost { project: project.to_owned(), member: alive.name_any() });
            } else if members.iter().any(|it| uid_of(it).is_some_and(|uid| uid == holder) && still_serves(it)) {
                return Err(Error::StillServed(project.to_owned()));
            } else if holder.is_empty() || claim.metadata.deletion_timestamp.is_some() {
                return Err(Error::NameTaken(project.to_owned()));
            }
            let uids = annotation(CLAIM_SUPERSEDES).split(',').chain([annotation(CLAIM_PROJECT_UID)]);
            let is_former =
                |uid: &&str| !uid.is_empty() && begun.as_ref().and_then(|it| it.metadata.uid.as_deref()) != Some(uid);
            former = uids.filter(is_former).map(str::to_owned).collect();
            former.extend(resumed.cloned().filter(|uid| holder == member_uid && !former.contains(uid)));
        }
        let occupied = Api::<Namespace>::all(target.clone()).get_opt(project).await?;
        let occupied = occupied.is_some_and(|namespace| !namespace.labels().contains_key(names::CLAIM_LABEL));
        if (begun.is_some() || occupied) && resumed.is_none_or(|uid| !former.contains(uid)) {
            return Err(Error::NameTaken(project.to_owned()));
        }

        let secret = Api::<Secret>::namespaced(target.clone(), SYSTEM_NAMESPACE).get_opt(BACKUP_TARGET).await?;
        let archive = Archive::open(&secret.ok_or(Error::NoTarget)?)?;
        let listed = |key| {
            let list = begun.as_ref()?.annotations().get(key)?;
            Some(list.split(',').filter(|item| !item.is_empty()).map(str::to_owned).collect::<BTreeSet<_>>())
        };
        let (finished, deleted) = (listed(RECOVERED), listed(FOUND_DELETED).unwrap_or_default());
        let (project, (latest, control_planes, warnings)) = (project.to_owned(), Default::default());
        let mut recovery = Self {
            hub,
            target,
            project,
            member,
            member_uid,
            former,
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
        let (name, projects) = (&self.project, Api::<LocalProject>::all(self.target.clone()));
        let mut project = self.latest.project.clone().unwrap_or_default();
        project["spec"]["member"] = json!(self.member);
        project["metadata"]["annotations"][RECOVERED_FROM] = json!(self.latest.project_uid);
        project["metadata"]["annotations"][FOUND_DELETED] = json!(Vec::from_iter(self.deleted.clone()).join(","));
        for outdated in [names::CLAIM_OUTCOME, RECOVERED] {
            project["metadata"]["annotations"].as_object_mut().and_then(|all| all.remove(outdated));
        }
        // Until its restored one exists, the project must not ask for a control plane of its own.
        let own = project["spec"].as_object_mut().and_then(|spec| spec.remove("controlPlane"));
        self.create(project).await?;
        self.move_claim(&projects.get(name).await?.uid().unwrap_or_default()).await?;

        let has_namespace = async || Ok(projects.get(name).await?.status.and_then(|status| status.namespace));
        poll("the member's manager to make the project's namespace", has_namespace).await?;
        let grant = json!({"metadata": {"annotations": {RESTORE_GRANT: self.former.join(",")}}});
        Api::<Namespace>::all(self.target.clone()).patch(name, &PatchParams::default(), &Patch::Merge(grant)).await?;
        let planes = Api::<LocalControlPlane>::namespaced(self.target.clone(), name);
        for (plane, Restored { backup, definition }) in &self.control_planes {
            self.create(definition.clone()).await?;
            if planes.get(plane).await?.spec.restore_from != Some(backup.to_string()) {
                return Err(Error::InTheWay(plane.clone()));
            }
        }
        for mut config in self.latest.bootstrap_configs.iter().filter(|_| self.finished.is_none()).cloned() {
            config["metadata"]["namespace"] = json!(name);
            self.create(config).await?;
        }
        let back: BTreeSet<_> = self.finished.iter().flatten().chain(self.control_planes.keys()).cloned().collect();
        let mut patch = json!({"metadata": {"annotations": {RECOVERED: Vec::from_iter(back).join(",")}}});
        // Without its backup, the project's own control plane would start empty and with new CAs.
        if let Some((mut own, restored)) = own.zip(self.control_planes.get(OWN_CONTROL_PLANE)) {
            own.as_object_mut().and_then(|spec| spec.remove("restoreFrom"));
            own["version"] = restored.definition["spec"]["version"].clone();
            patch["spec"] = json!({"controlPlane": own});
        }
        projects.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await?;
        Ok(())
    }

    /// The hub pauses a project that its claim supersedes, should that ever show up again.
    async fn move_claim(&self, project_uid: &str) -> Result<(), Error> {
        let claims = Api::<Namespace>::all(self.hub.clone());
        // A name that is free is claimed by the hub itself.
        poll("the hub to claim the name", async || claims.get_opt(&self.project).await).await?;
        let annotations = json!({
            CLAIM_MEMBER: self.member,
            CLAIM_MEMBER_UID: self.member_uid,
            CLAIM_PROJECT_UID: project_uid,
            CLAIM_SUPERSEDES: self.former.join(","),
        });
        let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
        claims.patch(&self.project, &PatchParams::default(), &patch).await?;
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

/// Such a member is not ready, but its control planes go on serving.
fn still_serves(member: &Member) -> bool {
    let ready = member.status.as_ref().and_then(|status| conditions::find(&status.conditions, READY));
    ready.is_some_and(|ready| lacks_only_manager(&ready.reason))
}

fn is_ready(member: &Member) -> bool {
    member.status.as_ref().is_some_and(|status| conditions::is_true(&status.conditions, READY))
}
