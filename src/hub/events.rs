//! Copies the Events that reconcilers record on members to the hub, where `kubectl describe` looks.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Event, ObjectReference};
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use tokio::time::{Instant, sleep, timeout};

use super::changes;
use super::members::Link;
use super::state::Hub;
use crate::api::fleet_terms::in_fleet_terms;
use crate::api::kinds::Kind;
use crate::api::names::{CORE_API_VERSION, FLEET_API_VERSION};
use crate::fairness::Backlog;
use crate::reconcile::{Seen, follow_changes};
use crate::telemetry::chain;
use crate::view::{Fleet, Key};

/// Events are best effort: those beyond this backlog of one member are dropped.
const MAX_BACKLOG: usize = 1024;
/// The least time between two copies from one member, so that none can flood the hub.
const PACE: Duration = Duration::from_millis(20);
/// An Event may arrive just before its object or its project's claim.
const OBJECT_MAY_LAG: Duration = Duration::from_secs(2);
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn mirror(hub: &Hub) {
    changes::of_links(&hub.members, |member| mirror_member(hub, member)).await;
}

async fn mirror_member(hub: &Hub, member: Link) {
    let backlog = Backlog::new(MAX_BACKLOG);
    let ours = watcher::Config::default().fields(&format!("involvedObject.apiVersion={CORE_API_VERSION}"));
    let follow = follow_changes(Api::<Event>::all(member.client()), ours, |seen| {
        if let Seen::Present(event) = seen {
            let about = &event.involved_object;
            let project = about.namespace.clone().or_else(|| about.name.clone()).unwrap_or_default();
            backlog.push(&project, (Box::new(event), Instant::now() + OBJECT_MAY_LAG));
        }
    });
    let copy = async {
        loop {
            let (event, deadline) = backlog.pop().await;
            let copy = hub.view.until(|fleet| for_hub(&event, &member.uid, fleet));
            let Ok(copy) = tokio::time::timeout_at(deadline, copy).await else { continue };
            let api = Api::<Event>::namespaced(hub.client.clone(), &copy.namespace().unwrap_or_default());
            let (name, options) = (copy.name_any(), PatchParams::apply("airfield").force());
            if let Ok(Err(error)) = timeout(WRITE_TIMEOUT, api.patch(&name, &options, &Patch::Apply(copy))).await {
                tracing::debug!(member = &*member.name, error = chain(&error), "cannot copy an event");
            }
            sleep(PACE).await;
        }
    };
    tokio::join!(follow, copy);
}

/// The hub's copy, if the Event is about an object that this member serves under its plain name.
fn for_hub(event: &Event, member_uid: &str, fleet: &Fleet) -> Option<Event> {
    let about = &event.involved_object;
    let kind = Kind::STORED.into_iter().find(|kind| kind.info().backing.map(|it| it.kind) == about.kind.as_deref())?;
    let key = Key::new(about.namespace.as_deref().unwrap_or_default(), about.name.as_deref()?);
    let object = fleet.store().get(kind, &key).filter(|object| about.uid.as_deref() == Some(object.stored_uid()))?;
    fleet.names().claim(key.project()).filter(|claim| claim.member_uid == member_uid && object.key == object.origin)?;
    // Kubernetes keeps the Events of objects without a namespace in `default`.
    let namespace = if kind.info().namespaced { key.namespace() } else { "default" };
    let name = format!(
        "{}.{:08x}",
        &key.name()[..key.name().floor_char_boundary(200)],
        crc32fast::hash(event.uid()?.as_bytes())
    );
    let last_seen = event.last_timestamp.clone().or(event.creation_timestamp());
    Some(Event {
        metadata: ObjectMeta { name: Some(name), namespace: Some(namespace.to_owned()), ..ObjectMeta::default() },
        involved_object: ObjectReference {
            api_version: Some(FLEET_API_VERSION.to_owned()),
            kind: Some(kind.info().kind.to_owned()),
            resource_version: None,
            uid: Some(object.uid.to_string()),
            ..about.clone()
        },
        message: event.message.as_deref().map(in_fleet_terms),
        count: event.count.or(event.series.as_ref().and_then(|series| series.count)),
        first_timestamp: event.first_timestamp.clone().or(last_seen.clone()),
        last_timestamp: last_seen,
        reason: event.reason.clone(),
        reporting_component: event.reporting_component.clone(),
        source: event.source.clone(),
        type_: event.type_.clone(),
        ..Event::default()
    })
}
