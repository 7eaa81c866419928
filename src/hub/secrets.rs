//! What the controllers that write Secrets and ConfigMaps share.

use kube::api::{DeleteParams, DynamicObject, ListParams, PostParams, Preconditions, TypeMeta};
use kube::{Api, ResourceExt};

use crate::api::names::{FLEET_API_VERSION, HUB_ACCOUNT, SERVER_ACCOUNT};
use crate::reconcile::manifest::named;
use crate::reconcile::own_role::OwnRole;
use crate::view::Object;

/// The rights in a project's namespace. Each is bound when it is first needed.
pub const ON_HUB: OwnRole = OwnRole { account: SERVER_ACCOUNT, role: "airfield-server-project" };
pub const ON_MEMBER: OwnRole = OwnRole { account: HUB_ACCOUNT, role: "airfield-hub-project" };

/// The objects that `labels` select. Where the role was never bound, none were written.
pub async fn written(api: &Api<DynamicObject>, labels: &str) -> kube::Result<Vec<DynamicObject>> {
    match api.list(&ListParams::default().labels(labels)).await {
        Err(kube::Error::Api(status)) if status.is_forbidden() => Ok(Vec::new()),
        listed => Ok(listed?.items),
    }
}

/// Puts `wanted` in the place of `ours`. Returns false if the name is that of someone else's object.
pub async fn put(
    api: &Api<DynamicObject>,
    mut wanted: DynamicObject,
    ours: Option<&DynamicObject>,
) -> kube::Result<bool> {
    match ours {
        Some(ours) if ours.data["type"] == wanted.data["type"] && ours.data["immutable"] != true => {
            wanted.metadata.resource_version = ours.resource_version();
            return api.replace(&ours.name_any(), &PostParams::default(), &wanted).await.map(|_| true);
        }
        Some(immutable) => remove(api, immutable).await?,
        None => {}
    }
    match api.create(&PostParams::default(), &wanted).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(false),
        created => created.map(|_| true),
    }
}

/// Fails with a conflict if `object` has changed since it was read.
pub async fn remove(api: &Api<DynamicObject>, object: &DynamicObject) -> kube::Result<()> {
    let seen = Preconditions { uid: object.uid(), resource_version: object.resource_version() };
    api.delete(&object.name_any(), &DeleteParams::default().preconditions(seen)).await.map(drop)
}

/// What an Event needs of a fleet object.
pub fn reference(object: &Object) -> DynamicObject {
    let (api_version, kind) = (FLEET_API_VERSION.to_owned(), object.kind.info().kind.to_owned());
    let mut metadata = named(object.key.namespace(), object.key.name());
    metadata.uid = Some(object.uid.to_string());
    DynamicObject { types: Some(TypeMeta { api_version, kind }), metadata, data: Default::default() }
}
