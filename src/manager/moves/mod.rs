//! A member's part in moving a project, and in giving up one that was recovered elsewhere.
//!
//! Each side acts on the stage in its own copy's annotation. They talk through files in the backup target (`exchange`),
//! where one conditional create decides the move. Every step can be repeated, so any of them may be cut off.

mod arrive;
mod clear;
mod copy;
mod exchange;
mod fence;
mod forward;
mod import;
mod leave;
mod load;
mod offer;
mod stop;

use std::collections::HashMap;
use std::time::Duration;

use kube::ResourceExt;
use parking_lot::Mutex;

use self::copy::{Copy, report};
use super::Context;
use super::backup::{Error, Streams};
use super::context::has_same_tenure;
use crate::api::conditions::{self, Condition};
use crate::api::project::LocalProject;
use crate::api::project_move::{MOVING, Move, Stage, replaced_by};
use crate::api::reason::Reason;
use crate::reconcile::{Key, Next, Queue, is_deleting};

/// A destination's reconcile lasts as long as its copying, and a source that has stopped must not wait for a turn.
const CONCURRENCY: usize = 256;
/// How often a side looks for the other's next file while control planes are stopped, or about to be.
const POLL: Duration = Duration::from_millis(100);
/// And otherwise.
const SLOW_POLL: Duration = Duration::from_millis(500);

pub async fn run(cx: &Context, streams: &Streams) {
    let queue = Queue::new("moves").without_timeout();
    let same = |a: &LocalProject, b: &LocalProject| has_same_tenure(a, b) && a.spec.member == b.spec.member;
    queue.on_changed(&cx.projects, same, |project| [Key::of(project)]);
    let heartbeats = Mutex::new(HashMap::new());
    tokio::join!(
        queue.run(CONCURRENCY, |key| Box::pin(reconcile(cx, streams, &heartbeats, key))),
        fence::run(cx),
        forward::expire(cx)
    );
}

async fn reconcile(cx: &Context, streams: &Streams, heartbeats: &leave::Heartbeats, key: Key) -> Result<Next, Error> {
    let project = cx.projects.get(&key);
    let moving = project.as_ref().and_then(|project| Move::of(project.annotations()));
    if moving.as_ref().is_none_or(|it| it.stage != Stage::Leaving) {
        heartbeats.lock().remove(&key);
    }
    let Some(project) = project.filter(|project| !is_deleting(&**project)) else { return Ok(Next::OnChange) };
    let Some(moving) = moving else {
        if project.status.as_ref().is_some_and(|status| conditions::is_true(&status.conditions, MOVING)) {
            report(cx, &project, Condition::new(MOVING, false, Reason::Moved, "The project has moved here")).await?;
        }
        return Ok(Next::OnChange);
    };
    let (stage, copy) = (moving.stage, Copy::new(cx, &project, moving));
    let outcome = match stage {
        Stage::Clearing => clear::advance(&copy).await,
        _ if replaced_by(project.annotations()).is_some() => Ok(Next::OnChange),
        Stage::Leaving => leave::advance(&copy, streams, heartbeats).await,
        Stage::Left => leave::forward(&copy).await,
        Stage::Arriving => arrive::advance(&copy).await,
        Stage::Arrived => arrive::settle(&copy).await,
        Stage::Settled => {
            let message = format!("Deleting the copy on {}", copy.moving.from.name);
            Ok(copy.report(Reason::Clearing, message).await.map(|()| Next::OnChange)?)
        }
    };
    // No backoff: control planes may be stopped, and start again as soon as the target or the member answers.
    let Err(error) = outcome else { return outcome };
    copy.report_trouble(&error).await;
    Ok(Next::After(SLOW_POLL))
}
