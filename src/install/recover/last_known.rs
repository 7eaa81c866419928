//! What the hub last knew of a project on a lost member.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, VersionMatch};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

use crate::api::names::{FLEET_GROUP, STALE_SINCE, SYSTEM_NAMESPACE, VERSION};
use crate::backup::{Inventory, Sibling};
use crate::reconcile::manifest::{named, to_json};
use crate::reconcile::{Decoded, is_deleting};

/// `None` if the hub does not know: the member was removed, or not synced since the server started.
///
/// The project has only its spec, and each bootstrap config only its name.
pub async fn inventory(hub: &Client, project: &str) -> kube::Result<Option<Inventory>> {
    match read(hub, project).await {
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 503) => Ok(None),
        other => other.map(Some),
    }
}

async fn read(hub: &Client, name: &str) -> kube::Result<Inventory> {
    let resource = |kind| ApiResource::from_gvk(&GroupVersionKind::gvk(FLEET_GROUP, VERSION, kind));
    let project = Api::<DynamicObject>::all_with(hub.clone(), &resource("Project")).get(name).await?;
    // A list from a resourceVersion is whole, or refused.
    let whole = ListParams::default().at(&project.resource_version().unwrap_or_default());
    let whole = whole.matching(VersionMatch::NotOlderThan);
    let list = async |kind| {
        let all =
            Api::<Decoded<DynamicObject>>::namespaced_with(hub.clone(), name, &resource(kind)).list(&whole).await?;
        Ok::<_, kube::Error>(all.into_iter().filter_map(|it| it.object.ok()).filter(|object| !is_deleting(object)))
    };
    let entry = |plane: DynamicObject| {
        let (uid, spec) = (plane.uid().unwrap_or_default(), plane.data["spec"].clone());
        let restore_from = spec["restoreFrom"].as_str().map(str::to_owned);
        (plane.name_any(), Sibling { uid, restore_from, spec: Some(spec), labels: None })
    };
    let stale_since = project.annotations().get(STALE_SINCE).and_then(|time| time.parse::<Timestamp>().ok());
    let mut inventory = Inventory {
        // The annotation is rounded down to a second.
        time: stale_since.and_then(|time| time.checked_add(Duration::from_secs(1)).ok()).unwrap_or_else(Timestamp::now),
        project_uid: project.uid().unwrap_or_default(),
        project: None,
        bootstrap_configs: list("BootstrapConfig")
            .await?
            .map(|it| to_json(&DynamicObject { metadata: named("", &it.name_any()), types: None, data: Value::Null }))
            .collect(),
        sources: Vec::new(),
        control_planes: list("ControlPlane").await?.map(entry).collect(),
    };
    if !is_deleting(&project) || !inventory.control_planes.is_empty() {
        inventory.project = Some(Value::from_iter([("spec", project.data["spec"].clone())]));
    }
    Ok(inventory)
}

/// Whether Airfield was on this hub by then. One that was rebuilt later knows nothing of a lost member's projects.
pub async fn was_installed_by(hub: &Client, time: Timestamp) -> kube::Result<bool> {
    let namespace = Api::<Namespace>::all(hub.clone()).get_metadata(SYSTEM_NAMESPACE).await?;
    Ok(namespace.creation_timestamp().is_some_and(|created| created.0 < time))
}
