//! Where the control-plane controller waits for this one.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;

use super::ledger::Ledger;
use super::namespace::OwnNamespace;
use crate::api::backup::{BACKED_UP, BACKUP_TARGET, RESTORED};
use crate::api::conditions::{Condition, ConditionStatus};
use crate::api::control_plane::LocalControlPlane;
use crate::api::names::SYSTEM_NAMESPACE;
use crate::api::project_move::{Stage, Tenure};
use crate::api::reason::Reason;
use crate::contract::{Maintenance, Problem, Restore};
use crate::manager::Context;
use crate::manager::error::Error;
use crate::reconcile::Key;

fn restore_problem(plane: &LocalControlPlane) -> Problem {
    match plane.condition(RESTORED) {
        Some(restored) => Problem::new(restored.reason.clone(), &restored.message),
        None => Problem::new(Reason::VerifyingBackup, "Checking the backup"),
    }
}

/// Nothing is made for a control plane until its backup has been checked. A forged status gains only an empty namespace.
pub fn before_namespace(cx: &Context, plane: &LocalControlPlane) -> Result<(), Problem> {
    let checked = plane.condition(RESTORED).is_some_and(|restored| restored.reason == Reason::Restoring)
        || is_arriving(cx, plane);
    if plane.spec.restore_from.is_none() || checked { Ok(()) } else { Err(restore_problem(plane)) }
}

/// An operator would make new keys, so it starts only after the backup's are in place.
pub async fn before_operator(cx: &Context, plane: &LocalControlPlane, namespace: &str) -> Result<(), Error> {
    let home = OwnNamespace { cx, namespace: namespace.to_owned() };
    if is_arriving(cx, plane) && home.read::<Maintenance>().await?.is_none() {
        return Err(Problem::new(Reason::Moving, "Waiting for its keys").into());
    }
    if plane.spec.restore_from.is_some() && home.read::<Restore>().await?.is_none() {
        return Err(restore_problem(plane).into());
    }
    Ok(())
}

fn is_arriving(cx: &Context, plane: &LocalControlPlane) -> bool {
    cx.tenure(&Key::of(plane).namespace) == Tenure::Arriving
}

/// Whether a move or a restore in place needs its operator.
pub fn needs_it_awake(cx: &Context, plane: &LocalControlPlane) -> bool {
    let stage = cx.move_of(&Key::of(plane).namespace).map(|moving| moving.stage);
    plane.awaits_restore_in_place() || matches!(stage, Some(Stage::Leaving | Stage::Arriving | Stage::Arrived))
}

/// Where the member has a target, a minor upgrade waits for a backup taken since it was asked for.
pub async fn before_minor_upgrade(cx: &Context, plane: &LocalControlPlane, namespace: &str) -> Result<(), Error> {
    if !can_be_backed_up(cx, plane).await? {
        return Ok(());
    }
    let ledger = OwnNamespace { cx, namespace: namespace.to_owned() }.read::<Ledger>().await?;
    if ledger.is_some_and(|ledger| ledger.covers_upgrade(plane)) {
        return Ok(());
    }
    Err(waiting("The upgrade", plane).into())
}

/// Why it may not sleep yet. With `spec.backup`, or a request for one, it needs a backup since it was found idle.
pub async fn before_sleep(
    cx: &Context,
    plane: &LocalControlPlane,
    namespace: &str,
    since: Timestamp,
) -> Result<Option<Problem>, Error> {
    let ledger = Ledger::of(plane, OwnNamespace { cx, namespace: namespace.to_owned() }.read().await?);
    let is_wanted = ledger.has_request(plane) || (plane.spec.backup.is_some() && ledger.sleep != Some(since));
    Ok((is_wanted && can_be_backed_up(cx, plane).await?).then(|| waiting("The sleep", plane)))
}

async fn can_be_backed_up(cx: &Context, plane: &LocalControlPlane) -> kube::Result<bool> {
    let secrets = Api::<Secret>::namespaced(cx.client.clone(), SYSTEM_NAMESPACE);
    Ok(plane.spec.datastore.external.is_none() && secrets.get_metadata_opt(BACKUP_TARGET).await?.is_some())
}

fn waiting(what: &str, plane: &LocalControlPlane) -> Problem {
    let cause = failure(plane).map(|failure| format!(": {}", failure.message)).unwrap_or_default();
    Problem::new(Reason::WaitingForBackup, format!("{what} waits for a backup{cause}"))
}

/// Whether `objection` waits for a backup, and the last attempt did not fail.
pub fn is_backup_coming(plane: &LocalControlPlane, objection: &Problem) -> bool {
    objection.reason == Reason::WaitingForBackup && failure(plane).is_none()
}

fn failure(plane: &LocalControlPlane) -> Option<&Condition> {
    plane.condition(BACKED_UP).filter(|backed_up| backed_up.status == ConditionStatus::False)
}
