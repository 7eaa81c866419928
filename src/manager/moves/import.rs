//! Makes the project's objects on the destination.

use k8s_openapi::api::core::v1::Namespace;
use kube::api::{DynamicObject, ObjectMeta, Patch, PostParams};
use kube::{Api, ResourceExt};
use serde::Deserialize;
use serde_json::{Value, json};

use super::copy::{Copy, FIELD_MANAGER, params};
use super::exchange::Offer;
use super::offer::{obstacle, untyped};
use crate::api::backup::RESTORE_GRANT;
use crate::api::bootstrap::LocalBootstrapConfig;
use crate::api::claim::CLAIM_LABEL;
use crate::api::control_plane::LocalControlPlane;
use crate::api::identity::{IDENTITY, Identity};
use crate::api::project::LocalProject;
use crate::api::project_move::PROTECTED;
use crate::api::sources::{COPIED_FROM, Source};
use crate::manager::backup::{Error, sources};
use crate::manager::own_role::{ManagerRole, bind_manager_role};
use crate::manager::project::refusal_of;
use crate::reconcile::MetadataPatch;
use crate::reconcile::manifest::to_json;

pub async fn all(copy: &Copy<'_>, namespace: &Namespace, offer: &Offer) -> Result<(), Error> {
    let (cx, name) = (copy.cx, copy.name());
    bind_manager_role(&cx.client, &name, ManagerRole::Project).await?;
    if offer.grant.as_ref() != namespace.annotations().get(RESTORE_GRANT) {
        let patch = MetadataPatch::default().annotation(RESTORE_GRANT, offer.grant.as_deref());
        patch.send(&Api::<Namespace>::all(cx.client.clone()), &name).await?;
    }
    for source in &offer.sources {
        let (kind, source) = (parse::<Source>(&source["kind"])?, parse::<DynamicObject>(source)?);
        let (api, is_copy) = (sources::api(cx, &name, kind), source.labels().contains_key(COPIED_FROM));
        // The hub has the originals.
        if is_copy && namespace.labels().contains_key(CLAIM_LABEL) {
            continue;
        }
        // On the hub, the namespace may hold its users' own, or those of a move that was cancelled.
        if !create(&api, &source).await? && !is_copy && !has_same_data(&api.get(&source.name_any()).await?, &source) {
            let (kind, name) = (kind.resource().kind, source.name_any());
            return Err(obstacle(format!("the destination has another {kind} {name}; delete one of the two")));
        }
    }
    let planes = untyped::<LocalControlPlane>(cx, Some(&name));
    let configs = untyped::<LocalBootstrapConfig>(cx, Some(&name));
    for (api, objects) in [(planes, &offer.objects.control_planes), (configs, &offer.objects.bootstrap_configs)] {
        for object in objects {
            import(&api, parse(object)?).await?;
        }
    }
    project(copy, parse(&offer.objects.project)?).await
}

fn parse<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T, Error> {
    T::deserialize(value).map_err(|_| obstacle("the destination cannot read an object of the project"))
}

fn has_same_data(one: &DynamicObject, other: &DynamicObject) -> bool {
    ["type", "data", "binaryData"].iter().all(|field| one.data[field] == other.data[field])
}

/// Returns false, and leaves it as it is, if it exists.
async fn create(api: &Api<DynamicObject>, object: &DynamicObject) -> Result<bool, Error> {
    let params = PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PostParams::default() };
    match api.create(&params, object).await {
        Err(kube::Error::Api(status)) if status.code == 409 => Ok(false),
        Err(error) => Err(match refusal_of(&error) {
            Some(why) => obstacle(format!("the destination refuses {}: {why}", object.name_any())),
            None => error.into(),
        }),
        Ok(_) => Ok(true),
    }
}

/// The identity comes last. No controller touches an object that arrives until it has one.
async fn import(api: &Api<DynamicObject>, original: DynamicObject) -> Result<(), Error> {
    let (name, identity) = (original.name_any(), Identity::of(&original));
    if api.get_metadata_opt(&name).await?.is_some_and(|it| it.annotations().contains_key(IDENTITY)) {
        return Ok(());
    }
    let managed_fields = original.metadata.managed_fields.clone();
    let mut object = DynamicObject { metadata: carried(&original), ..original };
    let status = object.data.as_object_mut().and_then(|fields| fields.remove("status"));
    create(api, &object).await?;
    if let Some(status) = status {
        api.patch_status(&name, &params(), &Patch::Merge(json!({"status": rebased(status)}))).await?;
    }
    let metadata = json!({"annotations": {IDENTITY: identity.text()}, "managedFields": managed_fields});
    Ok(api.patch(&name, &params(), &Patch::Merge(json!({"metadata": metadata}))).await.map(drop)?)
}

/// Owner references stay behind, or this member's garbage collector would find the owners gone.
fn carried(original: &DynamicObject) -> ObjectMeta {
    let ObjectMeta { name, labels, mut annotations, finalizers, .. } = original.metadata.clone();
    annotations.iter_mut().for_each(|all| all.retain(|key, _| !PROTECTED.contains(&key.as_str())));
    ObjectMeta { name, labels, annotations, finalizers, ..ObjectMeta::default() }
}

/// A status as it reads on a new object, whose generation is 1 and which has no namespace of its own yet.
fn rebased(mut status: Value) -> Value {
    let rebase = |holder: &mut Value| {
        if let Some(generation) = holder.get_mut("observedGeneration").filter(|it| it.as_i64() > Some(0)) {
            *generation = 1.into();
        }
    };
    rebase(&mut status);
    status.get_mut("conditions").and_then(Value::as_array_mut).into_iter().flatten().for_each(rebase);
    status.as_object_mut().map(|fields| fields.remove("namespace"));
    status
}

/// The hub has made it with only the spec. Its status is this member's own.
async fn project(copy: &Copy<'_>, original: DynamicObject) -> Result<(), Error> {
    let (mut metadata, current) = (carried(&original), copy.current().await?);
    let own = current.managed_fields().iter().filter(|entry| entry.subresource.is_some());
    let theirs = original.managed_fields().iter().filter(|entry| entry.subresource.is_none());
    metadata.managed_fields = Some(own.chain(theirs).cloned().collect());
    metadata.resource_version = current.resource_version();
    // A write that changes a field takes it from its field manager, so the managers are set by a write of their own.
    let (api, name) = (untyped::<LocalProject>(copy.cx, None), copy.name());
    let patch = Patch::Merge(json!({"metadata": to_json(&metadata)}));
    metadata.resource_version = api.patch(&name, &params(), &patch).await?.resource_version();
    Ok(api.patch(&name, &params(), &Patch::Merge(json!({"metadata": metadata}))).await.map(drop)?)
}
