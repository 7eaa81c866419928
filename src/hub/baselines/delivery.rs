//! Keeps one member's copies of the FleetBootstrapConfigs.
//!
//! A copy is removed only for a config that this hub knows to have delivered, under the same CRD. So a rebuilt hub, one
//! restored from an older snapshot, and an uninstall remove none.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::{Api, CustomResourceExt, ResourceExt};

use super::ledger;
use crate::api::bootstrap::{BootstrapConfigSpec, LocalBootstrapConfig};
use crate::api::fleet_bootstrap::FleetBootstrapConfig;
use crate::api::kinds::Kind;
use crate::api::names::FLEET_NAMESPACE;
use crate::hub::members::Link;
use crate::hub::state::Hub;
use crate::reconcile::manifest::{named, string_map};
use crate::reconcile::{Cache, Key, delete_exactly, field_patch, is_deleting};

/// Labels of a copy: the UIDs of its config and of the CRD.
const CONFIG_UID: &str = "fleet.airfield.dev/config-uid";
const CRD_UID: &str = "fleet.airfield.dev/crd-uid";

/// A copy that a sleeping control plane keeps from finishing its deletion must not hold up its successor for ever.
const PREDECESSOR_TIMEOUT: Duration = Duration::from_secs(60);

/// A member's copies as the view has them, of those that are `chosen` by name.
pub fn copies(hub: &Hub, member_uid: &str, chosen: impl Fn(&str) -> bool) -> BTreeMap<String, LocalBootstrapConfig> {
    let objects: Vec<_> = hub.view.read().member(member_uid).under(FLEET_NAMESPACE).cloned().collect();
    let configs = objects.iter().filter(|it| it.kind == Kind::BootstrapConfig && chosen(it.origin.name()));
    configs.filter_map(|it| Some((it.origin.name().to_owned(), serde_json::from_str(&it.json()).ok()?))).collect()
}

pub fn is_current(hub: &Hub, copy: &LocalBootstrapConfig, config: &FleetBootstrapConfig, member_uid: &str) -> bool {
    copy.labels().get(CONFIG_UID) == config.metadata.uid.as_ref()
        && !is_deleting(copy)
        && copy.spec == spec_for(hub, config, member_uid)
}

/// A member cannot see the labels of the hub's Namespaces, so it is given the projects by name.
fn spec_for(hub: &Hub, config: &FleetBootstrapConfig, member_uid: &str) -> BootstrapConfigSpec {
    let selector = &config.spec.project_selector;
    let projects = (!selector.is_empty()).then(|| {
        let fleet = hub.view.read();
        // Both sides of a move, so that a control plane never starts without its baselines.
        let claims = (fleet.names().claims()).filter(|(_, claim)| {
            claim.member_uid == member_uid || claim.other_member_uid.as_deref() == Some(member_uid)
        });
        let mut names: Vec<_> = claims.map(|(name, _)| name.clone()).collect();
        drop(fleet);
        names.retain(|name| hub.namespaces.project_matches(name, |labels| selector.matches(labels)));
        names.sort();
        names
    });
    BootstrapConfigSpec { projects, ..config.spec.config.clone() }
}

#[derive(Default)]
pub struct Outcome {
    /// The configs that the member refuses, with its words.
    pub refused: BTreeMap<String, String>,
    pub awaits_a_deletion: bool,
}

pub async fn run(hub: &Hub, configs: &Cache<FleetBootstrapConfig>, member: &Link) -> kube::Result<Outcome> {
    let api = Api::<LocalBootstrapConfig>::namespaced(member.client(), FLEET_NAMESPACE);
    let (copies, mut outcome) = (copies(hub, &member.uid, |_| true), Outcome::default());
    for config in configs.all() {
        let name = config.name_any();
        if let Some(since) = copies.get(&name).and_then(|copy| copy.metadata.deletion_timestamp.as_ref()) {
            outcome.awaits_a_deletion = true;
            if since.0 + PREDECESSOR_TIMEOUT < Timestamp::now() {
                api.patch(&name, &PatchParams::default(), &field_patch(&["spec", "deletionPolicy"], "Retain")).await?;
            }
            continue;
        } else if copies.get(&name).is_some_and(|copy| is_current(hub, copy, &config, &member.uid)) {
            continue;
        }
        ledger::note(hub, &config).await?;
        let Some(crd_uid) = crd_uid(hub).await? else { break };
        hub.refresh_copies(&Key::new(FLEET_NAMESPACE, &member.uid)).await;
        let labels = Some(string_map([(CONFIG_UID, &config.uid().unwrap_or_default()), (CRD_UID, &crd_uid)]));
        let metadata = ObjectMeta { labels, ..named(FLEET_NAMESPACE, &name) };
        let copy = LocalBootstrapConfig { metadata, spec: spec_for(hub, &config, &member.uid), status: None };
        match api.patch(&name, &PatchParams::apply("airfield").force().validation_strict(), &Patch::Apply(copy)).await {
            Err(kube::Error::Api(status)) => drop(outcome.refused.insert(name, status.message)),
            applied => drop(applied?),
        }
    }
    for (name, copy) in
        copies.iter().filter(|(name, copy)| !configs.contains(&Key::cluster(name)) && !is_deleting(*copy))
    {
        // In this order, so that a config that went with its CRD is seen to have done so.
        if Api::<FleetBootstrapConfig>::all(hub.client.clone()).get_metadata_opt(name).await?.is_none()
            && crd_uid(hub).await?.is_some_and(|uid| copy.labels().get(CRD_UID) == Some(&uid))
            && ledger::has(hub, copy.labels().get(CONFIG_UID).map_or("", String::as_str)).await?
        {
            delete_exactly(&api, copy).await?;
        }
    }
    Ok(outcome)
}

/// `None` if the CRD is gone or going.
async fn crd_uid(hub: &Hub) -> kube::Result<Option<String>> {
    let crds = Api::<CustomResourceDefinition>::all(hub.client.clone());
    let crd = crds.get_metadata_opt(FleetBootstrapConfig::crd_name()).await?;
    Ok(crd.filter(|crd| !is_deleting(crd)).and_then(|crd| crd.uid()))
}
