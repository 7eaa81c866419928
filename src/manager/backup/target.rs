//! The place where this member keeps backups.

use k8s_openapi::api::core::v1::Secret;
use kube::Api;

use super::error::Error;
use crate::api::backup::BACKUP_TARGET;
use crate::api::names::SYSTEM_NAMESPACE;
use crate::api::reason::Reason;
use crate::backup::Archive;
use crate::manager::Context;

pub async fn target(cx: &Context) -> Result<Option<Archive>, Error> {
    let secret = Api::<Secret>::namespaced(cx.client.clone(), SYSTEM_NAMESPACE).get_opt(BACKUP_TARGET).await?;
    let mut known = cx.archive.lock();
    let Some(secret) = secret else {
        *known = None;
        return Ok(None);
    };
    if known.as_ref().is_none_or(|(version, _)| *version != secret.metadata.resource_version) {
        *known = Some((secret.metadata.resource_version.clone(), Archive::open(&secret)?));
    }
    Ok(known.as_ref().map(|(_, archive)| archive.clone()))
}

pub async fn archive(cx: &Context) -> Result<Archive, Error> {
    let unset = || format!("The member has no Secret {SYSTEM_NAMESPACE}/{BACKUP_TARGET} to say where backups are kept");
    target(cx).await?.ok_or_else(|| Error::refused(Reason::NoTarget, unset()))
}
