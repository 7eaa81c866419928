//! Adds members to a hub, and takes them away.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret, ServiceAccount};
use kube::api::{DeleteParams, DynamicObject, ListParams, Preconditions};
use kube::{Api, Client, ResourceExt};

use super::registration::{self, Endpoint};
use super::{apply, manifests, poll, secret_grants};
use crate::api::claim::{CLAIM_LABEL, Claim, RELEASED};
use crate::api::conditions::{self, Condition, ConditionStatus, READY};
use crate::api::member::Member;
use crate::api::names::{CORDONED, HUB_ACCOUNT, KUBECONFIG_LABEL, SYSTEM_NAMESPACE, is_dns_label};
use crate::api::reason::Reason;
use crate::reconcile::MetadataPatch;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0:?} is not a member's name: use at most 63 lower-case letters, digits and hyphens")]
    BadName(String),
    #[error("the hub does not serve the fleet API; check that this is the hub, and that Airfield runs there")]
    NotHub(#[source] Box<kube::Error>),
    #[error("the name {0} is taken by another cluster; choose another, or remove that member first")]
    NameTaken(String),
    #[error("the hub has a Secret {SYSTEM_NAMESPACE}/{0} that is not a member's; choose another name")]
    ForeignSecret(String),
    #[error("this cluster is the member {0} already")]
    AlreadyMember(String),
    #[error("Airfield is not installed on that cluster; pass --image to install it")]
    NotInstalled,
    #[error("there is no member {0}; see `kubectl get members`")]
    NoMember(String),
    #[error("member {name} comes from {origin}; {remedy} that object instead")]
    OtherSource { name: String, origin: String, remedy: String },
    #[error("{0} is still a member; remove it first")]
    StillMember(String),
    #[error(
        "{0} was the hub itself, where a claim is the project's own namespace; add it again to delete its projects"
    )]
    OwnMember(String),
    #[error("member {name} is registered, but not ready: {reason}")]
    NotReady { name: String, reason: String },
    #[error(transparent)]
    Install(#[from] super::Error),
    #[error(transparent)]
    Kube(#[from] kube::Error),
}

/// A cluster that is to become a member.
pub struct Candidate {
    pub client: Client,
    /// How the hub reaches it.
    pub endpoint: Endpoint,
    /// The manager's image. `None` installs nothing, and so claims no field that kustomize or Helm owns.
    pub image: Option<String>,
    /// The manager's settings file. `None` keeps the one that is there.
    pub config: Option<String>,
    pub labels: BTreeMap<String, String>,
}

pub struct Added {
    /// What was put on the member.
    pub objects: Vec<DynamicObject>,
    pub lacks_crds: bool,
    pub lacks_manager: bool,
}

pub struct Hub {
    client: Client,
    /// Check everything, change nothing.
    dry_run: bool,
}

impl Hub {
    pub fn new(client: Client, dry_run: bool) -> Self {
        Self { client, dry_run }
    }

    /// Installs or upgrades the member side, registers it and waits until the hub has read it.
    pub async fn add(&self, name: &str, candidate: &Candidate) -> Result<Added, Error> {
        self.check_name(name, &cluster_uid(&candidate.client).await?).await?;
        let objects = member_side(candidate).await?;
        if self.dry_run {
            return Ok(Added { objects, lacks_crds: false, lacks_manager: false });
        }
        apply(&candidate.client, &objects).await?;
        let credential = registration::credential(&candidate.client, HUB_ACCOUNT, &candidate.endpoint).await?;
        apply(&self.client, &[registration::member_secret(name, &credential)]).await?;
        // Not a part of the apply, which would take back the labels of an earlier run.
        self.patch(
            &self.secrets(),
            name,
            candidate.labels.iter().fold(MetadataPatch::default(), |patch, (key, value)| patch.label(key, value)),
        )
        .await?;
        let ready = self.await_read(name, candidate.image.is_some()).await?;
        Ok(Added {
            objects,
            lacks_crds: ready.reason == Reason::CRDsMissing,
            lacks_manager: ready.reason.lacks_only_manager(),
        })
    }

    /// Forgets a member. Its cluster, and its claims on the hub, stay as they are.
    pub async fn remove(&self, name: &str) -> Result<(), Error> {
        let secret = self.registration(name, "delete").await?;
        self.secrets().delete(name, &self.deleting(&secret)).await?;
        Ok(())
    }

    pub async fn cordon(&self, name: &str, cordoned: bool) -> Result<(), Error> {
        self.registration(name, &format!("put the annotation {CORDONED}={cordoned} on")).await?;
        // A cordon outlives its Secret, so only "false" lifts one.
        self.patch(&self.secrets(), name, MetadataPatch::default().annotation(CORDONED, Some(&cordoned.to_string())))
            .await
    }

    /// Frees the project names that a removed member holds, and returns them.
    pub async fn release(&self, name: &str) -> Result<Vec<String>, Error> {
        let members = self.members().await?;
        if members.iter().any(|member| member.name_any() == name) {
            return Err(Error::StillMember(name.to_owned()));
        }
        let namespaces = Api::<Namespace>::all(self.client.clone());
        let mut claims = namespaces.list(&ListParams::default().labels(&format!("{CLAIM_LABEL}=true"))).await?.items;
        claims.retain(|claim| Claim::written_on(claim).is_some_and(|claim| claim.member == name));

        let own_uid = cluster_uid(&self.client).await?;
        for Claim { member_uid: uid, .. } in claims.iter().filter_map(Claim::written_on) {
            if let Some(renamed) = members.iter().find(|member| uid_of(member) == Some(&uid)) {
                return Err(Error::AlreadyMember(renamed.name_any()));
            } else if uid == own_uid {
                return Err(Error::OwnMember(name.to_owned()));
            }
        }
        for claim in claims.iter().filter(|claim| !self.dry_run && claim.metadata.deletion_timestamp.is_none()) {
            let released = MetadataPatch::for_uid(claim.uid()).annotation(RELEASED, Some("true"));
            self.patch(&namespaces, &claim.name_any(), released).await?;
            namespaces.delete(&claim.name_any(), &self.deleting(claim)).await?;
        }
        Ok(claims.iter().map(ResourceExt::name_any).collect())
    }

    async fn check_name(&self, name: &str, uid: &str) -> Result<(), Error> {
        if self.secret(name).await?.is_some_and(|secret| !is_registration(&secret)) {
            return Err(Error::ForeignSecret(name.to_owned()));
        }
        for member in self.members().await? {
            match (member.name_any() == name, uid_of(&member).map(|known| known == uid)) {
                (true, Some(false)) => return Err(Error::NameTaken(name.to_owned())),
                (false, Some(true)) => return Err(Error::AlreadyMember(member.name_any())),
                _ => {}
            }
        }
        Ok(())
    }

    async fn await_read(&self, name: &str, needs_crds: bool) -> Result<Condition, Error> {
        let members = Api::<Member>::all(self.client.clone());
        let ready = async || -> kube::Result<Option<Condition>> {
            let status = members.get_opt(name).await?.and_then(|member| member.status);
            Ok(status.and_then(|status| conditions::find(&status.conditions, READY).cloned()))
        };
        let is_read = |it: &Condition| {
            it.status == ConditionStatus::True
                || it.reason.lacks_only_manager()
                || (!needs_crds && it.reason == Reason::CRDsMissing)
        };
        match poll(name, || async { Ok(ready().await?.filter(is_read)) }).await {
            Err(super::Error::Timeout(_)) => {
                let reason = ready().await?.map_or("the server has not found it".to_owned(), |it| it.message);
                Err(Error::NotReady { name: name.to_owned(), reason })
            }
            outcome => Ok(outcome?),
        }
    }

    /// The Secret that registers `name`. `remedy` says what to do to a source of another kind.
    async fn registration(&self, name: &str, remedy: &str) -> Result<Secret, Error> {
        if let Some(secret) = self.secret(name).await?.filter(is_registration) {
            return Ok(secret);
        }
        let (name, remedy) = (name.to_owned(), remedy.to_owned());
        Err(match self.members().await?.into_iter().find(|member| member.name_any() == name) {
            Some(member) => Error::OtherSource { name, origin: member.spec.source, remedy },
            None => Error::NoMember(name),
        })
    }

    pub async fn members(&self) -> Result<Vec<Member>, Error> {
        match Api::<Member>::all(self.client.clone()).list(&ListParams::default()).await {
            Err(kube::Error::Api(status)) if [404, 503].contains(&status.code) => {
                Err(Error::NotHub(Box::new(kube::Error::Api(status))))
            }
            listed => Ok(listed?.items),
        }
    }

    async fn secret(&self, name: &str) -> Result<Option<Secret>, Error> {
        if !is_dns_label(name) {
            return Err(Error::BadName(name.to_owned()));
        }
        Ok(self.secrets().get_opt(name).await?)
    }

    fn secrets(&self) -> Api<Secret> {
        Api::namespaced(self.client.clone(), SYSTEM_NAMESPACE)
    }

    async fn patch<K>(&self, api: &Api<K>, name: &str, patch: MetadataPatch) -> Result<(), Error>
    where
        K: Clone + std::fmt::Debug + serde::de::DeserializeOwned,
    {
        patch.dry_run(self.dry_run).send(api, name).await?;
        Ok(())
    }

    /// Deletes `object` and no successor of its name.
    fn deleting(&self, object: &impl ResourceExt) -> DeleteParams {
        let preconditions = Some(Preconditions { uid: object.uid(), resource_version: None });
        DeleteParams { dry_run: self.dry_run, preconditions, ..DeleteParams::default() }
    }
}

async fn member_side(candidate: &Candidate) -> Result<Vec<DynamicObject>, Error> {
    let Some(image) = &candidate.image else {
        let accounts = Api::<ServiceAccount>::namespaced(candidate.client.clone(), SYSTEM_NAMESPACE);
        return accounts.get_opt(HUB_ACCOUNT).await?.map(|_| Vec::new()).ok_or(Error::NotInstalled);
    };
    let settings = Api::<ConfigMap>::namespaced(candidate.client.clone(), SYSTEM_NAMESPACE);
    let current = settings.get_opt("airfield-manager").await?.and_then(|map| map.data?.remove("config.yaml"));
    let config = candidate.config.clone().or(current).unwrap_or_default();
    let grants = secret_grants::for_manager(&candidate.client).await?;
    Ok([manifests::member_with(grants), manifests::member_pods(image, &config)].concat())
}

pub(super) async fn cluster_uid(client: &Client) -> kube::Result<String> {
    Ok(Api::<Namespace>::all(client.clone()).get("kube-system").await?.uid().unwrap_or_default())
}

pub(super) fn uid_of(member: &Member) -> Option<&String> {
    member.status.as_ref()?.cluster_uid.as_ref()
}

pub fn is_ready(member: &Member) -> bool {
    member.status.as_ref().is_some_and(|status| conditions::is_true(&status.conditions, READY))
}

fn is_registration(secret: &Secret) -> bool {
    secret.labels().get(KUBECONFIG_LABEL).is_some_and(|value| value == "true")
}
