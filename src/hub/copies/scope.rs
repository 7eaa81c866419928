//! From which namespace to which the copies go, and what names them there.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

use crate::api::bootstrap::BootstrapConfigSpec;
use crate::api::control_plane::ControlPlaneSpec;
use crate::api::kinds::Kind;
use crate::api::names::FLEET_NAMESPACE;
use crate::api::sources::{Source, Sources};
use crate::hub::members::Link;
use crate::hub::state::Hub;
use crate::manager::sources_named_by;
use crate::reconcile::Key;
use crate::view::Object;

pub struct Scope {
    pub member: Link,
    /// The namespace on the hub, and its UID.
    pub from: String,
    pub origin: String,
    /// The namespace on the member.
    pub to: String,
}

#[derive(Default)]
pub struct Named {
    /// With the fleet objects that name each.
    pub objects: BTreeMap<(Source, String), Vec<Arc<Object>>>,
    /// Whether something may name more.
    pub is_partial: bool,
}

pub fn on_hub<'a>(hub: &'a Hub, key: &'a Key) -> &'a str {
    if key.namespace == FLEET_NAMESPACE { &hub.namespace } else { &key.name }
}

impl Scope {
    /// `None` if nothing is to be copied now.
    pub fn of(hub: &Hub, key: &Key) -> Option<Self> {
        let from = on_hub(hub, key).to_owned();
        let origin = hub.namespaces.get(&from)?.uid.clone()?;
        if key.namespace == FLEET_NAMESPACE {
            return Some(Self {
                member: hub.members.link(&key.name).ok()?,
                from,
                origin,
                to: FLEET_NAMESPACE.to_owned(),
            });
        }
        let project = hub.find(Kind::Project, "", &from).ok()?;
        let member = hub.member_for(&project).ok().filter(|member| !is_the_hub(hub, &member.uid))?;
        let is_claimed = hub.view.read().names().claim(&from).is_some();
        let is_ready = is_claimed && project.value()["status"]["namespace"] == from;
        Some(Self { member, to: from.clone(), from, origin }).filter(|scope| is_ready && scope.is_writable(hub))
    }

    /// Not while the project is leaving this member, nor afterwards.
    pub fn is_writable(&self, hub: &Hub) -> bool {
        let fleet = hub.view.read();
        self.is_fleets()
            || (fleet.names().holder(&self.to) == Some(&self.member.uid) && !fleet.names().is_frozen(&self.to))
    }

    pub fn is_fleets(&self) -> bool {
        self.to == FLEET_NAMESPACE
    }

    pub fn named(&self, hub: &Hub) -> Named {
        let objects: Vec<_> = hub.view.read().member(&self.member.uid).under(&self.to).cloned().collect();
        // While it is listed again, the view may lack an object that the member holds.
        let mut named = Named { is_partial: self.member.is_relisting(), ..Named::default() };
        for object in objects {
            let sources = named_by(&object);
            named.is_partial |= sources.is_none();
            sources
                .into_iter()
                .flatten()
                .for_each(|source| named.objects.entry(source).or_default().push(object.clone()));
        }
        named
    }
}

/// A project on the hub itself has one namespace, and needs no copies.
fn is_the_hub(hub: &Hub, member_uid: &str) -> bool {
    hub.view.read().names().hub_uid() == member_uid
}

/// Whether a project that has no scope will get one, once its member, its claim and its namespace are there.
pub fn is_unsettled(hub: &Hub, project: &str) -> bool {
    let holder = hub.view.read().names().holder(project).cloned();
    hub.find(Kind::Project, "", project).is_ok() && holder.is_some_and(|member| !is_the_hub(hub, &member))
}

/// `None` if this build cannot read the spec.
pub fn named_by(object: &Object) -> Option<Sources> {
    let mentions = |fields: [&str; 2]| fields.into_iter().any(|field| object.mentions(field));
    match object.kind {
        Kind::ControlPlane if mentions([r#""pki""#, r#""secretName""#]) => {
            let spec = ControlPlaneSpec::deserialize(&object.value()["spec"]).ok()?;
            Some(spec.secrets().map(|name| (Source::Secret, name.0.clone())).collect())
        }
        Kind::BootstrapConfig if mentions([r#"Ref""#, r#""jobTemplate""#]) => {
            Some(sources_named_by(&BootstrapConfigSpec::deserialize(&object.value()["spec"]).ok()?))
        }
        _ => Some(Sources::new()),
    }
}
