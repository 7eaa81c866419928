//! The Secrets and ConfigMaps in a project's namespace, which a move or a recovery takes along.

use kube::api::{DynamicObject, ListParams, ObjectMeta};
use kube::{Api, ResourceExt};
use serde_json::Value;

use super::definition::definition;
use super::error::Error;
use crate::api::names::{CORE_GROUP, FLEET_GROUP};
use crate::api::reason::Reason;
use crate::api::sources::{CONNECTION_LABEL, Source};
use crate::manager::Context;
use crate::manager::own_role::{ManagerRole, bind_manager_role};
use crate::reconcile::manifest::fingerprint;

const MAX_BYTES: usize = 64 << 20;
const PAGE: u32 = 32;

pub fn api(cx: &Context, project: &str, kind: Source) -> Api<DynamicObject> {
    Api::namespaced_with(cx.client.clone(), project, &kind.resource())
}

/// Those that the next member makes by itself are left out.
fn travels(object: &ObjectMeta) -> bool {
    let mut owners = object.owner_references.iter().flatten();
    object.name.as_deref() != Some("kube-root-ca.crt")
        && object.labels.as_ref().is_none_or(|labels| !labels.contains_key(CONNECTION_LABEL))
        && !owners.any(|it| it.api_version.starts_with(CORE_GROUP) || it.api_version.starts_with(FLEET_GROUP))
}

pub async fn read(cx: &Context, project: &str) -> Result<Vec<Value>, Error> {
    bind_manager_role(&cx.client, project, ManagerRole::Project).await?;
    let (mut found, mut bytes) = (Vec::new(), 0);
    for kind in Source::ALL {
        let mut params = ListParams::default().limit(PAGE);
        loop {
            let page = api(cx, project, kind).list(&params).await?;
            let is_token = |it: &DynamicObject| it.data["type"] == "kubernetes.io/service-account-token";
            for object in page.items.iter().filter(|it| travels(&it.metadata) && !is_token(it)) {
                let mut object = definition(object);
                (object["apiVersion"], object["kind"]) = ("v1".into(), kind.resource().kind.into());
                bytes += object.to_string().len();
                found.push(object);
            }
            if bytes > MAX_BYTES {
                let message = format!("The project's Secrets and ConfigMaps take over {} MiB", MAX_BYTES >> 20);
                return Err(Error::refused(Reason::QuotaExceeded, message));
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                break;
            }
        }
    }
    Ok(found)
}

/// Changes when one of those that `count` does.
pub async fn version(cx: &Context, project: &str, count: impl Fn(&ObjectMeta) -> bool) -> kube::Result<String> {
    let mut versions = Vec::new();
    for kind in Source::ALL {
        let all = api(cx, project, kind).list_metadata(&ListParams::default()).await?;
        versions.extend(
            all.iter().filter(|it| travels(&it.metadata) && count(&it.metadata)).map(|it| it.resource_version()),
        );
    }
    Ok(fingerprint(&versions))
}
