//! Deleting the backups that have expired, unless a restore waits for them.

use std::time::Duration;

use jiff::Timestamp;

use super::error::Error;
use super::ledger::Ledger;
use super::namespace::OwnNamespace;
use super::restore;
use super::stream::Streams;
use super::target::archive;
use crate::api::backup::BACKUPS_PRUNED;
use crate::api::conditions::Condition;
use crate::api::control_plane::LocalControlPlane;
use crate::api::project_move::Tenure;
use crate::api::reason::Reason;
use crate::backup::{BackupId, Point, Progress};
use crate::reconcile::{Key, is_deleting};
use crate::telemetry::chain;

/// While a backup is held, or cannot be deleted.
pub const RETRY: Duration = Duration::from_secs(60);
/// One backup that is locked holds up no other, but a target that refuses all is not asked for each.
const MAX_FAILURES: usize = 5;

/// The condition BackupsPruned, if there are backups.
pub async fn advance(
    home: &OwnNamespace<'_>,
    plane: &LocalControlPlane,
    (ledger, streams): (&mut Ledger, &Streams),
    progress: &Progress,
) -> kube::Result<Option<Condition>> {
    let done = |message: String| Some(Condition::new(BACKUPS_PRUNED, true, Reason::Pruned, message));
    let held = match ledger.needs_pruning && home.cx.tenure(&Key::of(plane).namespace) == Tenure::Owner {
        true => prune(home, plane, ledger, streams, progress).await,
        false => Ok(Vec::new()),
    };
    Ok(match held.map(|held| held.iter().map(BackupId::to_string).collect::<Vec<_>>()) {
        Ok(_) if ledger.backups.is_empty() => None,
        Ok(held) if held.is_empty() => done("No backup is left that should be deleted".to_owned()),
        Ok(held) => {
            let message = format!("Kept until the restores that wait for them end: {}", held.join(", "));
            Some(Condition::new(BACKUPS_PRUNED, false, Reason::HeldByRestore, message))
        }
        Err(error) => Some(error.condition(BACKUPS_PRUNED)?),
    })
}

/// Returns the expired backups that are held.
async fn prune(
    home: &OwnNamespace<'_>,
    plane: &LocalControlPlane,
    ledger: &mut Ledger,
    streams: &Streams,
    progress: &Progress,
) -> Result<Vec<BackupId>, Error> {
    let (key, archive) = (Key::of(plane), archive(home.cx).await?.reporting_to(progress));
    let listing = archive.listing(&key.namespace, &key.name).await?;
    // A restore in this project counts even before its hold is in the target.
    let mut waiting = home.cx.control_planes.in_namespace(&key.namespace);
    waiting.retain(|other| !is_deleting(&**other) && !restore::is_finished(other));
    let waited_for =
        Vec::from_iter(waiting.iter().filter_map(|it| Point::parse(it.spec.restore_from.as_ref()?)?.backup));
    let is_held = |id: &BackupId| listing.is_held(id, Timestamp::now()) || waited_for.contains(id);
    let stored: Vec<_> = listing.whole().cloned().collect();
    let (held, expired): (Vec<_>, Vec<_>) = ledger.expired(plane, &stored).into_iter().partition(is_held);
    let unfinished = listing.unfinished().filter(|id| id.is_of(&ledger.uid));

    let (mut deleted, mut failures) = (Vec::new(), Vec::new());
    for id in expired.iter().chain(unfinished) {
        match archive.delete(id, &listing).await {
            Ok(()) => deleted.push(id),
            Err(error) => failures.push(format!("Cannot delete {id}: {}", chain(&error))),
        }
        if failures.len() == MAX_FAILURES {
            break;
        }
    }
    let running = ledger.stream.as_ref().and_then(|it| BackupId::parse(&it.name));
    let any = BackupId::new(&key.namespace, &key.name, &ledger.uid, Timestamp::now());
    if let Err(error) = archive.prune_changes(&any, running.as_ref()).await {
        failures.push(format!("Cannot delete the changes that no backup needs: {}", chain(&error)));
    }
    ledger.needs_pruning = !held.is_empty() || !failures.is_empty();
    let listed = ledger.backups.len();
    ledger.retain(|id| stored.contains(id) && !deleted.contains(&id));
    if ledger.backups.len() < listed || !ledger.needs_pruning {
        home.write(ledger).await?;
        streams.note_ledger(&key, false);
    }
    if failures.is_empty() { Ok(held) } else { Err(Error::refused(Reason::DeleteFailed, failures.join(". "))) }
}
