//! Finds a control plane's own namespace, and the control plane of a namespace.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Namespace;
use kube::{Resource, ResourceExt};

use crate::api::control_plane::LocalControlPlane;
use crate::api::hosting::{NAMESPACE_PREFIX, belongs_to};
use crate::reconcile::manifest::fingerprint;
use crate::reconcile::{Cache, Key};

/// Annotation: `project/name` of the control plane.
pub const CONTROL_PLANE: &str = "airfield.dev/control-plane";

/// The control plane's namespace. The status is only a hint: the namespace itself says whose it is.
pub fn cached(namespaces: &Cache<Namespace>, plane: &LocalControlPlane) -> Option<Arc<Namespace>> {
    let uid = plane.uid()?;
    let names = [plane.status.as_ref().and_then(|status| status.namespace.clone()), Some(fresh_name(&uid))];
    names.iter().flatten().filter_map(|name| namespaces.get(&Key::cluster(name))).find(|found| belongs_to(found, &uid))
}

/// The control plane that `namespace` was last used by.
pub fn control_plane(namespace: &Namespace) -> Option<Key> {
    let (project, name) = namespace.annotations().get(CONTROL_PLANE)?.split_once('/')?;
    Some(Key::new(project, name))
}

/// The control plane in whose namespace `object` is.
pub fn control_plane_of(namespaces: &Cache<Namespace>, object: &impl Resource) -> Option<Key> {
    control_plane(&*namespaces.get(&Key::cluster(&object.namespace()?))?)
}

pub fn fresh_name(uid: &str) -> String {
    format!("{NAMESPACE_PREFIX}{}", fingerprint(&uid))
}
