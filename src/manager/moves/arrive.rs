//! The destination: copies the project, decides the switch, and says when the source is no longer needed.

use std::sync::Arc;

use futures::future::try_join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use serde_json::json;
use tokio::time::sleep;

use super::copy::Copy;
use super::exchange::{Arrival, Handover, Heartbeat, Offer};
use super::load::{self, Follower};
use super::offer::{maintenance, obstacle};
use super::{POLL, SLOW_POLL, forward, import};
use crate::api::claim::CLAIM_LABEL;
use crate::api::conditions::{self, READY};
use crate::api::identity::{IDENTITY, Identity};
use crate::api::project_move::Stage;
use crate::api::reason::Reason;
use crate::backup::{self, Decision};
use crate::contract::{Maintenance, Restore};
use crate::manager::backup::{Error, Ledger};
use crate::manager::project::owns;
use crate::reconcile::{Key, Next, is_deleting};

pub async fn advance(copy: &Copy<'_>) -> Result<Next, Error> {
    let (term, decision) = match copy.decision().await? {
        Some((term, decision)) => {
            if copy.is_switch(&decision) {
                Box::pin(load_again(copy)).await?;
            }
            (term, decision)
        }
        None => {
            let outcome = tokio::select! {
                outcome = Box::pin(receive(copy)) => outcome,
                () = until_decided(copy) => return Ok(Next::After(POLL)),
            };
            let switch = Decision::Switched { move_id: copy.moving.id.clone(), to: copy.moving.to.clone() };
            let is_loaded = outcome.is_ok();
            let proposal = match outcome {
                Ok(()) => switch,
                Err(Error::Refused(why)) if why.reason == Reason::MoveCancelled => copy.cancellation(why.message),
                Err(Error::Backup(fault @ backup::Error::Damaged { .. })) => copy.cancellation(fault.to_string()),
                Err(error) => return Err(error),
            };
            match copy.propose(proposal).await? {
                (_, decision) if copy.is_switch(&decision) && !is_loaded => return Ok(Next::After(POLL)),
                made => made,
            }
        }
    };
    match copy.is_switch(&decision) {
        true => take_over(copy, term).await?,
        false => copy.enter(Some(Stage::Clearing), json!({})).await?,
    }
    Ok(Next::OnChange)
}

/// Also returns if the copy is gone.
async fn until_decided(copy: &Copy<'_>) {
    let is_there = || {
        copy.cx
            .projects
            .get(&Key::of(copy.project))
            .is_some_and(|it| it.uid() == copy.project.uid() && !is_deleting(&*it))
    };
    loop {
        sleep(SLOW_POLL).await;
        if !is_there() || matches!(copy.decision().await, Ok(Some(_))) {
            return;
        }
    }
}

/// Returns once this member has every write that the stopped source took.
async fn receive(copy: &Copy<'_>) -> Result<(), Error> {
    let (namespace, offer) = loop {
        if let Some(namespace) = namespace(copy)?
            && let Some(offer) = copy.read::<Offer>().await?
        {
            break (namespace, offer);
        }
        sleep(POLL).await;
    };
    import::all(copy, &namespace, &offer).await?;
    copy.report(Reason::Copying, format!("Copying the data of {}", copy.moving.from.name)).await?;
    let prepared = try_join_all(offer.holdings.iter().map(|(name, held)| load::prepare(copy, name, held))).await?;
    let mut followers = Vec::from_iter(prepared.into_iter().flatten());
    loop {
        let handover = copy.read::<Handover>().await?;
        try_join_all(followers.iter_mut().map(Follower::catch_up)).await?;
        match handover {
            None => copy.write(&Heartbeat(Timestamp::now())).await?,
            Some(handover) if is_complete(&followers, &handover).await? => return Ok(()),
            Some(_) => {}
        }
        sleep(POLL).await;
    }
}

/// A switch whose answer was lost may have landed while a later attempt had replayed only some of the changes.
async fn load_again(copy: &Copy<'_>) -> Result<(), Error> {
    let (offer, Handover(ends)) = last_files(copy).await?;
    let each = offer.holdings.iter().filter_map(|(name, held)| Some(load::complete(copy, name, held, ends.get(name)?)));
    try_join_all(each).await.map(drop)
}

async fn last_files(copy: &Copy<'_>) -> Result<(Offer, Handover), Error> {
    // What follows must not be done again to control planes that have served.
    copy.current().await?;
    let (offer, handover) = tokio::try_join!(copy.read::<Offer>(), copy.read::<Handover>())?;
    let lost = || Error::refused(Reason::TargetFailed, "The files of the move are gone from the backup target");
    offer.zip(handover).ok_or_else(lost)
}

fn namespace(copy: &Copy<'_>) -> Result<Option<Arc<Namespace>>, Error> {
    let (cx, key) = (copy.cx, Key::of(copy.project));
    let ready = cx.projects.get(&key).and_then(|it| conditions::find(&it.status.as_ref()?.conditions, READY).cloned());
    // On the hub, the claim may not name this member yet.
    let is_claim = cx.namespaces.get(&key).is_some_and(|it| it.labels().contains_key(CLAIM_LABEL));
    match ready.filter(|it| matches!(it.reason, Reason::NamespaceTaken | Reason::NamespaceRefused)) {
        Some(refusal) if !is_claim => Err(obstacle(refusal.message)),
        _ => Ok(cx.namespaces.get(&key).filter(|it| owns(copy.project, it) && !is_deleting(&**it))),
    }
}

async fn is_complete(followers: &[Follower], Handover(ends): &Handover) -> Result<bool, Error> {
    if !followers.iter().map(|it| &it.name).eq(ends.keys()) {
        return Err(obstacle("a control plane got its first data while the project was being copied"));
    }
    let reached = try_join_all(followers.iter().zip(ends.values()).map(|(it, end)| it.has_reached(end))).await?;
    Ok(!reached.contains(&false))
}

async fn take_over(copy: &Copy<'_>, term: u64) -> Result<(), Error> {
    let (offer, Handover(ends)) = last_files(copy).await?;
    let homes = copy.homes();
    let starts = homes.iter().filter_map(|(plane, home)| {
        Some(load::start(plane, home, offer.holdings.get(&plane.name_any())?, ends.get(&plane.name_any())))
    });
    let announce = async {
        forward::remove(copy.cx, |key| key.namespace == copy.name()).await?;
        copy.write(&Arrival { gateway: copy.cx.settings.gateway.published() }).await
    };
    tokio::try_join!(try_join_all(starts), announce)?;
    let identity = Identity { term, ..Identity::of(copy.project) }.text();
    Ok(copy.enter(Some(Stage::Arrived), json!({"metadata": {"annotations": {IDENTITY: identity}}})).await?)
}

/// The backup controller takes the backups, each once its control plane has served.
pub async fn settle(copy: &Copy<'_>) -> Result<Next, Error> {
    let mut waiting = Vec::new();
    for (plane, home) in copy.homes() {
        if is_deleting(&*plane) || !home.read::<Restore>().await?.is_some_and(|it| it.is_move) {
            continue;
        } else if Ledger::of(&plane, home.read().await?).for_move(&copy.moving).is_none() {
            // It may have been scaled since it arrived, and its backup needs either etcd alone or all of it.
            if plane.spec.replicas == 0 {
                home.maintain(maintenance()).await?;
            } else if home.read::<Maintenance>().await?.is_some_and(|it| it.why.reason == Reason::Moving) {
                home.remove::<Maintenance>().await?;
            }
            waiting.push(plane.name_any());
        } else if home.read::<Maintenance>().await?.is_some_and(|it| it.why.reason == Reason::Moving) {
            home.remove::<Maintenance>().await?;
        }
    }
    if waiting.is_empty() {
        return Ok(copy.enter(Some(Stage::Settled), json!({})).await.map(|()| Next::OnChange)?);
    }
    let (from, names) = (&copy.moving.from.name, waiting.join(", "));
    copy.report(Reason::Settling, format!("{from} keeps its data until these have served and been backed up: {names}"))
        .await?;
    Ok(Next::After(SLOW_POLL))
}
