//! Starting a control plane from a backup: check it, put its keys in place, then fill etcd before any API server runs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::gates::{RESTORING, condition};
use super::{Error, FIELD_MANAGER, Home, RETRY, archive};
use crate::api::backup::{RESTORE_GRANT, RESTORED};
use crate::api::bootstrap::{RECORD, WEAVE_BOOTSTRAPPED, WEAVE_RECORD};
use crate::api::conditions::{Condition, ConditionStatus};
use crate::api::control_plane::{ControlPlaneSpec, LocalControlPlane, Network};
use crate::api::names::PROJECT_UID_LABEL;
use crate::backup::{self, Archive, BackupId, Contents, Manifest, Progress};
use crate::manager::Context;
use crate::operator::assignment::{MANAGED_BY, Record, Restore};
use crate::operator::keys;
use crate::reconcile::manifest::{ensure, secret_data};
use crate::reconcile::{Key, Next};
use crate::telemetry::chain;

/// How often to look whether the namespace or etcd is there yet.
const POLL: Duration = Duration::from_millis(500);
/// Kubernetes' advice: more than the old control plane can have written since the backup.
const REVISION_GAP: i64 = 1_000_000_000;

/// The condition Restored, if the control plane comes from a backup. `Next::OnChange` means that nothing is left to do.
pub async fn advance(
    cx: &Context,
    plane: &LocalControlPlane,
    home: Option<&Home<'_>>,
    progress: &Progress,
) -> Result<(Option<Condition>, Next), Error> {
    let begun = match home {
        Some(home) => home.note::<Restore>().await??,
        None => None,
    };
    let wanted = plane.spec.restore_from.as_ref();
    // The note stays with data that is retained, and may be an earlier control plane's.
    let begun = begun.filter(|restore| !restore.loaded || plane.metadata.uid.as_ref() == Some(&restore.uid));
    let Some(name) = begun.as_ref().map(|restore| &restore.backup).or(wanted).cloned() else {
        return Ok((None, Next::OnChange));
    };
    let step = match (home, begun) {
        (_, Some(Restore { loaded: true, .. })) => Ok(Step::Done),
        (_, Some(_)) if wanted.is_some_and(|wanted| *wanted != name) => {
            let message = format!("The control plane has adopted an unfinished restore of {name}; use another name");
            Err(Error::refused("BackupMismatch", message))
        }
        (Some(home), Some(restore)) => load(home, plane, restore, progress).await,
        (Some(home), None) => prepare(home, plane, &name).await.map(|()| Step::Underway),
        (None, _) => verify(cx, plane, &name, progress).await.map(|()| Step::Underway),
    };
    let underway = |detail: &str| {
        (Some(Condition::new(RESTORED, false, RESTORING, format!("Restoring {name}{detail}"))), Next::After(POLL))
    };
    Ok(match step {
        Ok(Step::Done) => (Some(Condition::new(RESTORED, true, RESTORED, format!("Restored {name}"))), Next::OnChange),
        Ok(Step::Underway) => underway(""),
        Ok(Step::NoEtcd(cause)) => underway(&format!(", {AWAITING_ETCD}: {cause}")),
        // Data that was adopted instead still needs its backups.
        Err(Error::Refused(problem)) if problem.reason == HAS_DATA => {
            (Some(Condition::new(RESTORED, false, HAS_DATA, problem.message)), Next::OnChange)
        }
        Err(error) => (Some(error.condition(RESTORED)?), Next::After(RETRY)),
    })
}

const HAS_DATA: &str = "DataAdopted";
const AWAITING_ETCD: &str = "once etcd answers";

/// Whether the status says that the control plane needs no backup any more.
pub fn is_finished(plane: &LocalControlPlane) -> bool {
    condition(plane, RESTORED).is_some_and(|it| it.status == ConditionStatus::True || it.reason == HAS_DATA)
}

enum Step {
    Underway,
    NoEtcd(String),
    Done,
}

async fn verify(cx: &Context, plane: &LocalControlPlane, name: &str, progress: &Progress) -> Result<(), Error> {
    let restored = condition(plane, RESTORED);
    if restored.is_some_and(|it| it.reason == RESTORING && it.observed_generation == plane.metadata.generation) {
        return Ok(());
    }
    let (archive, id, manifest) = open(cx, plane, name).await?;
    Ok(archive.reporting_to(progress).verify(&id, &manifest).await?)
}

async fn prepare(home: &Home<'_>, plane: &LocalControlPlane, name: &str) -> Result<(), Error> {
    if home.note::<Record>().await??.is_some_and(|record| record.keys.is_some()) {
        let message = "The control plane has adopted retained data, which a backup never overwrites; use another name";
        return Err(Error::refused(HAS_DATA, message));
    }
    let (_, id, manifest) = open(home.cx, plane, name).await?;
    let (quota_bytes, Manifest { contents, revision, .. }) = (manifest.etcd_quota(), manifest);
    let key = Key::of(plane);
    let (then, now) = (&contents.control_plane["metadata"]["annotations"], plane.annotations());
    let record =
        |name| (name, rehomed(then[name].as_str().unwrap_or_default(), &id.project, &key.namespace, now.get(name)));
    let mut done = BTreeMap::from([RECORD, WEAVE_RECORD].map(record));
    done.retain(|_, entries| !entries.is_empty());
    done.extend(then[WEAVE_BOOTSTRAPPED].as_str().map(|value| (WEAVE_BOOTSTRAPPED, value.to_owned())));
    if !done.is_empty() {
        let patch = json!({"metadata": {"resourceVersion": plane.resource_version(), "annotations": done}});
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
        let api = Api::<LocalControlPlane>::namespaced(home.cx.client.clone(), &key.namespace);
        api.patch_metadata(&key.name, &params, &Patch::Merge(patch)).await?;
    }
    let metadata = json!({"name": keys::SECRET, "namespace": home.namespace, "labels": {MANAGED_BY.0: MANAGED_BY.1}});
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": secret_data(&contents.keys)});
    ensure(&home.cx.client, &secret).await?;
    // The clock keeps a second restore of one backup above the first.
    let revision = revision.saturating_add(REVISION_GAP).max(Timestamp::now().as_microsecond());
    Ok(home
        .set_note(&Restore {
            uid: plane.uid().unwrap_or_default(),
            backup: name.to_owned(),
            revision,
            loaded: false,
            quota_bytes,
            version: contents.version.parse().ok(),
        })
        .await?)
}

async fn load(
    home: &Home<'_>,
    plane: &LocalControlPlane,
    restore: Restore,
    progress: &Progress,
) -> Result<Step, Error> {
    let (etcd, revision) = match home.etcd(plane.spec.datastore.replicas).await {
        Ok(reached) => reached,
        Err(error) => return Ok(Step::NoEtcd(chain(&error))),
    };
    // Loading can take minutes, so the status first stops blaming etcd.
    if condition(plane, RESTORED).is_some_and(|restored| restored.message.contains(AWAITING_ETCD)) {
        return Ok(Step::Underway);
    }
    if revision < restore.revision {
        let message =
            format!("etcd started at revision {revision}, not {}, so old watches would miss changes", restore.revision);
        return Err(Error::refused("RevisionNotRaised", message));
    }
    let (archive, id, manifest) = open(home.cx, plane, &restore.backup).await?;
    archive.reporting_to(progress).load(&id, &manifest, &etcd).await?;
    home.set_note(&Restore { loaded: true, uid: plane.uid().unwrap_or_default(), ..restore }).await?;
    Ok(Step::Done)
}

/// The backup, if this control plane may and can start from it.
async fn open(cx: &Context, plane: &LocalControlPlane, name: &str) -> Result<(Archive, BackupId, Manifest), Error> {
    let (archive, id, manifest) = find(cx, plane, name).await?;
    match misfit(&plane.spec, &manifest.contents) {
        Some(why) => Err(Error::refused("BackupMismatch", why)),
        None => Ok((archive, id, manifest)),
    }
}

/// The backup, if this control plane may start from it.
pub async fn find(cx: &Context, plane: &LocalControlPlane, name: &str) -> Result<(Archive, BackupId, Manifest), Error> {
    // The same words for both, so that nobody learns which backups other projects have.
    let denied = || Error::refused("BackupNotFound", format!("Backup {name} does not exist, or is another project's"));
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

fn misfit(spec: &ControlPlaneSpec, backup: &Contents) -> Option<String> {
    let made_by = backup.version.parse().ok();
    let record = Record { version: made_by, newest: made_by, ..Record::default() };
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
fn rehomed(record: &str, from: &str, to: &str, present: Option<&String>) -> String {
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
    use super::*;

    #[test]
    fn a_backup_fits_its_own_network_and_its_own_or_the_next_version() {
        let backup = Contents { version: "v1.33.4".into(), ..Contents::default() };
        let misfit = |spec| misfit(&serde_json::from_value(spec).unwrap(), &backup).unwrap_or_default();
        assert_eq!(
            (misfit(json!({"version": "1.33.4"})), misfit(json!({"version": "1.34.0"}))),
            ("".into(), "".into())
        );
        assert!(misfit(json!({"version": "1.33.3"})).contains("cannot go back"));
        assert!(misfit(json!({"version": "1.35.0"})).contains("skips a minor version"));
        assert!(
            misfit(json!({"version": "1.33.4", "network": {"dnsDomain": "x"}})).contains("dnsDomain cluster.local")
        );
    }

    #[test]
    fn the_bootstrap_record_follows_into_another_project() {
        let record = rehomed("airfield-system/a,old/b", "old", "new", Some(&" new/c,".to_owned()));
        assert_eq!(record, "airfield-system/a,new/b,new/c");
    }
}
