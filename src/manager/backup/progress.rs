//! Lets work on a backup take any time while it moves, and shows in the status how far it is.

use std::time::Duration;

use jiff::Timestamp;
use kube::{Api, ResourceExt};
use tokio::time::{Instant, sleep, timeout};

use super::error::RETRY;
use crate::api::backup::BACKUP_PROGRESSING;
use crate::api::conditions::Condition;
use crate::api::control_plane::{ControlPlaneStatus, LocalControlPlane};
use crate::api::reason::Reason;
use crate::backup::{Position, Progress, Task};
use crate::manager::Context;
use crate::reconcile::{Key, Next, apply_status, is_deleting};

pub const FIELD_MANAGER: &str = "airfield-backup-progress";
pub const REPORT_EVERY: Duration = Duration::from_secs(5);
/// Each request to etcd and the target has a shorter limit, whose failure the status reports. This one ends a call to
/// the member that hangs.
const STALL_TIMEOUT: Duration = Duration::from_secs(600);
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

/// Runs `work` until it ends, stalls, or its control plane is deleted.
pub async fn supervise(
    cx: &Context,
    plane: &LocalControlPlane,
    progress: &Progress,
    work: impl Future<Output = kube::Result<Next>>,
) -> kube::Result<Next> {
    let mut is_shown = plane.condition(BACKUP_PROGRESSING).is_some();
    let outcome = tokio::select! {
        outcome = work => outcome,
        () = report(cx, plane, progress, &mut is_shown) => Ok(Next::After(RETRY)),
    };
    if is_shown && timeout(WRITE_TIMEOUT, clear(cx, plane)).await.ok().transpose()?.is_none() {
        return Ok(Next::After(RETRY));
    }
    outcome
}

/// Returns when the work should be given up.
async fn report(cx: &Context, plane: &LocalControlPlane, progress: &Progress, is_shown: &mut bool) {
    let (mut last, mut moved) = (None, Instant::now());
    while moved.elapsed() < STALL_TIMEOUT {
        sleep(REPORT_EVERY).await;
        let current = cx.control_planes.get(&Key::of(plane));
        let Some(current) = current.filter(|now| now.uid() == plane.uid() && !is_deleting(&**now)) else { return };
        let Some(position) = progress.get() else { continue };
        *is_shown = true;
        let status = status(&current, &position);
        if last.replace(position.clone()) != Some(position) {
            moved = Instant::now();
        }
        // A report that fails is made again on the next round, and is no reason to stop.
        let _ = timeout(WRITE_TIMEOUT, apply_status(&api(cx, plane), &*current, FIELD_MANAGER, &status)).await;
    }
    tracing::warn!(object = %Key::of(plane), "work on a backup has stalled, and starts again");
}

fn status(plane: &LocalControlPlane, Position { task, backup, done, total }: &Position) -> ControlPlaneStatus {
    let reason = match task {
        Task::Taking => Reason::Taking,
        Task::Verifying => Reason::Verifying,
        Task::Loading => Reason::Loading,
        Task::Replaying => Reason::Replaying,
        Task::Deleting => Reason::Deleting,
    };
    let total = total.map(|total| format!(" of {total}")).unwrap_or_default();
    let message = format!("{reason} {backup}: {done}{total} parts done");
    let now = Condition::new(BACKUP_PROGRESSING, true, reason, message);
    let conditions = vec![now.following(plane.conditions(), plane.metadata.generation, Timestamp::now())];
    ControlPlaneStatus { conditions, ..ControlPlaneStatus::default() }
}

/// The cache may not show the last report yet.
async fn clear(cx: &Context, plane: &LocalControlPlane) -> kube::Result<()> {
    let api = api(cx, plane);
    let Some(current) = api.get_opt(&plane.name_any()).await? else { return Ok(()) };
    apply_status(&api, &current, FIELD_MANAGER, &ControlPlaneStatus::default()).await.map(drop)
}

fn api(cx: &Context, plane: &LocalControlPlane) -> Api<LocalControlPlane> {
    Api::namespaced(cx.client.clone(), &Key::of(plane).namespace)
}
