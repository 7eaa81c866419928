//! Telling that a restore has brought back keys that a later rotation revoked.

use kube::ResourceExt;

use super::error::Error;
use super::namespace::OwnNamespace;
use crate::api::conditions::Condition;
use crate::api::credential::Credential;
use crate::api::identity::first_uid;
use crate::api::reason::Reason;
use crate::api::rotation::REVOKED_KEYS_IN_USE;
use crate::backup::{Archive, BackupId};
use crate::contract::Restore;
use crate::contract::secrets::{Files, KEYS_SECRET, generations, stem};
use crate::manager::{Context, own_namespace};
use crate::reconcile::Key;
use crate::reconcile::manifest::fingerprint;

/// The fingerprints of the backup's `keys` that its control plane no longer has, or no longer had in its last backup.
pub async fn since(cx: &Context, archive: &Archive, id: &BackupId, keys: &Files) -> Result<Vec<String>, Error> {
    let source = cx.control_planes.get(&Key::new(&id.project, &id.control_plane));
    let source = source.filter(|plane| id.is_of(&first_uid(&**plane)));
    let mut latest = match source.and_then(|plane| own_namespace::cached(&cx.namespaces, &plane)) {
        Some(home) => OwnNamespace { cx, namespace: home.name_any() }.files(KEYS_SECRET).await?,
        None => Files::new(),
    };
    if latest.is_empty() {
        let listing = archive.listing(&id.project, &id.control_plane).await?;
        let mut later = Vec::from_iter(listing.whole().filter(|other| other.is_later_than(id)));
        // A damaged backup must not keep an earlier one from being restored.
        while let Some(newest) = later.pop().filter(|_| latest.is_empty()) {
            latest = archive.manifest(newest).await.map(|manifest| manifest.contents.keys).unwrap_or_default();
        }
    }
    let kept = Vec::from_iter(fingerprints(&latest).map(|(_, key)| key));
    Ok(fingerprints(keys).map(|(_, key)| key).filter(|key| !kept.is_empty() && !kept.contains(key)).collect())
}

/// It holds until the restored control plane has rotated them too.
pub async fn condition(home: &OwnNamespace<'_>) -> Result<Option<Condition>, Error> {
    let Some(restore) = home.read::<Restore>().await?.filter(|it| !it.revoked.is_empty()) else { return Ok(None) };
    let keys = home.files(KEYS_SECRET).await?;
    let mut in_use =
        Vec::from_iter(fingerprints(&keys).filter(|(_, key)| restore.revoked.contains(key)).map(|it| it.0));
    in_use.dedup();
    let message = format!(
        "Backup {} is from before a rotation of {}. What that revoked works again until this control plane is rotated too",
        restore.backup,
        Credential::list(&in_use)
    );
    Ok((!in_use.is_empty()).then(|| Condition::new(REVOKED_KEYS_IN_USE, true, Reason::RestoredRevokedKeys, message)))
}

fn fingerprints(keys: &Files) -> impl Iterator<Item = (Credential, String)> {
    let of = |credential| {
        generations(keys, &format!("{}.key", stem(credential))).map(move |key| (credential, fingerprint(&key)))
    };
    Credential::ALL.into_iter().flat_map(of)
}
