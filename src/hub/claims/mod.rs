//! Follows and writes the claims on project names.

pub mod superseded;

use std::collections::HashMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{DeleteParams, ObjectMeta, PartialObjectMeta, PostParams, Preconditions};
use kube::{Api, ResourceExt};

use super::members::Link;
use super::state::Hub;
use crate::api::claim::{CLAIM_LABEL, Claim, ClaimChange, HubName};
use crate::reconcile::manifest::{named, string_map};
use crate::reconcile::{MetadataPatch, Seen, follow_changes};

/// The first list goes to `listed` as a whole, and later changes to the view.
pub async fn follow_namespaces(hub: &Hub, listed: impl FnOnce(HashMap<String, HubName>)) {
    let mut first = Some((HashMap::new(), listed));
    let hub_uid = hub.view.read().names().hub_uid().to_owned();
    let api = Api::<PartialObjectMeta<Namespace>>::all(hub.client.clone());
    follow_changes(api, Default::default(), |seen| {
        let (name, namespace) = match seen {
            Seen::Present(namespace) => (namespace.name_any(), Some(namespace)),
            Seen::Gone(key) => (key.name, None),
            Seen::Synced => return first.take().into_iter().for_each(|(names, listed)| listed(names)),
        };
        let state = namespace.as_ref().map(|namespace| HubName::of(namespace, &hub_uid));
        // First, so that whoever finds a claim in the view finds its labels too.
        hub.namespaces.set(&name, namespace.map(|namespace| namespace.metadata));
        if let Some((names, _)) = &mut first {
            names.remove(&name);
            return names.extend(state.map(|state| (name, state)));
        }
        hub.view.write(|fleet| fleet.set_hub_name(&name, state));
        [&hub.queue, &hub.requests, &hub.connections].into_iter().for_each(|queue| queue.push(&name));
        hub.namespaces.announce();
    })
    .await;
}

impl Hub {
    fn namespace_api(&self) -> Api<Namespace> {
        Api::all(self.client.clone())
    }

    /// Makes the claim, or writes it on the Namespace of this `version`. Fails with 409 if that has changed since.
    /// It returns once the view shows the result.
    pub(super) async fn write_claim(
        &self,
        name: &str,
        version: Option<String>,
        member: &Link,
        project_uid: Option<&str>,
    ) -> kube::Result<()> {
        let mut change = ClaimChange::assign(&member.name, &member.uid, project_uid, Timestamp::now());
        // In the same write, so that a rebuilt hub never binds a suspended project's users.
        if project_uid.is_some_and(|uid| self.members.records_suspension(&member.uid, uid)) {
            change = change.suspending();
        }
        let written = match version {
            Some(_) => {
                let patch = MetadataPatch::at_version(version).claim(change).label(CLAIM_LABEL, "true");
                patch.send(&self.namespace_api(), name).await?
            }
            None => {
                let (labels, annotations) = (Some(string_map([(CLAIM_LABEL, "true")])), Some(change.annotations()));
                let namespace =
                    Namespace { metadata: ObjectMeta { labels, annotations, ..named("", name) }, ..Default::default() };
                self.namespace_api().create(&PostParams::default(), &namespace).await?
            }
        };
        self.claim_shown(name, &written).await;
        Ok(())
    }

    /// Fails with 409 if the Namespace has changed since `claim` was read. It returns once the view shows the result.
    pub(super) async fn change_claim(
        &self,
        name: &str,
        claim: &Claim,
        change: ClaimChange,
        without_labels: &[&str],
    ) -> kube::Result<()> {
        let patch = without_labels.iter().fold(patch(claim, change), |patch, label| patch.without_label(label));
        self.claim_shown(name, &patch.send(&self.namespace_api(), name).await?).await;
        Ok(())
    }

    async fn claim_shown(&self, name: &str, written: &Namespace) {
        let version = |text: Option<&str>| text.and_then(|text| text.parse::<u64>().ok());
        let wanted = version(written.metadata.resource_version.as_deref());
        let shown = |claim: &Claim| version(Some(&claim.namespace_version)) >= wanted;
        self.view.until(|fleet| fleet.names().claim(name).is_some_and(shown).then_some(())).await;
    }

    pub(super) async fn suspend(&self, name: &str, claim: &Claim) -> kube::Result<()> {
        patch(claim, ClaimChange::default().suspending())
            .label(CLAIM_LABEL, "true")
            .send(&self.namespace_api(), name)
            .await
            .map(drop)
    }

    /// Frees the name. A namespace that holds a project's contents is left to its manager.
    pub(super) async fn release_claim(&self, name: &str, claim: &Claim) -> kube::Result<()> {
        tracing::info!(project = name, "releasing the name");
        if claim.holds_data {
            return patch(claim, ClaimChange::clear())
                .without_label(CLAIM_LABEL)
                .send(&self.namespace_api(), name)
                .await
                .map(drop);
        }
        let (uid, resource_version) = (Some(claim.namespace_uid.clone()), Some(claim.namespace_version.clone()));
        let options = DeleteParams::default().preconditions(Preconditions { uid, resource_version });
        self.namespace_api().delete(name, &options).await.map(drop)
    }
}

fn patch(claim: &Claim, change: ClaimChange) -> MetadataPatch {
    MetadataPatch::at_version(Some(claim.namespace_version.clone())).claim(change)
}
