//! The backup target that the members of a sample fleet share, so that projects can move between them.

use std::fs;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Secret;
use kube::api::PostParams;
use kube::{Api, Client};

use super::folder::{Folder, write};
use crate::api::backup::BACKUP_TARGET;
use crate::api::names::SYSTEM_NAMESPACE;
use crate::reconcile::manifest::named;

/// Makes the folder and the key, unless they exist.
pub fn prepare(folder: &Folder) -> Result<()> {
    fs::create_dir_all(folder.backup_target()).with_context(|| format!("cannot write to {folder}"))?;
    match folder.backup_key().exists() {
        true => Ok(()),
        false => write(&folder.backup_key(), &hex::encode(rand::random::<[u8; 32]>())),
    }
}

/// A member keeps the target that it has, which may be the user's own.
pub async fn give(folder: &Folder, member: &Client) -> Result<()> {
    let key = fs::read_to_string(folder.backup_key()).with_context(|| folder.damaged("credentials/backup.key"))?;
    let url = format!("file://{}", folder.backup_target().display());
    let string_data = Some([("key".to_owned(), key), ("url".to_owned(), url)].into());
    let secret = Secret { metadata: named(SYSTEM_NAMESPACE, BACKUP_TARGET), string_data, ..Secret::default() };
    match Api::namespaced(member.clone(), SYSTEM_NAMESPACE).create(&PostParams::default(), &secret).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        created => Ok(created.map(drop)?),
    }
}
