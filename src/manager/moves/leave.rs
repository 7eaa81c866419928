//! The source: offers the project, stops when the destination has caught up, and acts on the decision.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::timeout;

use super::copy::{Copy, report};
use super::exchange::{Arrival, Handover, Heartbeat, Offer, Stop};
use super::offer::{self, Survey, obstacle};
use super::{POLL, SLOW_POLL, forward, stop};
use crate::api::conditions::Condition;
use crate::api::project_move::{MOVING, PROJECT_LEAVING_LABEL, REPLACED_BY, Stage};
use crate::api::reason::Reason;
use crate::backup::Decision;
use crate::manager::backup::{Error, Streams};
use crate::reconcile::manifest::to_json;
use crate::reconcile::{Key, MetadataPatch, Next};

/// For how long the control planes stay stopped before the source gives up on the destination.
const LONGEST_STOP: Duration = Duration::from_secs(20);

/// The first heartbeat that was seen of each project's destination.
pub type Heartbeats = Mutex<HashMap<Key, Timestamp>>;

pub async fn advance(copy: &Copy<'_>, streams: &Streams, heartbeats: &Heartbeats) -> Result<Next, Error> {
    let decision = match copy.decision().await? {
        Some((_, decision)) => decision,
        None => match proceed(copy, streams, heartbeats).await {
            Err(Error::Refused(why)) if why.reason == Reason::MoveCancelled => {
                copy.propose(copy.cancellation(why.message)).await?.1
            }
            other => return other,
        },
    };
    match &decision {
        Decision::Cancelled { why, .. } => roll_back(copy, why).await?,
        _ if copy.is_switch(&decision) => {
            copy.enter(Some(Stage::Left), json!({"spec": {"member": copy.moving.to.name}})).await?;
        }
        _ => {
            set_leaving(copy, false).await?;
            let successor = to_json(&decision.successor()).to_string();
            copy.enter(None, json!({"metadata": {"annotations": {REPLACED_BY: successor}}})).await?;
        }
    }
    Ok(Next::OnChange)
}

async fn proceed(copy: &Copy<'_>, streams: &Streams, heartbeats: &Heartbeats) -> Result<Next, Error> {
    let to = &copy.moving.to.name;
    if copy.project.spec.member.as_ref() != Some(to) {
        return Err(obstacle("spec.member was set back"));
    }
    if let Some(Stop(since)) = copy.read().await? {
        let late = || obstacle(format!("{to} did not take over within {} s", LONGEST_STOP.as_secs()));
        let left = LONGEST_STOP.checked_sub(Timestamp::now().duration_since(since).unsigned_abs()).ok_or_else(late)?;
        if copy.read::<Handover>().await?.is_none() {
            timeout(left, stop::hand_over(copy, streams)).await.map_err(|_| late())??;
        }
        copy.report(Reason::Switching, format!("Stopped; {to} applies the last changes")).await?;
        return Ok(Next::After(POLL));
    }
    set_leaving(copy, true).await?;
    let Some(Heartbeat(beat)) = copy.read().await? else { return offer(copy).await };
    // Only a destination that is alive now is worth stopping for.
    if *heartbeats.lock().entry(Key::of(copy.project)).or_insert(beat) == beat {
        return Ok(Next::After(POLL));
    }
    let offered = copy.read::<Offer>().await?.map(|offer| offer.fingerprint);
    if !matches!(offer::survey(copy).await?, Survey::Complete(now) if offered.as_ref() == Some(&now.fingerprint)) {
        return Err(obstacle("the project changed while it was being copied"));
    }
    stop::check_etcds(copy).await?;
    copy.write(&Stop(Timestamp::now())).await?;
    Ok(Next::After(Duration::ZERO))
}

async fn offer(copy: &Copy<'_>) -> Result<Next, Error> {
    if copy.read::<Offer>().await?.is_none() {
        match offer::survey(copy).await? {
            Survey::Waiting(what) => {
                return Ok(copy.report(Reason::Copying, what).await.map(|()| Next::After(SLOW_POLL))?);
            }
            Survey::Complete(mut offer) => {
                offer::complete(copy, &mut offer).await?;
                // A target that takes the second would also take two decisions.
                if copy.create(&*offer).await? && copy.create(&*offer).await? {
                    return Err(obstacle("the backup target does not support conditional writes"));
                }
            }
        }
    }
    copy.report(Reason::Copying, format!("{} copies the data, while this member serves", copy.moving.to.name)).await?;
    Ok(Next::After(SLOW_POLL))
}

/// By this label, the member's admission keeps the project's objects as they are.
async fn set_leaving(copy: &Copy<'_>, is_leaving: bool) -> kube::Result<()> {
    let cached = copy.cx.namespaces.get(&Key::of(copy.project));
    let patch = match cached {
        Some(namespace) if is_leaving && !namespace.labels().contains_key(PROJECT_LEAVING_LABEL) => {
            MetadataPatch::default().label(PROJECT_LEAVING_LABEL, "true")
        }
        Some(_) if !is_leaving => MetadataPatch::default().without_label(PROJECT_LEAVING_LABEL),
        _ => return Ok(()),
    };
    patch.send(&Api::<Namespace>::all(copy.cx.client.clone()), &copy.name()).await.map(drop)
}

async fn roll_back(copy: &Copy<'_>, why: &str) -> Result<(), Error> {
    stop::resume(copy, copy.read::<Stop>().await?.is_some()).await?;
    set_leaving(copy, false).await?;
    copy.remove_files().await?;
    let message = format!("The move to {} was cancelled: {why}", copy.moving.to.name);
    report(copy.cx, copy.project, Condition::new(MOVING, false, Reason::MoveCancelled, message)).await?;
    Ok(copy.enter(None, json!({"spec": {"member": copy.moving.from.name}})).await?)
}

/// Sends the clients on, once the destination will not send them back.
pub async fn forward(copy: &Copy<'_>) -> Result<Next, Error> {
    let Some(Arrival { gateway }) = copy.read().await? else { return Ok(Next::After(POLL)) };
    if let Some(gateway) = gateway.filter(|_| copy.moving.keeps_hosts) {
        let homes = copy.homes();
        let each = homes.iter().map(|(plane, home)| forward::make(home, plane, &gateway, &copy.moving.id));
        futures::future::try_join_all(each).await?;
    }
    Ok(Next::OnChange)
}
