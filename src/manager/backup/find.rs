//! The backup that a control plane asks for, if it may and can have it.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;

use super::error::Error;
use super::target::archive;
use crate::api::backup::RESTORE_GRANT;
use crate::api::control_plane::{ControlPlaneSpec, LocalControlPlane, Network};
use crate::api::identity::first_uid;
use crate::api::names::PROJECT_UID_LABEL;
use crate::api::reason::Reason;
use crate::backup::{Archive, BackupId, Contents, Manifest, Moment, Point, Progress};
use crate::contract::Record;
use crate::manager::Context;
use crate::reconcile::Key;

/// The moment, if this control plane may and can go to it.
pub async fn open(
    cx: &Context,
    plane: &LocalControlPlane,
    name: &str,
    progress: &Progress,
) -> Result<(Archive, Moment), Error> {
    let (archive, id, manifest) = base(cx, plane, name).await?;
    let archive = archive.reporting_to(progress);
    let point = Point::parse(name);
    let mut moment = archive.moment(id, manifest, point.as_ref().and_then(|point| point.until)).await?;
    if let Some(fault) = moment.fault.take() {
        let good = moment.time.map_or_else(|| moment.backup.to_string(), |time| format!("{}@{time}", moment.backup));
        return Err(Error::refused(Reason::BackupDamaged, format!("{fault}; {good} is whole")));
    }
    if let Some(Point { backup: None, until: Some(time), .. }) = point
        && time != Timestamp::MAX
        && archive.has_gap_after(&moment, origin(cx, &moment.backup).is_some_and(|it| is_unsaved(&it, time))).await?
    {
        let last = &moment.backup;
        let message = format!("Changes were not being saved at {time}; {last}@latest is the last state before that");
        return Err(Error::refused(Reason::BackupNotFound, message));
    }
    match mismatch(&plane.spec, &moment.manifest.contents) {
        Some(why) => Err(Error::refused(Reason::BackupMismatch, why)),
        None => Ok((archive, moment)),
    }
}

/// The control plane that took a backup, if it is still on this member.
fn origin(cx: &Context, backup: &BackupId) -> Option<Arc<LocalControlPlane>> {
    let plane = cx.control_planes.get(&Key::new(&backup.project, &backup.control_plane));
    plane.filter(|it| backup.is_of(&first_uid(&**it)))
}

/// Whether it may have changed at `time`, after its stream had ended.
fn is_unsaved(plane: &LocalControlPlane, time: Timestamp) -> bool {
    let Some(window) = plane.status.as_ref().and_then(|it| it.restore_window.as_ref()) else { return true };
    plane.spec.replicas > 0 && !plane.is_down_for_sleep() && window.until.as_ref().is_some_and(|until| until.0 < time)
}

/// The backup that `name` starts from, if this control plane may have it.
pub async fn base(cx: &Context, plane: &LocalControlPlane, name: &str) -> Result<(Archive, BackupId, Manifest), Error> {
    // The same words for both, so that nobody learns which backups other projects have.
    let denied =
        || Error::refused(Reason::BackupNotFound, format!("Backup {name} does not exist, or is another project's"));
    let (archive, point) = (archive(cx).await?, Point::parse(name).ok_or_else(denied)?);
    let namespace = cx.namespaces.get(&Key::cluster(&Key::of(plane).namespace)).ok_or_else(denied)?;
    let allowed = |id: &BackupId, it: &Manifest| may_restore(&namespace, &id.project, &it.contents.project_uid);
    let (id, manifest) = archive.base(&point, allowed).await?.ok_or_else(denied)?;
    Ok((archive, id, manifest))
}

/// Only the manager and the member's administrator can write this label and annotation.
pub fn may_restore(namespace: &Namespace, project: &str, uid: &str) -> bool {
    let mut granted = namespace.annotations().get(RESTORE_GRANT).into_iter().flat_map(|all| all.split(','));
    let is_own = namespace.labels().get(PROJECT_UID_LABEL).is_some_and(|own| own == uid);
    !uid.is_empty() && (is_own || granted.any(|it| [project, uid].contains(&it.trim())))
}

pub fn describe(backup: &str, changes: Option<(i64, Timestamp)>) -> String {
    changes.map_or_else(|| backup.to_owned(), |(_, time)| format!("{backup} and its changes up to {time}"))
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_time_after_the_window_is_known_only_if_nothing_ran() {
        let unsaved = |replicas: i32, window| {
            let spec = json!({"version": "1.34.3", "replicas": replicas});
            let plane = json!({"metadata": {}, "spec": spec, "status": {"restoreWindow": window}});
            is_unsaved(&serde_json::from_value(plane).unwrap(), "2027-01-03T00:00:00Z".parse().unwrap())
        };
        let (from, until) = ("2027-01-01T00:00:00Z", "2027-01-02T00:00:00Z");
        assert!(unsaved(1, json!(null)) && unsaved(1, json!({"from": from, "until": until})));
        assert!(!unsaved(1, json!({"from": from})) && !unsaved(0, json!({"from": from, "until": until})));
    }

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
}
