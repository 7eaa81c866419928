//! Ending all writes on the source, and allowing them again.

use futures::future::{join_all, try_join_all};
use kube::ResourceExt;

use super::copy::Copy;
use super::exchange::{End, Handover};
use super::offer::maintenance;
use crate::api::control_plane::LocalControlPlane;
use crate::api::reason::Reason;
use crate::backup::lasting_keys;
use crate::contract::Maintenance;
use crate::manager::backup::{Error, Ledger, OwnNamespace, Streams};
use crate::reconcile::Key;

/// Fails unless each etcd answers. One that does not could neither be stopped nor be allowed to write again.
pub async fn check_etcds(copy: &Copy<'_>) -> Result<(), Error> {
    for (plane, home) in copy.homes() {
        if home.data_version().await?.is_some() {
            home.etcd(plane.spec.datastore.replicas).await?;
        }
    }
    Ok(())
}

/// Once this returns, no control plane takes a write, and the target has every one that was taken.
pub async fn hand_over(copy: &Copy<'_>, streams: &Streams) -> Result<(), Error> {
    let homes = copy.homes();
    let ends = try_join_all(homes.iter().map(|(plane, home)| stop(plane, home, streams))).await?;
    copy.write(&Handover(ends.into_iter().flatten().collect())).await
}

async fn stop(
    plane: &LocalControlPlane,
    home: &OwnNamespace<'_>,
    streams: &Streams,
) -> Result<Option<(String, End)>, Error> {
    // First, since it is what a rollback looks for. etcd refuses the writes, so nothing waits for API servers to end.
    home.maintain(maintenance()).await?;
    if home.data_version().await?.is_none() {
        return Ok(None);
    }
    let (etcd, _) = home.etcd(plane.spec.datastore.replicas).await?;
    etcd.set_read_only(true).await?;
    let (revision, key) = (etcd.revision().await?, Key::of(plane));
    let (keys, ()) = tokio::join!(lasting_keys(&etcd), streams.flush(&key, revision));
    let ledger = Ledger::of(plane, home.read().await?).moved_on();
    Ok(Some((plane.name_any(), End { revision, keys: keys?, ledger })))
}

pub async fn resume(copy: &Copy<'_>, has_stopped: bool) -> Result<(), Error> {
    // One whose etcd is away holds up no other.
    join_all(copy.homes().iter().map(|(plane, home)| resume_one(plane, home, has_stopped))).await.into_iter().collect()
}

async fn resume_one(plane: &LocalControlPlane, home: &OwnNamespace<'_>, has_stopped: bool) -> Result<(), Error> {
    if home.read::<Maintenance>().await?.is_some_and(|it| it.why.reason == Reason::Moving) {
        if has_stopped && !plane.has_lost_its_data() && home.data_version().await?.is_some() {
            home.etcd(plane.spec.datastore.replicas).await?.0.set_read_only(false).await?;
        }
        home.remove::<Maintenance>().await?;
    }
    Ok(())
}
