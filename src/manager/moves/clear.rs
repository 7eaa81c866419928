//! Deletes the copy that a move has left behind. What guards the project guards the other copy now.

use kube::api::{DynamicObject, ListParams, Patch};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::copy::{Copy, params};
use super::exchange::Stop;
use super::leave;
use super::offer::untyped;
use crate::api::bootstrap::LocalBootstrapConfig;
use crate::api::control_plane::LocalControlPlane;
use crate::api::names::{CONTROL_PLANE_FINALIZER, PROJECT_FINALIZER};
use crate::api::project::LocalProject;
use crate::manager::backup::Error;
use crate::manager::project::owns;
use crate::reconcile::{Key, Next, delete_exactly};

pub async fn advance(copy: &Copy<'_>) -> Result<Next, Error> {
    let (cx, name) = (copy.cx, copy.name());
    let project = copy.current().await?;
    let is_source =
        cx.namespaces.get(&Key::cluster("kube-system")).and_then(|it| it.uid()).as_ref() == Some(&copy.moving.from.uid);
    if is_source {
        leave::forward(copy).await?;
    }
    // A source that rolls back needs its files.
    if is_source || copy.read::<Stop>().await?.is_none() {
        copy.remove_files().await?;
    }
    if cx.namespaces.get(&Key::cluster(&name)).is_some_and(|namespace| owns(&project, &namespace)) {
        for api in [untyped::<LocalControlPlane>(cx, Some(&name)), untyped::<LocalBootstrapConfig>(cx, Some(&name))] {
            for object in api.list(&ListParams::default()).await? {
                unguard(&api, &object, "/spec/deletionProtection").await?;
            }
        }
    }
    let api = untyped::<LocalProject>(cx, None);
    unguard(&api, &api.get(&name).await?, "/spec/controlPlane/deletionProtection").await?;
    // The member refuses this until the project's status shows no protected control plane.
    delete_exactly(&Api::<LocalProject>::all(cx.client.clone()), &project).await?;
    Ok(Next::OnChange)
}

/// Leaves only the finalizers that delete the data.
async fn unguard(api: &Api<DynamicObject>, object: &DynamicObject, protection: &str) -> kube::Result<()> {
    let is_kept = |it: &&String| [CONTROL_PLANE_FINALIZER, PROJECT_FINALIZER].contains(&it.as_str());
    let finalizers = Vec::from_iter(object.finalizers().iter().filter(is_kept));
    let is_protected = object.data.pointer(protection) == Some(&Value::Bool(true));
    if !is_protected && finalizers.len() == object.finalizers().len() {
        return Ok(());
    }
    let unprotected =
        protection.rsplit('/').filter(|it| !it.is_empty()).fold(json!(false), |value, key| json!({key: value}));
    let mut patch = if is_protected { unprotected } else { json!({}) };
    patch["metadata"] = json!({"resourceVersion": object.resource_version(), "finalizers": finalizers});
    api.patch(&object.name_any(), &params(), &Patch::Merge(patch)).await.map(drop)
}
