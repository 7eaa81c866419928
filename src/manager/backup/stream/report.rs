//! The condition BackupStreaming and `status.restoreWindow`.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use kube::{Api, ResourceExt};
use tokio::sync::watch;

use super::ship::Shipper;
use super::state::State;
use crate::api::backup::{BACKUP_STREAMING, RestoreWindow};
use crate::api::conditions::{Condition, whole_seconds};
use crate::api::control_plane::{ControlPlaneStatus, LocalControlPlane};
use crate::api::reason::Reason;
use crate::manager::Context;
use crate::manager::backup::ledger::{Ledger, Stream};
use crate::manager::backup::namespace::OwnNamespace;
use crate::reconcile::{Key, apply_status, is_deleting};

const FIELD_MANAGER: &str = "airfield-backup-stream";
const EVERY: Duration = Duration::from_secs(1);
const LAGGING: SignedDuration = SignedDuration::from_secs(10);

/// `since` is the earliest moment that can be restored.
#[derive(Clone, PartialEq)]
pub enum Standing {
    Streaming { since: Option<Timestamp> },
    Lagging { since: Option<Timestamp>, until: Timestamp, error: Option<String> },
    Stopped { since: Option<Timestamp>, saved: Option<Timestamp>, is_down: bool },
}

/// Reports on a running stream. Returns when it is no longer wanted, or the ledger names another.
pub async fn follow(
    home: &OwnNamespace<'_>,
    plane: &LocalControlPlane,
    (stream, mut version): (&Stream, u64),
    state: &watch::Sender<State>,
    shipper: &Shipper<'_>,
    ask_for_backup: impl Fn(),
) {
    let (cx, key, mut since, mut written) = (home.cx, Key::of(plane), stream.since(), None);
    while let Some(now) = cx.control_planes.get(&key).filter(|it| it.uid() == plane.uid() && super::is_wanted(cx, it)) {
        let (current, is_long) = (state.borrow().ledger_version, state.borrow().is_long());
        if current != version
            && let Ok(ledger) = home.read::<Ledger>().await
        {
            let Some(same) = ledger.and_then(|it| it.stream).filter(|it| it.name == stream.name) else { return };
            (since, version) = (same.since(), current);
        }
        if is_long {
            ask_for_backup();
        }
        let lag = shipper.lag();
        state.send_modify(|it| it.behind = lag.as_ref().map(|(since, _)| *since));
        let standing = match lag.filter(|(until, _)| Timestamp::now().duration_since(*until) >= LAGGING) {
            Some((until, error)) => Standing::Lagging { since, until, error },
            None => Standing::Streaming { since },
        };
        let seen = Some((standing.clone(), now.resource_version()));
        if written != seen && write(cx, &key, Some(standing)).await.is_ok() {
            written = seen;
        }
        tokio::time::sleep(EVERY).await;
    }
}

pub async fn write(cx: &Context, key: &Key, standing: Option<Standing>) -> kube::Result<()> {
    let Some(plane) = cx.control_planes.get(key).filter(|plane| !is_deleting(&**plane)) else { return Ok(()) };
    let standing = standing.filter(|_| plane.spec.backup.is_some());
    let status = standing.map(|it| status(&plane, it, Timestamp::now())).unwrap_or_default();
    apply_status(&Api::namespaced(cx.client.clone(), &key.namespace), &*plane, FIELD_MANAGER, &status).await.map(drop)
}

fn status(plane: &LocalControlPlane, standing: Standing, now: Timestamp) -> ControlPlaneStatus {
    let (since, until, reason, message) = match standing {
        Standing::Streaming { since } => (since, None, Reason::Streaming, "Changes reach the target in seconds".into()),
        Standing::Lagging { since, until, error } => {
            let cause = error.unwrap_or_else(|| "the target is slow".to_owned());
            (since, Some(until), Reason::StreamLagging, format!("Changes are not reaching the target: {cause}"))
        }
        Standing::Stopped { since, saved, is_down } => {
            let before = plane.status.as_ref().and_then(|it| it.restore_window.as_ref()?.until.as_ref());
            let message = if is_down { "Nothing changes while nothing runs" } else { "Waiting for a full backup" };
            (
                since,
                Some(before.map(|it| it.0).or(saved).or(since).unwrap_or(now)),
                Reason::StreamStopped,
                message.into(),
            )
        }
    };
    let condition = Condition::new(BACKUP_STREAMING, until.is_none(), reason, message);
    // Rounded up, so that the first moment shown can be restored.
    let from = since.and_then(|it| it.checked_add(SignedDuration::from_millis(999)).ok());
    let until = until.map(|until| whole_seconds(from.map_or(until, |from| from.max(until))));
    ControlPlaneStatus {
        conditions: vec![condition.following(plane.conditions(), plane.metadata.generation, now)],
        restore_window: from.map(|from| RestoreWindow { from: whole_seconds(from), until }),
        ..ControlPlaneStatus::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_window_of_a_stopped_stream_ends_where_it_is_known_to_be_whole() {
        let plane = serde_json::from_value(json!({"metadata": {}, "spec": {"version": "v1.34.3"}})).unwrap();
        let at = |second| Timestamp::from_second(second).unwrap();
        let until = |saved| {
            let standing = Standing::Stopped { since: Some(at(10)), saved, is_down: false };
            status(&plane, standing, at(99)).restore_window.unwrap().until.unwrap().0
        };
        assert_eq!([until(Some(at(20))), until(None)], [at(20), at(10)]);
    }
}
