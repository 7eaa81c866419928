//! Writes a project's RBAC objects.

use std::time::Duration;

use futures::future::try_join_all;
use kube::Api;
use kube::api::{DeleteParams, DynamicObject, PostParams};
use tokio::time::{Instant, sleep};

use super::rbac::bindings::{Access, Digest, RbacObject};
use super::state::Hub;

/// The hub refuses a binding, with 404, until its authorizer knows the new role.
const ROLE_MAY_LAG: Duration = Duration::from_secs(2);
/// Makes the hub hold exactly the objects for `access`. Without a claim there are none.
pub async fn sync(hub: &Hub, project: &str, access: Option<Access>) -> kube::Result<()> {
    let access = access.as_ref();
    // A namespace that is not a claim is not Airfield's to tidy.
    let slots = RbacObject::all().filter(|slot| access.is_some() || !slot.is_namespaced());
    let (roles, bindings): (Vec<_>, Vec<_>) = slots.partition(|slot| slot.kind == "ClusterRole");
    let settle = |slot: RbacObject| async move {
        let wanted = access.and_then(|access| slot.render(project, access));
        let found = hub.rbac.digest(project, slot);
        let (api, name) = (slot.api(&hub.client, project), slot.name(project));
        match wanted {
            _ if wanted.as_ref().map(Digest::of) == found => Ok(()),
            // Nothing can be made in a namespace that is going. The claim and its bindings come back afterwards.
            Some(_) if found.is_none() && slot.is_namespaced() && access.is_some_and(|it| it.claim.terminating) => {
                Ok(())
            }
            Some(wanted) => put(&api, &name, &serde_json::from_value(wanted).map_err(kube::Error::SerdeError)?).await,
            None => delete(&api, &name).await,
        }
    };
    try_join_all(roles.into_iter().map(settle)).await?;
    try_join_all(bindings.into_iter().map(settle)).await.map(drop)
}

/// An update of an RBAC object creates it if need be, and unlike an apply it drops what others added.
async fn put(api: &Api<DynamicObject>, name: &str, object: &DynamicObject) -> kube::Result<()> {
    let deadline = Instant::now() + ROLE_MAY_LAG;
    loop {
        match api.replace(name, &PostParams::default(), object).await {
            outcome if Instant::now() >= deadline => return outcome.map(drop),
            Err(kube::Error::Api(status)) if status.code == 422 && status.message.contains("roleRef") => {
                delete(api, name).await?;
            }
            Err(kube::Error::Api(status)) if status.code == 404 => sleep(Duration::from_millis(10)).await,
            outcome => return outcome.map(drop),
        }
    }
}

async fn delete(api: &Api<DynamicObject>, name: &str) -> kube::Result<()> {
    match api.delete(name, &DeleteParams::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        other => other.map(drop),
    }
}
