//! The condition Stalled, by which GitOps tools know that a control plane needs a person.
//!
//! It follows Ready, whoever writes that: the manager, or an operator of any build.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use kube::Api;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::controller::CONCURRENCY;
use crate::api::conditions::{Condition, ConditionStatus, READY, STALLED};
use crate::api::control_plane::{ControlPlaneStatus, LocalControlPlane};
use crate::manager::Context;
use crate::reconcile::{Key, Next, Queue, apply_status};

const FIELD_MANAGER: &str = "airfield-stalled";

pub async fn run(cx: &Context) {
    // Since when each control plane has had a fault, and at which generation.
    let since = Mutex::new(HashMap::<Key, (Option<i64>, Instant)>::new());
    let reconcile = async |key: Key| {
        let plane = cx.control_planes.get(&key);
        let (generation, fault) =
            (plane.as_ref().and_then(|it| it.metadata.generation), plane.as_deref().and_then(fault));
        let began =
            since.lock().remove(&key).filter(|seen| seen.0 == generation).map_or_else(Instant::now, |seen| seen.1);
        since.lock().extend(fault.is_some().then(|| (key.clone(), (generation, began))));
        let Some(plane) = &plane else { return Ok(Next::OnChange) };
        let was_stalled = plane.condition(STALLED).is_some_and(|it| it.observed_generation == generation);
        let left = fault
            .map(|(_, patience)| if was_stalled { Duration::ZERO } else { patience.saturating_sub(began.elapsed()) });
        let stalled = fault.filter(|_| left == Some(Duration::ZERO)).map(|(ready, _)| ready.implies(STALLED));
        if stalled.is_some() || plane.condition(STALLED).is_some() {
            let stamped = stalled.map(|it| it.following(plane.conditions(), generation, Timestamp::now()));
            let status = ControlPlaneStatus { conditions: Vec::from_iter(stamped), ..ControlPlaneStatus::default() };
            apply_status(&Api::namespaced(cx.client.clone(), &key.namespace), &**plane, FIELD_MANAGER, &status).await?;
        }
        Ok::<_, kube::Error>(left.filter(|left| !left.is_zero()).map_or(Next::OnChange, Next::After))
    };
    Queue::new("control-plane-stalled")
        .on(&cx.control_planes, |plane| [Key::of(plane)])
        .run(CONCURRENCY, &reconcile)
        .await;
}

/// Ready, if it shows a fault of the spec as it stands, and how long that may take to pass by itself.
fn fault(plane: &LocalControlPlane) -> Option<(&Condition, Duration)> {
    let is_current = |ready: &&Condition| ready.observed_generation == plane.metadata.generation;
    let ready = plane.condition(READY).filter(is_current).filter(|ready| ready.status == ConditionStatus::False)?;
    Some((ready, ready.reason.stalls_after()?))
}
