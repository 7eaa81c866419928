//! The manager: a member's project, control-plane, bootstrap, backup and move controllers.

mod backup;
mod bootstrap;
mod context;
mod control_plane;
mod crds;
mod error;
mod moves;
mod own_namespace;
mod own_role;
pub mod platform;
mod project;
pub mod runtime;
pub mod settings;

use std::sync::Arc;

pub use bootstrap::{renderer, sources_named_by};
pub use context::{Context, NAME};
use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use crate::api::names::SYSTEM_NAMESPACE;
use crate::leader::{Campaign, ControllerStopped, Plan};

/// Runs for ever, and is dropped when leadership ends: so it must not spawn a task that writes.
type Controller = fn(Arc<Context>) -> BoxFuture<'static, ()>;

const CONTROLLERS: &[(&str, Controller)] = &[
    // One line each. The names are those of `--controllers` and of the metrics.
    (project::NAME, |cx| Box::pin(project::run(cx))),
    (control_plane::NAME, |cx| Box::pin(control_plane::run(cx))),
    (control_plane::own::NAME, |cx| Box::pin(control_plane::own::run(cx))),
    (bootstrap::NAME, |cx| Box::pin(bootstrap::run(cx))),
    (backup::NAME, |cx| Box::pin(backups_and_moves(cx))),
];

/// They run in one process, because a move waits for the streams.
async fn backups_and_moves(cx: Arc<Context>) {
    let streams = backup::Streams::default();
    tokio::join!(backup::run(&cx, &streams), moves::run(&cx, &streams));
}

pub fn controller_names() -> Vec<&'static str> {
    CONTROLLERS.iter().map(|(name, _)| *name).collect()
}

/// Runs the plan's controllers whenever this process leads, until `shutdown`.
pub async fn run(
    cx: Arc<Context>,
    identity: String,
    plan: Plan,
    shutdown: &CancellationToken,
) -> Result<(), ControllerStopped> {
    let ready = async {
        crds::wait_until_current(&cx.client).await;
        let _ = cx.has_current_crds.set(());
        cx.synced().await;
    };
    if shutdown.run_until_cancelled(ready).await.is_none() {
        return Ok(());
    }
    let start = |name| match CONTROLLERS.iter().find(|(known, _)| *known == name) {
        Some((_, controller)) => controller(cx.clone()),
        None => Box::pin(async {}),
    };
    Campaign { client: cx.client.clone(), namespace: SYSTEM_NAMESPACE.to_owned(), identity, plan, start }
        .run(shutdown)
        .await
}
