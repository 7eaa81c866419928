//! Routes by which this member's gateway passes the clients of a control plane that has left on to its new member.
//!
//! Each is in a namespace of its own, since the control plane's goes with its data.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::api::{ListParams, PostParams};
use kube::{Api, ResourceExt};

use crate::api::control_plane::LocalControlPlane;
use crate::api::hosting::NAMESPACE_PREFIX;
use crate::api::project_move::Tenure;
use crate::contract::StoredInConfigMap;
use crate::contract::route::{Gateway, LAST_CLIENT, Route};
use crate::manager::Context;
use crate::manager::backup::{Error, OwnNamespace};
use crate::manager::control_plane::gateway_rights;
use crate::manager::own_role::{ManagerRole, bind_manager_role};
use crate::reconcile::manifest::{ensure, fingerprint, named, string_map};
use crate::reconcile::{Key, Next, Queue, delete_exactly, is_deleting};

/// Label (`"true"`) of such a namespace.
const FORWARD: &str = "airfield.dev/forward";
/// Its annotation: `project/name` of the control plane.
const FORWARD_OF: &str = "airfield.dev/forward-of";
/// After so long without a client, DNS has followed.
const UNUSED: Duration = Duration::from_hours(7 * 24);
const RECHECK: Duration = Duration::from_hours(1);

fn control_plane(namespace: &Namespace) -> Option<Key> {
    let (project, name) = namespace.annotations().get(FORWARD_OF)?.split_once('/')?;
    Some(Key::new(project, name))
}

pub async fn make(
    home: &OwnNamespace<'_>,
    plane: &LocalControlPlane,
    to: &Gateway,
    move_id: &str,
) -> Result<(), Error> {
    let Some(route) = home.read::<Route>().await? else { return Ok(()) };
    let (cx, key) = (home.cx, Key::of(plane));
    // An earlier one for this host may still be terminating.
    let name = format!("{NAMESPACE_PREFIX}forward-{}", fingerprint(&(&route.host, move_id)));
    let mut namespace = Namespace { metadata: named("", &name), ..Namespace::default() };
    namespace
        .labels_mut()
        .extend(string_map([(FORWARD, "true"), ("pod-security.kubernetes.io/enforce", "restricted")]));
    namespace.annotations_mut().insert(FORWARD_OF.to_owned(), key.to_string());
    match Api::all(cx.client.clone()).create(&PostParams::default(), &namespace).await {
        Err(kube::Error::Api(status)) if status.code == 409 => {}
        created => drop(created?),
    }
    bind_manager_role(&cx.client, &name, ManagerRole::Hosting).await?;
    let forward = Some(to.forwarding_address(&format!("{}.{}", key.name, key.namespace)));
    let (role, binding) = gateway_rights(&name);
    OwnNamespace { cx, namespace: name }
        .write(&Route { forward, idle_seconds: Some(UNUSED.as_secs()), ..route })
        .await?;
    ensure(&cx.client, &role).await?;
    Ok(ensure(&cx.client, &binding).await?)
}

pub async fn remove(cx: &Context, chosen: impl Fn(&Key) -> bool) -> kube::Result<()> {
    let namespaces = Api::<Namespace>::all(cx.client.clone());
    for namespace in namespaces.list(&ListParams::default().labels(FORWARD)).await? {
        if !is_deleting(&namespace) && control_plane(&namespace).is_some_and(|key| chosen(&key)) {
            // The namespace takes seconds to go.
            bind_manager_role(&cx.client, &namespace.name_any(), ManagerRole::Hosting).await?;
            OwnNamespace { cx, namespace: namespace.name_any() }.remove::<Route>().await?;
            delete_exactly(&namespaces, &namespace).await?;
        }
    }
    Ok(())
}

/// Removes those that nobody uses, or whose name a control plane on this member has. It runs for ever.
pub async fn expire(cx: &Context) {
    let queue = Queue::new("forwards");
    queue.on(&cx.namespaces, control_plane).on_changed(
        &cx.control_planes,
        |a, b| a.uid() == b.uid(),
        |it| [Key::of(it)],
    );
    queue.run(1, |key| reconcile(cx, key)).await;
}

async fn reconcile(cx: &Context, key: Key) -> kube::Result<Next> {
    let forwards = cx.namespaces.filter(|it| !is_deleting(it) && control_plane(it).as_ref() == Some(&key));
    let Some(newest) = forwards.iter().max_by_key(|it| it.creation_timestamp()) else { return Ok(Next::OnChange) };
    let route = Api::<ConfigMap>::namespaced(cx.client.clone(), &newest.name_any()).get_opt(Route::NAME).await?;
    let client = route.and_then(|route| route.annotations().get(LAST_CLIENT)?.parse::<Timestamp>().ok());
    let used = client.max(newest.creation_timestamp().map(|time| time.0)).unwrap_or_default();
    let is_back = cx.control_planes.get(&key).is_some_and(|it| !is_deleting(&*it))
        && cx
            .projects
            .get(&Key::cluster(&key.namespace))
            .is_some_and(|it| Tenure::of(it.annotations()) == Tenure::Owner);
    if is_back || Timestamp::now().duration_since(used).unsigned_abs() > UNUSED {
        remove(cx, |other| *other == key).await?;
    }
    Ok(Next::After(RECHECK))
}
