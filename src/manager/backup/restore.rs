//! Starting a control plane from a backup: check it, put its keys in place, then fill etcd before any API server runs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::ObjectMeta;
use kube::{Api, ResourceExt};

use super::error::{Error, RETRY};
use super::namespace::OwnNamespace;
use super::revoked;
use super::target::archive;
use crate::api::backup::{RESTORE_GRANT, RESTORED};
use crate::api::bootstrap::{RECORD, WEAVE_BOOTSTRAPPED, WEAVE_RECORD};
use crate::api::bootstrap_record::{self, is_member_wide};
use crate::api::conditions::{Condition, ConditionStatus};
use crate::api::control_plane::{ControlPlaneSpec, LocalControlPlane, Network};
use crate::api::names::PROJECT_UID_LABEL;
use crate::api::reason::Reason;
use crate::backup::{self, Archive, BackupId, Contents, Manifest, Progress};
use crate::contract::secrets::KEYS_SECRET;
use crate::contract::{MANAGED_BY, Record, Restore};
use crate::manager::Context;
use crate::reconcile::manifest::{ensure, named, secret_data, string_map};
use crate::reconcile::{Key, MetadataPatch, Next};
use crate::telemetry::chain;

pub const FIELD_MANAGER: &str = "airfield-backup";
/// How often to look whether the namespace or etcd is there yet.
const POLL: Duration = Duration::from_millis(500);
/// Kubernetes' advice: more than the old control plane can have written since the backup.
const REVISION_GAP: i64 = 1_000_000_000;

/// The condition Restored, if the control plane comes from a backup. `Next::OnChange` means that nothing is left to do.
pub async fn advance(
    cx: &Context,
    plane: &LocalControlPlane,
    home: Option<&OwnNamespace<'_>>,
    progress: &Progress,
) -> Result<(Option<Condition>, Next), Error> {
    let begun = match home {
        Some(home) => home.read::<Restore>().await?,
        None => None,
    };
    let wanted = plane.spec.restore_from.as_ref();
    // The ConfigMap stays with data that is retained, and may be an earlier control plane's.
    let begun = begun.filter(|restore| !restore.loaded || plane.metadata.uid.as_ref() == Some(&restore.uid));
    let Some(name) = begun.as_ref().map(|restore| &restore.backup).or(wanted).cloned() else {
        return Ok((None, Next::OnChange));
    };
    let step = match (home, begun) {
        (_, Some(Restore { loaded: true, .. })) => Ok(Step::Done),
        (_, Some(_)) if wanted.is_some_and(|wanted| *wanted != name) => {
            let message = format!("The control plane has adopted an unfinished restore of {name}; use another name");
            Err(Error::refused(Reason::BackupMismatch, message))
        }
        (Some(home), Some(restore)) => load(home, plane, restore, progress).await,
        (Some(home), None) => prepare(home, plane, &name).await.map(|()| Step::Underway),
        (None, _) => verify(cx, plane, &name, progress).await.map(|()| Step::Underway),
    };
    let underway = |detail: &str| (Some(restoring(&name, detail)), Next::After(POLL));
    Ok(match step {
        Ok(Step::Done) => {
            // A member that was lost may have left no trace of a rotation.
            let message =
                format!("Restored {name}, with its CAs, keys and tokens, including any that were revoked since");
            (Some(Condition::new(RESTORED, true, Reason::Restored, message)), Next::OnChange)
        }
        Ok(Step::Underway) => underway(""),
        Ok(Step::NoEtcd(cause)) => underway(&format!(", once etcd answers: {cause}")),
        // Data that was adopted instead still needs its backups.
        Err(Error::Refused(problem)) if problem.reason == Reason::DataAdopted => {
            (Some(Condition::new(RESTORED, false, Reason::DataAdopted, problem.message)), Next::OnChange)
        }
        Err(error) => (Some(error.condition(RESTORED)?), Next::After(RETRY)),
    })
}

fn restoring(backup: &str, detail: &str) -> Condition {
    Condition::new(RESTORED, false, Reason::Restoring, format!("Restoring {backup}{detail}"))
}

/// Whether the status says that the control plane needs no backup any more.
pub fn is_finished(plane: &LocalControlPlane) -> bool {
    plane.condition(RESTORED).is_some_and(|it| it.status == ConditionStatus::True || it.reason == Reason::DataAdopted)
}

enum Step {
    Underway,
    NoEtcd(String),
    Done,
}

async fn verify(cx: &Context, plane: &LocalControlPlane, name: &str, progress: &Progress) -> Result<(), Error> {
    let restored = plane.condition(RESTORED);
    if restored.is_some_and(|it| it.reason == Reason::Restoring && it.observed_generation == plane.metadata.generation)
    {
        return Ok(());
    }
    let (archive, id, manifest) = open(cx, plane, name).await?;
    Ok(archive.reporting_to(progress).verify(&id, &manifest).await?)
}

async fn prepare(home: &OwnNamespace<'_>, plane: &LocalControlPlane, name: &str) -> Result<(), Error> {
    if home.read::<Record>().await?.is_some_and(|record| record.keys.is_some()) {
        let message = "The control plane has adopted retained data, which a backup never overwrites; use another name";
        return Err(Error::refused(Reason::DataAdopted, message));
    }
    let (archive, id, manifest) = open(home.cx, plane, name).await?;
    let revoked = revoked::since(home.cx, &archive, &id, &manifest.contents.keys).await?;
    let (quota_bytes, Manifest { contents, revision, .. }) = (None, manifest);
    let key = Key::of(plane);
    let (then, now) = (&contents.control_plane["metadata"]["annotations"], plane.annotations());
    let record = |name| {
        (name, moved_record(then[name].as_str().unwrap_or_default(), &id.project, &key.namespace, now.get(name)))
    };
    let mut done = BTreeMap::from([RECORD, WEAVE_RECORD].map(record));
    done.retain(|_, entries| !entries.is_empty());
    done.extend(then[WEAVE_BOOTSTRAPPED].as_str().map(|value| (WEAVE_BOOTSTRAPPED, value.to_owned())));
    if !done.is_empty() {
        let patch = MetadataPatch::at_version(plane.resource_version()).by(FIELD_MANAGER);
        let patch = done.iter().fold(patch, |patch, (key, value)| patch.annotation(key, Some(value)));
        patch.send(&Api::<LocalControlPlane>::namespaced(home.cx.client.clone(), &key.namespace), &key.name).await?;
    }
    let metadata = ObjectMeta { labels: Some(string_map([MANAGED_BY])), ..named(&home.namespace, KEYS_SECRET) };
    let secret = Secret { metadata, data: Some(secret_data(&contents.keys)), ..Secret::default() };
    ensure(&home.cx.client, &secret).await?;
    // The clock keeps a second restore of one backup above the first.
    let revision = revision.saturating_add(REVISION_GAP).max(Timestamp::now().as_microsecond());
    Ok(home
        .write(&Restore {
            uid: plane.uid().unwrap_or_default(),
            backup: name.to_owned(),
            revision,
            loaded: false,
            quota_bytes,
            revoked,
            version: contents.version.parse().ok(),
            bootstrapped: bootstrap_record::parse(then[RECORD].as_str().unwrap_or_default())
                .into_iter()
                .filter(|it| is_member_wide(it))
                .collect(),
            ..Restore::default()
        })
        .await?)
}

async fn load(
    home: &OwnNamespace<'_>,
    plane: &LocalControlPlane,
    restore: Restore,
    progress: &Progress,
) -> Result<Step, Error> {
    let (etcd, revision) = match home.etcd(plane.spec.datastore.replicas).await {
        Ok(reached) => reached,
        Err(error) => return Ok(Step::NoEtcd(chain(&error))),
    };
    // Loading can take minutes, so a status that still has the error of an earlier attempt is written first.
    if plane.condition(RESTORED).is_some_and(|restored| {
        restored.reason == Reason::Restoring && restored.message != restoring(&restore.backup, "").message
    }) {
        return Ok(Step::Underway);
    }
    if revision < restore.revision {
        let message =
            format!("etcd started at revision {revision}, not {}, so old watches would miss changes", restore.revision);
        return Err(Error::refused(Reason::RevisionNotRaised, message));
    }
    let (archive, id, manifest) = open(home.cx, plane, &restore.backup).await?;
    backup::Loader::new(&id, &manifest, &manifest.contents.keys).load_backup(&archive.reporting_to(progress), &manifest, &etcd).await?;
    home.write(&Restore { loaded: true, uid: plane.uid().unwrap_or_default(), ..restore }).await?;
    Ok(Step::Done)
}

/// The backup, if this control plane may and can start from it.
async fn open(cx: &Context, plane: &LocalControlPlane, name: &str) -> Result<(Archive, BackupId, Manifest), Error> {
    let (archive, id, manifest) = find(cx, plane, name).await?;
    match mismatch(&plane.spec, &manifest.contents) {
        Some(why) => Err(Error::refused(Reason::BackupMismatch, why)),
        None => Ok((archive, id, manifest)),
    }
}

/// The backup, if this control plane may start from it.
pub async fn find(cx: &Context, plane: &LocalControlPlane, name: &str) -> Result<(Archive, BackupId, Manifest), Error> {
    // The same words for both, so that nobody learns which backups other projects have.
    let denied =
        || Error::refused(Reason::BackupNotFound, format!("Backup {name} does not exist, or is another project's"));
    let (archive, id) = (archive(cx).await?, BackupId::parse(name).ok_or_else(denied)?);
    let manifest = match archive.manifest(&id).await {
        Err(backup::Error::NotFound(_)) => return Err(denied()),
        other => other?,
    };
    let project = cx.namespaces.get(&Key::cluster(&Key::of(plane).namespace));
    if !project.is_some_and(|namespace| may_restore(&namespace, &manifest.contents.project_uid)) {
        return Err(denied());
    }
    Ok((archive, id, manifest))
}

/// Only the manager and the member's administrator can write a namespace.
fn may_restore(namespace: &Namespace, owner: &str) -> bool {
    let granted =
        namespace.annotations().get(RESTORE_GRANT).into_iter().flat_map(|uids| uids.split(',')).map(str::trim);
    let mut allowed = granted.chain(namespace.labels().get(PROJECT_UID_LABEL).map(String::as_str));
    !owner.is_empty() && allowed.any(|uid| uid == owner)
}

fn mismatch(spec: &ControlPlaneSpec, backup: &Contents) -> Option<String> {
    let record = Record::served_by(backup.version.parse().ok());
    let then: Network = serde_json::from_value(backup.control_plane["spec"]["network"].clone()).unwrap_or_default();
    if spec.datastore.external.is_some() {
        Some("A backup cannot be restored into an external etcd, whose revision Airfield cannot raise".to_owned())
    } else if (&then.service_cidr, &then.dns_domain) != (&spec.network.service_cidr, &spec.network.dns_domain) {
        Some(format!(
            "The backup needs spec.network with serviceCIDR {} and dnsDomain {}",
            then.service_cidr, then.dns_domain
        ))
    } else {
        let refusal = record.refuses(spec.version.parse().ok()?)?;
        Some(format!("The backup is of {}: {}", backup.version, refusal.message))
    }
}

/// The backup's bootstrap record as it reads in project `to`, with the entries that are there already.
fn moved_record(record: &str, from: &str, to: &str, present: Option<&String>) -> String {
    let moved = record.split(',').map(str::trim).map(|entry| match entry.split_once('/') {
        Some((project, config)) if project == from => format!("{to}/{config}"),
        _ => entry.to_owned(),
    });
    let typed = present.into_iter().flat_map(|text| text.split(',')).map(|entry| entry.trim().to_owned());
    let entries: BTreeSet<_> = moved.chain(typed).filter(|entry| !entry.is_empty()).collect();
    Vec::from_iter(entries).join(",")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_backup_fits_its_own_network_and_its_own_or_the_next_version() {
        let backup = Contents { version: "v1.33.4".into(), ..Contents::default() };
        let mismatch = |spec| mismatch(&serde_json::from_value(spec).unwrap(), &backup).unwrap_or_default();
        assert_eq!(
            (mismatch(json!({"version": "1.33.4"})), mismatch(json!({"version": "1.34.0"}))),
            ("".into(), "".into())
        );
        assert!(mismatch(json!({"version": "1.33.3"})).contains("cannot go back"));
        assert!(mismatch(json!({"version": "1.35.0"})).contains("skips a minor version"));
        assert!(
            mismatch(json!({"version": "1.33.4", "network": {"dnsDomain": "x"}})).contains("dnsDomain cluster.local")
        );
    }

    #[test]
    fn the_bootstrap_record_follows_into_another_project() {
        let record = moved_record("airfield-system/a,old/b", "old", "new", Some(&" new/c,".to_owned()));
        assert_eq!(record, "airfield-system/a,new/b,new/c");
    }
}
