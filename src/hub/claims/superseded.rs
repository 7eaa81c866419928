//! Pausing the old copy of a recovered project, when its lost member returns.

use kube::api::{ListParams, PartialObjectMeta, PatchParams};
use kube::{Api, Client, ResourceExt};

use crate::api::control_plane::LocalControlPlane;
use crate::api::project::LocalProject;
use crate::reconcile::{MetadataPatch, field_patch};

/// Annotation of the old copy once it is paused. Its member's administrator may then unpause what they need.
const PAUSED: &str = "fleet.airfield.dev/superseded";

pub async fn pause(member: Client, name: &str, stored_uid: &str) -> kube::Result<()> {
    let projects = Api::<LocalProject>::all(member.clone());
    let project = projects.get_opt(name).await?.filter(|project| project.metadata.uid.as_deref() == Some(stored_uid));
    let Some(project) = project.filter(|project| !project.annotations().contains_key(PAUSED)) else { return Ok(()) };
    let options = PatchParams { field_manager: Some("airfield".to_owned()), ..PatchParams::default() };
    // First, or its manager would unpause the project's own control plane again.
    if project.spec.control_plane.is_some() {
        projects.patch(name, &options, &field_patch(&["spec", "controlPlane", "paused"], true)).await?;
    }
    let planes = Api::<PartialObjectMeta<LocalControlPlane>>::namespaced(member, name);
    for plane in planes.list(&ListParams::default()).await? {
        planes.patch(&plane.name_any(), &options, &field_patch(&["spec", "paused"], true)).await?;
    }
    tracing::warn!(project = name, "paused the old copy of a recovered project");
    MetadataPatch::default().annotation(PAUSED, Some("true")).by("airfield").send(&projects, name).await.map(drop)
}
