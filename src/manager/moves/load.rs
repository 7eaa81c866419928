//! One control plane on the destination: its keys, then its data, and after the switch its start.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use tokio::time::{Instant, sleep};

use super::POLL;
use super::copy::Copy;
use super::exchange::{End, Holdings};
use super::offer::{maintenance, obstacle};
use crate::api::conditions::READY;
use crate::api::control_plane::LocalControlPlane;
use crate::api::identity::first_uid;
use crate::api::reason::Reason;
use crate::backup::{Archive, BackupId, Loader, Moment, lasting_keys};
use crate::contract::{Defaults, Maintenance, Record, Restore};
use crate::etcd;
use crate::manager::backup::{Error, OwnNamespace};
use crate::manager::own_role::{ManagerRole, bind_manager_role};
use crate::reconcile::Key;

/// For a namespace and a running etcd, which may need images and volumes.
const LONGEST_START: Duration = Duration::from_mins(10);

/// A control plane that has its backup, and follows the changes.
pub struct Follower {
    pub name: String,
    archive: Archive,
    etcd: etcd::Client,
    loader: Loader,
}

impl Follower {
    pub async fn catch_up(&mut self) -> Result<(), Error> {
        Ok(self.loader.load_changes(&self.archive, &self.etcd, i64::MAX).await?)
    }

    /// Whether it has all that the source had when it stopped.
    pub async fn has_reached(&self, end: &End) -> Result<bool, Error> {
        if self.loader.revision() < end.revision {
            return Ok(false);
        }
        match lasting_keys(&self.etcd).await? {
            keys if keys == end.keys => Ok(true),
            keys => Err(obstacle(format!("the copy of control plane {} has {keys} keys, not {}", self.name, end.keys))),
        }
    }
}

/// `None` for one without data.
pub async fn prepare(copy: &Copy<'_>, name: &str, held: &Holdings) -> Result<Option<Follower>, Error> {
    let (cx, key, began) = (copy.cx, Key::new(&copy.name(), name), Instant::now());
    let (plane, home) = find(copy, &key, began).await?;
    bind_manager_role(&cx.client, &home.namespace, ManagerRole::Hosting).await?;
    let archive = copy.archive().await?.clone();
    let moment = match held.backup.as_deref().and_then(BackupId::parse) {
        Some(id) => Some(Moment::of(id.clone(), archive.manifest(&id).await?)),
        None => None,
    };
    if home.read::<Maintenance>().await?.is_none() {
        furnish(copy, &plane, &home, held, moment.as_ref()).await?;
    }
    let Some(Moment { backup, manifest, .. }) = moment else { return Ok(None) };
    let least = home.read::<Restore>().await?.map_or(i64::MAX, |restore| restore.revision);
    let etcd = loop {
        match home.etcd(plane.spec.datastore.replicas).await {
            Ok((etcd, revision)) if revision >= least => break etcd,
            Ok(_) => {
                return Err(obstacle(format!("the new etcd of control plane {name} started at too low a revision")));
            }
            Err(_) => wait(copy, &key, began).await?,
        }
    };
    let loader = Loader::new(&backup, &manifest, &held.keys);
    loader.load_backup(&archive, &manifest, &etcd).await?;
    Ok(Some(Follower { name: name.to_owned(), archive, etcd, loader }))
}

/// Brings the data to `end`, unless the control plane may have served since.
pub async fn complete(copy: &Copy<'_>, name: &str, held: &Holdings, end: &End) -> Result<(), Error> {
    let (_, home) = find(copy, &Key::new(&copy.name(), name), Instant::now()).await?;
    if home.read::<Restore>().await?.is_some_and(|it| it.loaded) {
        return Ok(());
    }
    let Some(mut follower) = prepare(copy, name, held).await? else { return Ok(()) };
    follower.catch_up().await?;
    let lacks = || Error::refused(Reason::BackupDamaged, format!("The last changes of control plane {name} are gone"));
    follower.has_reached(end).await?.then_some(()).ok_or_else(lacks)
}

async fn find<'a>(
    copy: &Copy<'a>,
    key: &Key,
    began: Instant,
) -> Result<(Arc<LocalControlPlane>, OwnNamespace<'a>), Error> {
    loop {
        let plane = copy.cx.control_planes.get(key);
        if let Some(found) = plane.and_then(|it| Some((it.clone(), OwnNamespace::of(copy.cx, &it)?))) {
            return Ok(found);
        }
        wait(copy, key, began).await?;
    }
}

/// Fails if the control plane will not get its etcd.
async fn wait(copy: &Copy<'_>, key: &Key, began: Instant) -> Result<(), Error> {
    let ready = copy.cx.control_planes.get(key).and_then(|plane| plane.condition(READY).cloned());
    let is_final =
        |reason: &Reason| matches!(reason, Reason::QuotaExceeded | Reason::VersionUnavailable | Reason::NoGateway);
    if began.elapsed() > LONGEST_START || ready.as_ref().is_some_and(|it| is_final(&it.reason)) {
        let why = ready.map(|it| it.message).unwrap_or_default();
        return Err(obstacle(format!("control plane {} does not start on {}: {why}", key.name, copy.moving.to.name)));
    }
    sleep(POLL).await;
    Ok(())
}

/// The operator starts once the last of these is there.
async fn furnish(
    copy: &Copy<'_>,
    plane: &LocalControlPlane,
    home: &OwnNamespace<'_>,
    held: &Holdings,
    moment: Option<&Moment>,
) -> Result<(), Error> {
    if home.read::<Record>().await?.is_some_and(|it| it.newest.is_some()) {
        let (name, namespace) = (plane.name_any(), &home.namespace);
        return Err(obstacle(format!("the destination retains earlier data of control plane {name} in {namespace}")));
    }
    if !held.keys.is_empty() {
        home.put_keys(&held.keys).await?;
    }
    let has_gateway = copy.cx.settings.gateway.published().is_some();
    home.write(&first_record(&held.record, copy.moving.keeps_hosts, has_gateway)).await?;
    if let Some(moment) = moment {
        let before = held.restore.clone().unwrap_or_default();
        let restore = Restore {
            uid: first_uid(plane),
            // The condition RevokedKeysInUse names the backup that brought them.
            backup: if before.revoked.is_empty() { moment.backup.to_string() } else { before.backup },
            is_move: true,
            revision: Restore::revision_above(moment.revision),
            quota_bytes: moment.etcd_quota().max(before.quota_bytes),
            version: held.record.newest.or(before.version),
            bootstrapped: before.bootstrapped,
            revoked: before.revoked,
            ..Restore::default()
        };
        home.write(&restore).await?;
    }
    Ok(home.maintain(maintenance()).await.map(drop)?)
}

/// It does not yet tell of data, or the operator would take the empty etcd for a loss.
fn first_record(source: &Record, keeps_host: bool, has_gateway: bool) -> Record {
    Record {
        keys: source.keys.clone(),
        layout: source.layout.clone(),
        defaults: source.defaults.map(|it| Defaults { shared: it.shared && has_gateway, ..it }),
        host: source.host.clone().filter(|_| keeps_host),
        has_kubelet_signer: source.has_kubelet_signer,
        ..Record::default()
    }
}

/// Lets it serve. One that is scaled to zero keeps its etcd for a backup.
pub async fn start(
    plane: &LocalControlPlane,
    home: &OwnNamespace<'_>,
    held: &Holdings,
    end: Option<&End>,
) -> Result<(), Error> {
    if end.is_some() {
        home.amend(|it: &mut Restore| it.loaded = true).await?;
        let Record { version, newest, cluster_uid, .. } = held.record.clone();
        home.amend(|it: &mut Record| (it.version, it.newest, it.cluster_uid) = (version, newest, cluster_uid)).await?;
    }
    if end.is_none() || plane.spec.replicas > 0 {
        home.remove::<Maintenance>().await?;
    }
    if let Some(end) = end {
        home.write(&end.ledger).await?;
    }
    if let Some(in_place) = &held.in_place {
        home.write(in_place).await?;
    }
    Ok(())
}
