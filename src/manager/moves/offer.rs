//! What the source has, read from the member itself.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ApiResource, DynamicObject, ListParams, ObjectMeta};
use kube::{Api, Resource, ResourceExt};
use serde::Deserialize;
use serde_json::Value;

use super::copy::Copy;
use super::exchange::{Holdings, Objects, Offer};
use crate::api::backup::{BACKED_UP, RESTORE_GRANT};
use crate::api::bootstrap::{LocalBootstrapConfig, RECORD};
use crate::api::claim::CLAIM_LABEL;
use crate::api::control_plane::LocalControlPlane;
use crate::api::project::LocalProject;
use crate::api::reason::Reason;
use crate::api::sources::{COPIED_FROM, Source, Sources};
use crate::contract::secrets::KEYS_SECRET;
use crate::contract::{Maintenance, Problem, Record, Restore};
use crate::manager::backup::{Error, InPlace, Ledger, OwnNamespace, is_restored, sources};
use crate::manager::own_role::{ManagerRole, bind_manager_role};
use crate::manager::{Context, sources_named_by};
use crate::reconcile::manifest::{fingerprint, to_json};
use crate::reconcile::{Key, is_deleting};

pub fn untyped<K: Resource<DynamicType = ()>>(cx: &Context, namespace: Option<&str>) -> Api<DynamicObject> {
    let (client, resource) = (cx.client.clone(), ApiResource::erase::<K>(&()));
    match namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, &resource),
        None => Api::all_with(client, &resource),
    }
}

pub fn maintenance() -> Problem {
    Problem::new(Reason::Moving, "Its project is moving to another member")
}

/// A move that meets this is cancelled.
pub fn obstacle(why: impl Into<String>) -> Error {
    Error::refused(Reason::MoveCancelled, why)
}

pub enum Survey {
    /// What it waits for.
    Waiting(String),
    /// The offer, without its Secrets and ConfigMaps.
    Complete(Box<Offer>),
}

/// Also brings each control plane into the state in which it can be copied.
pub async fn survey(copy: &Copy<'_>) -> Result<Survey, Error> {
    let (cx, name, all) = (copy.cx, copy.name(), ListParams::default());
    let (projects, planes) = (untyped::<LocalProject>(cx, None), untyped::<LocalControlPlane>(cx, Some(&name)));
    let configs = untyped::<LocalBootstrapConfig>(cx, Some(&name));
    let (project, planes, configs) = tokio::try_join!(projects.get(&name), planes.list(&all), configs.list(&all))?;
    if let Some(going) = planes.iter().chain(&configs).find(|it| is_deleting(*it)) {
        return Err(obstacle(format!("{} is being deleted", going.name_any())));
    }
    let (mut holdings, mut streams, mut waiting) = (BTreeMap::new(), Vec::new(), None);
    for stored in &planes {
        let unreadable = |_| obstacle(format!("this manager cannot read control plane {}", stored.name_any()));
        let plane = LocalControlPlane::deserialize(to_json(stored)).map_err(unreadable)?;
        let (home, has_started) =
            (OwnNamespace::of(cx, &plane), plane.status.as_ref().is_some_and(|it| it.is_initialized()));
        // The destination would start it empty.
        if plane.has_lost_its_data() || (has_started && home.is_none()) {
            return Err(obstacle(format!("control plane {} has lost its data", plane.name_any())));
        }
        let Some(home) = home else { continue };
        let ledger = Ledger::of(&plane, home.read().await?);
        match holdings_of(&plane, &home, ledger.for_move(&copy.moving)).await? {
            Ok(held) => drop(holdings.insert(plane.name_any(), held)),
            Err(what) => waiting = Some(format!("Waiting for control plane {}: {what}", plane.name_any())),
        }
        streams.push(ledger.stream.map(|stream| stream.name));
    }
    if let Some(what) = waiting {
        return Ok(Survey::Waiting(what));
    }
    let version = |it: &DynamicObject| {
        (it.uid(), it.metadata.generation, it.labels().clone(), it.annotations().get(RECORD).cloned())
    };
    let held = Vec::from_iter(holdings.iter().map(|(name, it)| (name, &it.keys, &it.backup, it.record.newest)));
    let mut spec = project.data["spec"].clone();
    spec["member"] = Value::Null;
    let versions = Vec::from_iter(planes.iter().chain(&configs).map(version));
    let fingerprint = fingerprint(&(spec, project.labels(), versions, held, streams, own_sources(copy).await?));
    let values = |all: Vec<DynamicObject>| all.iter().map(to_json).collect();
    let objects = Objects {
        project: to_json(&project),
        control_planes: values(planes.items),
        bootstrap_configs: values(configs.items),
    };
    Ok(Survey::Complete(Box::new(Offer { objects, grant: None, sources: Vec::new(), holdings, fingerprint })))
}

/// The version of the Secrets and ConfigMaps that only this member has.
async fn own_sources(copy: &Copy<'_>) -> Result<Option<String>, Error> {
    let (cx, name) = (copy.cx, copy.name());
    if cx.namespaces.get(&Key::cluster(&name)).is_some_and(|it| it.labels().contains_key(CLAIM_LABEL)) {
        return Ok(None);
    }
    bind_manager_role(&cx.client, &name, ManagerRole::Project).await?;
    let is_own = |it: &ObjectMeta| it.labels.as_ref().is_none_or(|labels| !labels.contains_key(COPIED_FROM));
    Ok(Some(sources::version(cx, &name, is_own).await?))
}

/// The inner error is what it waits for.
async fn holdings_of(
    plane: &LocalControlPlane,
    home: &OwnNamespace<'_>,
    backup: Option<&str>,
) -> Result<Result<Holdings, String>, Error> {
    let (record, restore, in_place) =
        tokio::try_join!(home.read::<Record>(), home.read::<Restore>(), home.read::<InPlace>())?;
    let is_restoring = (plane.spec.restore_from.is_some() && !is_restored(plane))
        || restore.as_ref().is_some_and(|it| !it.loaded)
        || in_place.as_ref().is_some_and(InPlace::is_underway);
    let hindrances = [
        (plane.spec.paused, "is paused"),
        (plane.spec.datastore.external.is_some(), "has an external etcd"),
        (is_restoring, "is being restored"),
    ];
    if let Some((_, what)) = hindrances.iter().find(|(holds, _)| *holds) {
        return Err(obstacle(format!("control plane {} {what}", plane.name_any())));
    }
    let record = record.unwrap_or_default();
    let has_data = record.has_data(restore.as_ref());
    // One without data must get none. One that is scaled to zero needs its etcd.
    if !has_data || plane.spec.replicas == 0 {
        let (since, _) = home.maintain(maintenance()).await?;
        if record.keys.is_some() && record.maintenance != Some(since) {
            return Ok(Err("its operator is to run only etcd".to_owned()));
        }
    } else {
        home.remove::<Maintenance>().await?;
    }
    if has_data && backup.is_none() {
        let failure = plane.condition(BACKED_UP).filter(|_| !plane.is_true(BACKED_UP));
        return Ok(Err(failure.map_or_else(|| "it is being backed up".to_owned(), |it| it.message.clone())));
    }
    let (keys, backup) = (home.files(KEYS_SECRET).await?, backup.map(str::to_owned));
    Ok(Ok(Holdings { keys, record, restore, in_place, backup }))
}

/// Adds what is in and on the project's namespace.
pub async fn complete(copy: &Copy<'_>, offer: &mut Offer) -> Result<(), Error> {
    let namespace = Api::<Namespace>::all(copy.cx.client.clone()).get(&copy.name()).await?;
    offer.grant = namespace.annotations().get(RESTORE_GRANT).cloned();
    offer.sources = match sources::read(copy.cx, &copy.name()).await {
        Err(Error::Refused(why)) => return Err(obstacle(why.message)),
        found => found?,
    };
    // What is on the hub stays there. Another member gets only what specs name, as the copies that the hub keeps.
    if namespace.labels().contains_key(CLAIM_LABEL) {
        let named = named_by(&offer.objects);
        offer.sources.retain(|it| {
            Source::deserialize(&it["kind"]).is_ok_and(|kind| {
                named.contains(&(kind, it["metadata"]["name"].as_str().unwrap_or_default().to_owned()))
            })
        });
        for source in &mut offer.sources {
            source["metadata"]["labels"] = serde_json::json!({COPIED_FROM: namespace.uid()});
            source["metadata"]["annotations"] = Value::Null;
        }
    }
    Ok(())
}

fn named_by(objects: &Objects) -> Sources {
    let planes = Vec::from_iter(objects.control_planes.iter().filter_map(|it| LocalControlPlane::deserialize(it).ok()));
    let configs = objects.bootstrap_configs.iter().filter_map(|it| LocalBootstrapConfig::deserialize(it).ok());
    let of_planes = planes.iter().flat_map(|plane| plane.spec.secrets()).map(|name| (Source::Secret, name.0.clone()));
    of_planes.chain(configs.flat_map(|config| sources_named_by(&config.spec))).collect()
}
