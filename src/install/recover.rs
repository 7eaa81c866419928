//! Brings a project whose member is lost back on another member, from its backups. Every step can be repeated.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::{DynamicObject, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::member::{self, Hub, cluster_uid, uid_of};
use super::{api_of, poll};
use crate::api::backup::{BACKUP_TARGET, RESTORE_GRANT};
use crate::api::conditions::{self, READY};
use crate::api::member::Member;
use crate::api::names::{self, CLAIM_MEMBER, CLAIM_MEMBER_UID, CLAIM_PROJECT_UID, CLAIM_SUPERSEDES, SYSTEM_NAMESPACE};
use crate::api::project::LocalProject;
use crate::backup::{self, Archive, BackupId, Contents};

/// Annotation of a recovered project: the UID of the one whose backups it came from.
const RECOVERED_FROM: &str = "airfield.dev/recovered-from";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0:?} cannot be a project's name")]
    BadName(String),
    #[error("the cluster to recover on is not a ready member of this hub; see `kubectl get members`")]
    NotMember,
    #[error("project {project} is on member {member}, which is ready; only a project on a lost member is recovered")]
    NotLost { project: String, member: String },
    #[error(
        "the name {0} is in use, on the hub or on the member to recover on, by something other than the lost project"
    )]
    NameTaken(String),
    #[error("the member has no Secret {SYSTEM_NAMESPACE}/{BACKUP_TARGET}; give it the lost member's")]
    NoTarget,
    #[error("the backup target holds no usable backup of project {0}{1}")]
    NoBackup(String, String),
    #[error(transparent)]
    Backup(#[from] backup::Error),
    #[error(transparent)]
    Member(#[from] member::Error),
    #[error(transparent)]
    Install(#[from] super::Error),
    #[error(transparent)]
    Kube(#[from] kube::Error),
}

/// What a recovery will do. Making it changes nothing.
pub struct Recovery {
    hub: Client,
    target: Client,
    project: String,
    pub member: String,
    member_uid: String,
    /// The UIDs that the project has had before.
    former: Vec<String>,
    /// The newest backup of all, which says what the project was.
    latest: Contents,
    /// The newest whole backup of each control plane.
    pub backups: BTreeMap<String, (BackupId, Contents)>,
    pub warnings: Vec<String>,
}

impl Recovery {
    pub async fn plan(hub: Client, target: Client, project: &str) -> Result<Self, Error> {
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
        if let Some(claim) = Api::<Namespace>::all(hub.clone()).get_opt(project).await? {
            let annotation = |key| claim.annotations().get(key).map_or("", String::as_str);
            let holder = annotation(CLAIM_MEMBER_UID);
            if let Some(alive) = ready(holder).filter(|_| holder != member_uid || resumed.is_none()) {
                return Err(Error::NotLost { project: project.to_owned(), member: alive.name_any() });
            } else if holder.is_empty() || claim.metadata.deletion_timestamp.is_some() {
                return Err(Error::NameTaken(project.to_owned()));
            }
            former = annotation(CLAIM_SUPERSEDES)
                .split(',')
                .chain([annotation(CLAIM_PROJECT_UID)])
                .map(str::to_owned)
                .collect();
            former.extend(resumed.cloned().filter(|_| holder == member_uid));
            former.retain(|uid| !uid.is_empty() && Some(uid) != begun.as_ref().and_then(|it| it.metadata.uid.as_ref()));
            former.sort();
            former.dedup();
        }
        let occupied = Api::<Namespace>::all(target.clone()).get_opt(project).await?;
        let occupied = occupied.is_some_and(|namespace| !namespace.labels().contains_key(names::CLAIM_LABEL));
        if (begun.is_some() || occupied) && resumed.is_none_or(|uid| !former.contains(uid)) {
            return Err(Error::NameTaken(project.to_owned()));
        }

        let secret = Api::<Secret>::namespaced(target.clone(), SYSTEM_NAMESPACE).get_opt(BACKUP_TARGET).await?;
        let archive = Archive::open(&secret.ok_or(Error::NoTarget)?)?;
        let (project, latest, backups, warnings) =
            (project.to_owned(), Contents::default(), BTreeMap::new(), Vec::new());
        let mut recovery = Self { hub, target, project, member, member_uid, former, latest, backups, warnings };
        recovery.choose_backups(&archive).await?;
        Ok(recovery)
    }

    async fn choose_backups(&mut self, archive: &Archive) -> Result<(), Error> {
        for id in archive.list(&self.project).await?.into_iter().rev() {
            // A control plane that the newest backup does not list had been deleted.
            let listed = self.backups.is_empty() || self.latest.control_planes.contains(&id.control_plane);
            if !listed || self.backups.contains_key(&id.control_plane) {
                continue;
            }
            let checked = async {
                let manifest = archive.manifest(&id).await?;
                // With no claim to say which project of that name was lost, it is the last one.
                if !self.former.is_empty() && !self.former.contains(&manifest.contents.project_uid) {
                    return Ok(None);
                }
                archive.verify(&id, &manifest).await.map(|()| Some(manifest.contents))
            };
            match checked.await {
                Ok(None) => {}
                Ok(Some(contents)) => {
                    if self.former.is_empty() {
                        self.former.push(contents.project_uid.clone());
                    }
                    if self.backups.is_empty() {
                        self.latest = contents.clone();
                    }
                    self.backups.insert(id.control_plane.clone(), (id, contents));
                }
                Err(error @ (backup::Error::Damaged { .. } | backup::Error::Unreadable(_))) => {
                    self.warnings.push(error.to_string());
                }
                Err(error) => return Err(error.into()),
            }
        }
        if self.backups.is_empty() {
            let cause = self.warnings.first().map(|warning| format!("; {warning}")).unwrap_or_default();
            return Err(Error::NoBackup(self.project.clone(), cause));
        }
        let without = self.latest.control_planes.iter().filter(|name| !self.backups.contains_key(*name));
        self.warnings.extend(without.map(|name| format!("control plane {name} has no backup, and does not come back")));
        Ok(())
    }

    pub async fn run(&self) -> Result<(), Error> {
        let (name, projects) = (&self.project, Api::<LocalProject>::all(self.target.clone()));
        let mut project = self.latest.project.clone();
        project["spec"]["member"] = json!(self.member);
        project["metadata"]["annotations"][RECOVERED_FROM] = json!(self.latest.project_uid);
        project["metadata"]["annotations"].as_object_mut().and_then(|all| all.remove(names::CLAIM_OUTCOME));
        // Until its restored one exists, the project must not ask for a control plane of its own.
        let own = project["spec"].as_object_mut().and_then(|spec| spec.remove("controlPlane"));
        self.create(project).await?;
        self.move_claim(&projects.get(name).await?.uid().unwrap_or_default()).await?;

        let has_namespace = async || Ok(projects.get(name).await?.status.and_then(|status| status.namespace));
        poll("the member's manager to make the project's namespace", has_namespace).await?;
        let grant = json!({"metadata": {"annotations": {RESTORE_GRANT: self.former.join(",")}}});
        Api::<Namespace>::all(self.target.clone()).patch(name, &PatchParams::default(), &Patch::Merge(grant)).await?;
        for (id, contents) in self.backups.values() {
            let mut plane = contents.control_plane.clone();
            plane["metadata"]["namespace"] = json!(name);
            (plane["spec"]["version"], plane["spec"]["restoreFrom"]) = (json!(contents.version), json!(id.to_string()));
            self.create(plane).await?;
        }
        for mut config in self.latest.bootstrap_configs.iter().cloned() {
            config["metadata"]["namespace"] = json!(name);
            self.create(config).await?;
        }
        if let Some(mut own) = own {
            own.as_object_mut().and_then(|spec| spec.remove("restoreFrom"));
            projects
                .patch(name, &PatchParams::default(), &Patch::Merge(json!({"spec": {"controlPlane": own}})))
                .await?;
        }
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

fn is_ready(member: &Member) -> bool {
    member.status.as_ref().is_some_and(|status| conditions::is_true(&status.conditions, READY))
}
