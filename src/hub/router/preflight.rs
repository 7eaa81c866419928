//! Whether a move can work. No I/O.

use kube::ResourceExt;

use crate::api::control_plane::{ControlPlaneStatus, LocalControlPlane, ServiceType, UpgradeState};
use crate::api::project_move::ACCEPT_NEW_ADDRESS;
use crate::api::reason::Reason;
use crate::api::release::Version;
use crate::api::rotation::Phase;
use crate::contract::route::Gateway;
use crate::hub::members::Offered;

pub struct Proposal<'a> {
    pub from: &'a Offered,
    pub to: &'a Offered,
    /// The destination has a project of this name, or contents of one.
    pub name_is_taken: bool,
    /// An object of the project that is being deleted.
    pub deleting: Option<String>,
    pub planes: &'a [LocalControlPlane],
    /// What the project's `spec.controlPlane` asks for.
    pub own_version: Option<&'a str>,
    pub accepts_new_address: bool,
}

/// Each reads on from "cannot move to MEMBER:".
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the fleet has no such member")]
    UnknownMember,
    #[error("it is not ready ({0})")]
    NotReady(Reason),
    #[error("it is cordoned")]
    Cordoned,
    #[error("the {0} has no backup target that works, and the data travels through one")]
    NoTarget(&'static str),
    #[error("both members need the same backup target and key")]
    OtherTarget,
    #[error("it has a project of this name")]
    NameTaken,
    #[error("it {0}")]
    Version(String),
    #[error("it has no room for {needed} control planes in one project, only for {room}")]
    NoRoom { needed: usize, room: usize },
    #[error("{0} is being deleted")]
    Deleting(String),
    #[error("control plane {0} has fields that this hub cannot read")]
    Unreadable(String),
    #[error("control plane {0} is paused, so it cannot be stopped")]
    Paused(String),
    #[error("control plane {0} has an external etcd")]
    ExternalEtcd(String),
    #[error("control plane {0} has lost its data; restore or delete it first")]
    DataLost(String),
    #[error("control plane {0} is being {1}")]
    Busy(String, &'static str),
    #[error(
        "control plane {0} would get a new address, because {1}; to accept that, set the annotation \
         {ACCEPT_NEW_ADDRESS}=true in the same write, or use --accept-new-address"
    )]
    NewAddress(String, &'static str),
}

/// Returns whether Shared control planes keep their host names.
pub fn check(proposal: &Proposal) -> Result<bool, Refusal> {
    let Proposal { from, to, planes, .. } = *proposal;
    match (&from.target, &to.target) {
        (None, _) => return Err(Refusal::NoTarget("source")),
        (_, None) => return Err(Refusal::NoTarget("destination")),
        (from, to) if from != to => return Err(Refusal::OtherTarget),
        _ if proposal.name_is_taken => return Err(Refusal::NameTaken),
        _ => {}
    }
    let versions = planes.iter().map(|plane| plane.spec.version.as_str()).chain(proposal.own_version);
    versions.filter_map(|version| version.parse().ok()).try_for_each(|it| to.check(it)).map_err(Refusal::Version)?;
    if let Some(room) = to.room.filter(|room| *room < planes.len()) {
        return Err(Refusal::NoRoom { needed: planes.len(), room });
    }
    if let Some(object) = &proposal.deleting {
        return Err(Refusal::Deleting(object.clone()));
    }
    planes.iter().try_for_each(check_plane)?;
    let keeps_hosts = from.gateway.as_ref().zip(to.gateway.as_ref()).is_some_and(|(old, new)| new.can_succeed(old));
    for plane in planes.iter().filter(|plane| started(plane).is_some() && !proposal.accepts_new_address) {
        if !from.gateway.as_ref().is_some_and(|gateway| is_behind(gateway, plane)) {
            return Err(Refusal::NewAddress(plane.name_any(), "its serviceType is not Shared"));
        } else if !keeps_hosts {
            return Err(Refusal::NewAddress(plane.name_any(), "the destination has no gateway that can take over"));
        }
    }
    Ok(keeps_hosts)
}

fn check_plane(plane: &LocalControlPlane) -> Result<(), Refusal> {
    if plane.spec.paused && started(plane).is_some() {
        Err(Refusal::Paused(plane.name_any()))
    } else if plane.spec.datastore.external.is_some() {
        Err(Refusal::ExternalEtcd(plane.name_any()))
    } else if plane.has_lost_its_data() {
        Err(Refusal::DataLost(plane.name_any()))
    } else {
        operation(plane).map_or(Ok(()), |what| Err(Refusal::Busy(plane.name_any(), what)))
    }
}

fn started(plane: &LocalControlPlane) -> Option<&ControlPlaneStatus> {
    plane.status.as_ref().filter(|status| status.is_initialized())
}

/// What is under way or asked for.
fn operation(plane: &LocalControlPlane) -> Option<&'static str> {
    let Some(status) = started(plane) else { return plane.spec.restore_from.as_ref().map(|_| "restored") };
    let version = |text: &String| text.parse::<Version>().ok();
    let asked_serial = plane.spec.rotation.as_ref().map(|rotation| rotation.serial);
    if plane.awaits_restore_in_place() {
        Some("restored")
    } else if status.upgrades.iter().any(|upgrade| upgrade.state == UpgradeState::Running)
        || status.completed_version.as_ref().is_some_and(|completed| version(completed) != version(&plane.spec.version))
    {
        Some("upgraded")
    } else if plane.rotation().is_some_and(|it| it.phase != Phase::Completed || Some(it.serial) < asked_serial) {
        Some("rotated")
    } else {
        None
    }
}

fn is_behind(gateway: &Gateway, plane: &LocalControlPlane) -> bool {
    if let Some(named) = &plane.spec.service_type {
        return *named == ServiceType::Shared;
    }
    // The default is the member's of the time when it was made, which only the endpoint shows.
    let label = format!("{}.{}.", plane.name_any(), plane.namespace().unwrap_or_default());
    started(plane).and_then(|status| status.control_plane_endpoint.as_ref()).is_some_and(|endpoint| {
        let is_named = endpoint.host.starts_with(&label) || endpoint.host.ends_with(&format!(".{}", gateway.domain));
        endpoint.port == i32::from(gateway.port)
            && (is_named || gateway.address.is_some_and(|address| address.to_string() == endpoint.host))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::backup::RESTORE_REQUEST;
    use crate::api::kinds::Kind;
    use crate::api::schema::apply_defaults;

    fn member(domain: &str) -> Offered {
        Offered {
            versions: Some(vec!["v1.34.3".to_owned()]),
            target: Some("shared".to_owned()),
            room: Some(1),
            gateway: Some(Gateway { domain: domain.to_owned(), port: 443, address: None, dns_target: None }),
            ..Offered::default()
        }
    }

    /// Moves one running control plane, after a merge patch.
    fn checked(patch: Value, to: Offered, accepts_new_address: bool) -> Result<bool, Refusal> {
        let mut plane = json!({
            "metadata": {"name": "a", "namespace": "shop"},
            "spec": {"version": "v1.34.3"},
            "status": {
                "initialization": {"controlPlaneInitialized": true},
                "controlPlaneEndpoint": {"host": "a.shop.one.test", "port": 443},
            },
        });
        json_patch::merge(&mut plane, &patch);
        apply_defaults(&Kind::ControlPlane.schema(), &mut plane);
        check(&Proposal {
            from: &member("one.test"),
            to: &to,
            name_is_taken: false,
            deleting: None,
            planes: &[serde_json::from_value(plane).unwrap()],
            own_version: None,
            accepts_new_address,
        })
    }

    #[test]
    fn the_destination_must_fit() {
        let (to, two) = (|to| checked(json!({}), to, false), || member("two.test"));
        assert_eq!(to(two()), Ok(true));
        assert_eq!(to(Offered { target: None, gateway: None, ..two() }), Err(Refusal::NoTarget("destination")));
        assert_eq!(to(Offered { target: Some("own".to_owned()), ..two() }), Err(Refusal::OtherTarget));
        assert_eq!(to(Offered { room: Some(0), ..two() }), Err(Refusal::NoRoom { needed: 1, room: 0 }));
        assert!(matches!(to(Offered { versions: Some(Vec::new()), ..two() }), Err(Refusal::Version(_))));
        assert!(matches!(to(Offered { gateway: None, ..two() }), Err(Refusal::NewAddress(..))));
        assert_eq!(checked(json!({}), Offered { gateway: None, ..two() }, true), Ok(false));
    }

    #[test]
    fn a_control_plane_that_has_started_must_be_at_rest() {
        let with = |patch| checked(patch, member("two.test"), false);
        assert_eq!(with(json!({"spec": {"paused": true}})), Err(Refusal::Paused("a".into())));
        assert_eq!(with(json!({"spec": {"paused": true, "serviceType": "NodePort"}, "status": null})), Ok(true));
        assert!(matches!(with(json!({"spec": {"serviceType": "NodePort"}})), Err(Refusal::NewAddress(..))));
        let external = json!({"endpoints": ["https://etcd.test:2379"], "secretName": "etcd"});
        assert_eq!(
            with(json!({"spec": {"datastore": {"external": external}}})),
            Err(Refusal::ExternalEtcd("a".into()))
        );
        let lost = json!([{"type": "Ready", "status": "False", "reason": "DataLost", "message": ""}]);
        assert_eq!(with(json!({"status": {"conditions": lost}})), Err(Refusal::DataLost("a".into())));
        let busy = |what| Err(Refusal::Busy("a".into(), what));
        assert_eq!(with(json!({"status": {"completedVersion": "v1.33.4"}})), busy("upgraded"));
        assert_eq!(with(json!({"metadata": {"annotations": {RESTORE_REQUEST: "new"}}})), busy("restored"));
    }
}
