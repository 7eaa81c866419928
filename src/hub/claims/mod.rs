//! Claims: the hub Namespaces that hold project names.

mod locks;
pub mod superseded;

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{DeleteParams, PartialObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

pub use self::locks::NameLocks;
use super::Hub;
use super::members::Link;
use crate::api::names::{
    CLAIM_LABEL, CLAIM_MEMBER, CLAIM_MEMBER_UID, CLAIM_PROJECT_UID, CLAIM_SUPERSEDES, PROJECT_UID_LABEL, SUSPENDED,
};
use crate::reconcile::{Seen, follow_changes};
use crate::view::{Claim, HubName};

/// Annotation of a claim without a project: when a create last set out for the member.
const ATTEMPTED: &str = "fleet.airfield.dev/attempted";

pub async fn follow_namespaces(hub: Arc<Hub>, synced: CancellationToken) {
    let hub_uid = hub.view.read().hub_uid().to_owned();
    let api = Api::<PartialObjectMeta<Namespace>>::all(hub.client.clone());
    follow_changes(api, Default::default(), |seen| {
        let (name, state) = match seen {
            Seen::Present(namespace) => (namespace.name_any(), Some(meaning(&namespace, &hub_uid))),
            Seen::Gone(key) => (key.name, None),
            Seen::Synced => return synced.cancel(),
        };
        hub.view.write(|fleet| fleet.set_hub_name(&name, state));
        hub.queue.push(&name);
    })
    .await;
}

fn meaning(namespace: &impl ResourceExt, hub_uid: &str) -> HubName {
    let annotation = |key| namespace.annotations().get(key).cloned();
    let labelled = namespace.labels().get(CLAIM_LABEL).is_some_and(|value| value == "true");
    let claimed_for = annotation(CLAIM_MEMBER_UID).filter(|_| labelled);
    let made_for = namespace.labels().get(PROJECT_UID_LABEL);
    let Some(member_uid) = claimed_for.clone().or(made_for.map(|_| hub_uid.to_owned())) else {
        return HubName::Foreign;
    };
    let created = namespace.creation_timestamp().map(|time| time.0).unwrap_or_default();
    HubName::Claimed(Claim {
        member: annotation(CLAIM_MEMBER).unwrap_or_default(),
        member_uid,
        project_uid: made_for.cloned().or(annotation(CLAIM_PROJECT_UID)),
        supersedes: annotation(CLAIM_SUPERSEDES).iter().flat_map(|uids| uids.split(',')).map(str::to_owned).collect(),
        recorded: claimed_for.is_some() && (made_for.is_none() || annotation(CLAIM_PROJECT_UID).is_some()),
        holds_data: made_for.is_some(),
        suspended: annotation(SUSPENDED).is_some_and(|value| value == "true"),
        terminating: namespace.meta().deletion_timestamp.is_some(),
        attempted: annotation(ATTEMPTED).and_then(|time| time.parse().ok()).unwrap_or(created),
        namespace_uid: namespace.uid().unwrap_or_default(),
        namespace_version: namespace.resource_version().unwrap_or_default(),
    })
}

impl Hub {
    fn namespaces(&self) -> Api<Namespace> {
        Api::all(self.client.clone())
    }

    /// Makes the claim, or brings `existing` up to date. Fails with 409 if the hub knows better.
    /// It returns once the view shows the result.
    pub(super) async fn write_claim(
        &self,
        name: &str,
        existing: Option<&Claim>,
        member: &Link,
        project_uid: Option<&str>,
    ) -> kube::Result<()> {
        let attempted = project_uid.is_none().then(|| Timestamp::now().to_string());
        let mut annotations = json!({
            CLAIM_MEMBER: member.name, CLAIM_MEMBER_UID: member.uid, CLAIM_PROJECT_UID: project_uid, ATTEMPTED: attempted,
        });
        // In the same write, so that a rebuilt hub never binds a suspended project's users.
        if project_uid.is_some_and(|uid| self.members.records_suspension(&member.uid, uid)) {
            annotations[SUSPENDED] = "true".into();
        }
        let written = match existing {
            Some(claim) => self.patch_claim(name, claim, json!("true"), annotations).await?,
            None => {
                annotations.as_object_mut().into_iter().for_each(|all| all.retain(|_, value| !value.is_null()));
                let metadata = json!({"name": name, "labels": {CLAIM_LABEL: "true"}, "annotations": annotations});
                let namespace =
                    serde_json::from_value(json!({"metadata": metadata})).map_err(kube::Error::SerdeError)?;
                self.namespaces().create(&PostParams::default(), &namespace).await?
            }
        };
        let version = |text: Option<&str>| text.and_then(|text| text.parse::<u64>().ok());
        let wanted = version(written.metadata.resource_version.as_deref());
        let shown = |claim: &Claim| version(Some(&claim.namespace_version)) >= wanted;
        self.view.until(|fleet| fleet.claim(name).is_some_and(shown).then_some(())).await;
        Ok(())
    }

    pub(super) async fn suspend(&self, name: &str, claim: &Claim) -> kube::Result<()> {
        self.patch_claim(name, claim, json!("true"), json!({SUSPENDED: "true"})).await.map(drop)
    }

    /// Frees the name. A namespace that holds a project's contents is left to its manager.
    pub(super) async fn release_claim(&self, name: &str, claim: &Claim) -> kube::Result<()> {
        tracing::info!(project = name, "releasing the name");
        if claim.holds_data {
            let cleared = json!({CLAIM_MEMBER: null, CLAIM_MEMBER_UID: null, CLAIM_PROJECT_UID: null});
            return self.patch_claim(name, claim, Value::Null, cleared).await.map(drop);
        }
        let (uid, resource_version) = (Some(claim.namespace_uid.clone()), Some(claim.namespace_version.clone()));
        let options = DeleteParams::default().preconditions(Preconditions { uid, resource_version });
        self.namespaces().delete(name, &options).await.map(drop)
    }

    async fn patch_claim(
        &self,
        name: &str,
        claim: &Claim,
        label: Value,
        annotations: Value,
    ) -> kube::Result<Namespace> {
        let metadata = json!({"resourceVersion": claim.namespace_version, "labels": {CLAIM_LABEL: label}, "annotations": annotations});
        self.namespaces().patch(name, &PatchParams::default(), &Patch::Merge(json!({"metadata": metadata}))).await
    }
}
