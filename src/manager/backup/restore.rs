//! Starting a control plane from a backup: check it, put its keys in place, then fill etcd before any API server runs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kube::{Api, ResourceExt};

use super::error::{Error, RETRY};
use super::find::{self, open};
use super::namespace::OwnNamespace;
use super::revoked;
use crate::api::backup::RESTORED;
use crate::api::bootstrap::{RECORD, WEAVE_BOOTSTRAPPED, WEAVE_RECORD};
use crate::api::bootstrap_record::{self, is_member_wide};
use crate::api::conditions::{Condition, ConditionStatus};
use crate::api::control_plane::LocalControlPlane;
use crate::api::identity::first_uid;
use crate::api::reason::Reason;
use crate::backup::{Loader, Moment, Progress};
use crate::contract::secrets::KEYS_SECRET;
use crate::contract::{Record, Restore};
use crate::manager::Context;
use crate::reconcile::{Key, MetadataPatch, Next};
use crate::telemetry::chain;

pub const FIELD_MANAGER: &str = "airfield-backup";
/// How often to look whether the namespace or etcd is there yet.
const POLL: Duration = Duration::from_millis(500);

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
    let begun = begun.filter(|restore| !restore.loaded || first_uid(plane) == restore.uid);
    if begun.as_ref().is_some_and(|restore| restore.is_move) {
        return Ok((plane.condition(RESTORED).cloned(), Next::OnChange));
    }
    let asked = begun.as_ref().map(|restore| restore.asked.as_ref().unwrap_or(&restore.backup));
    let Some(name) = asked.or(wanted).cloned() else { return Ok((None, Next::OnChange)) };
    let source = begun.as_ref().map(|it| find::describe(&it.backup, it.changes)).unwrap_or_default();
    let step = match (home, begun) {
        (_, Some(Restore { loaded: true, .. })) => Ok(Step::Done),
        (_, Some(_)) if wanted.is_some_and(|wanted| *wanted != name) => {
            let message = format!("The control plane has adopted an unfinished restore of {name}; use another name");
            Err(Error::refused(Reason::BackupMismatch, message))
        }
        (Some(home), Some(restore)) => load(home, plane, restore, progress).await,
        (Some(home), None) => prepare(home, plane, &name, progress).await.map(|()| Step::Underway),
        (None, _) => verify(cx, plane, &name, progress).await.map(|()| Step::Underway),
    };
    let underway = |detail: &str| (Some(restoring(&name, detail)), Next::After(POLL));
    Ok(match step {
        Ok(Step::Done) => {
            // A member that was lost may have left no trace of a rotation.
            let message =
                format!("Restored {source}, with its CAs, keys and tokens, including any that were revoked since");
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
    let (archive, moment) = open(cx, plane, name, progress).await?;
    Ok(archive.verify(&moment.backup, &moment.manifest).await?)
}

async fn prepare(
    home: &OwnNamespace<'_>,
    plane: &LocalControlPlane,
    name: &str,
    progress: &Progress,
) -> Result<(), Error> {
    if home.read::<Record>().await?.is_some_and(|record| record.keys.is_some()) {
        let message = "The control plane has adopted retained data, which a backup never overwrites; use another name";
        return Err(Error::refused(Reason::DataAdopted, message));
    }
    let (archive, moment) = open(home.cx, plane, name, progress).await?;
    let (quota_bytes, Moment { backup: id, manifest, revision, time, .. }) = (moment.etcd_quota(), moment);
    let contents = manifest.contents;
    let revoked = revoked::since(home.cx, &archive, &id, &contents.keys).await?;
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
    home.put_keys(&contents.keys).await?;
    Ok(home
        .write(&Restore {
            uid: first_uid(plane),
            backup: id.to_string(),
            changes: time.map(|time| (revision, time)),
            asked: Some(name.to_owned()).filter(|name| *name != id.to_string()),
            is_move: false,
            revision: Restore::revision_above(revision),
            loaded: false,
            quota_bytes,
            revoked,
            version: contents.version.parse().ok(),
            bootstrapped: bootstrap_record::parse(then[RECORD].as_str().unwrap_or_default())
                .into_iter()
                .filter(|it| is_member_wide(it))
                .collect(),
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
        restored.reason == Reason::Restoring
            && restored.message != restoring(restore.asked.as_ref().unwrap_or(&restore.backup), "").message
    }) {
        return Ok(Step::Underway);
    }
    if revision < restore.revision {
        let message =
            format!("etcd started at revision {revision}, not {}, so old watches would miss changes", restore.revision);
        return Err(Error::refused(Reason::RevisionNotRaised, message));
    }
    let (archive, id, manifest) = find::base(home.cx, plane, &restore.backup).await?;
    let loader = Loader::new(&id, &manifest, &home.files(KEYS_SECRET).await?);
    let until = restore.changes.map_or(manifest.revision, |(revision, _)| revision);
    loader.load(&archive.reporting_to(progress), &manifest, &etcd, until).await?;
    home.write(&Restore { loaded: true, uid: first_uid(plane), ..restore }).await?;
    Ok(Step::Done)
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
    use super::*;

    #[test]
    fn the_bootstrap_record_follows_into_another_project() {
        let record = moved_record("airfield-system/a,old/b", "old", "new", Some(&" new/c,".to_owned()));
        assert_eq!(record, "airfield-system/a,new/b,new/c");
    }
}
