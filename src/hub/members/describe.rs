//! The Member objects.

use aws_lc_rs::digest::{SHA256, digest};
use jiff::Timestamp;

use super::manager::ManagerState;
use super::metrics::{self, LAST_CONTACT, READINESS};
use super::registry::Members;
use super::source::{Source, Sources, shown_status};
use crate::api::conditions::{Condition, READY, whole_seconds};
use crate::api::kinds::Kind;
use crate::api::member::{Member, MemberSpec, MemberStatus};
use crate::api::reason::Reason;
use crate::view::{Draft, Fleet};

/// A healthy member's last contact is shown in steps, so that its watchers are not woken by every probe.
const CONTACT_STEP_SECONDS: i64 = 15;

const OUTDATED_RBAC: &str = "the hub may not check its manager or store cordons and suspensions there; \
    upgrade the member";

impl Members {
    pub(super) fn describe(&self, sources: &Sources, name: &str) {
        let source = sources.get(name).filter(|source| !source.duplicate);
        // A change of holder is no change of the member.
        if source.is_some_and(|source| source.inherited) {
            return;
        }
        self.view.write(|fleet| {
            let json = source.and_then(|source| serde_json::to_string(&member(source, sources, fleet)).ok());
            fleet.describe_member(name, json.and_then(|json| Draft::parse(Kind::Member, &json).ok()));
        });
        let labels = [("member", name.to_owned())];
        if let Some(source) = source {
            READINESS.get_or_create(&labels).set(source.failure().is_none().into());
            LAST_CONTACT.get_or_create(&labels).set(source.last_contact.map_or(0, Timestamp::as_second));
        } else {
            metrics::forget(name);
        }
    }
}

fn member(source: &Source, sources: &Sources, fleet: &Fleet) -> Member {
    let cluster = &source.cluster;
    let twins = sources.values().filter(|other| other.duplicate && other.uid == source.uid);
    let spec = MemberSpec {
        source: cluster.source().to_owned(),
        other_sources: twins.map(|twin| twin.cluster.source().to_owned()).collect(),
        cordoned: source.is_cordoned(),
    };
    let ready = match (source.failure(), source.manager) {
        (Some(failure), _) => Condition::new(READY, false, failure.reason.clone(), failure.message),
        (None, ManagerState::Unknown) => Condition::new(READY, true, Reason::Connected, OUTDATED_RBAC),
        (None, _) => Condition::new(READY, true, Reason::Connected, ""),
    };
    let since = source.manager_since.filter(|_| source.link().is_ok()).unwrap_or_default().max(source.health_since);
    let ready = ready.following(&shown_status(fleet, cluster.name()).unwrap_or_default().conditions, None, since);
    let last_contact = match source.link() {
        Ok(_) => {
            let stepped = source.last_contact.map(|at| at.as_second() / CONTACT_STEP_SECONDS * CONTACT_STEP_SECONDS);
            let stepped = stepped.and_then(|second| Timestamp::from_second(second).ok());
            stepped.max(ready.last_transition_time.as_ref().map(|time| time.0))
        }
        Err(_) => source.last_contact,
    };
    let held = fleet.member(source.uid.as_deref().unwrap_or_default());
    let count = |kind| held.count(kind) + held.foreign().keys().filter(|place| place.0 == kind).count();
    let mut member = Member::new(cluster.name(), spec);
    member.metadata.uid = Some(source.id());
    member.metadata.creation_timestamp = cluster.created().map(whole_seconds);
    member.metadata.labels = Some(cluster.labels().clone());
    member.status = Some(MemberStatus {
        cluster_uid: source.uid.as_deref().map(str::to_owned),
        version: source.version.clone(),
        projects: count(Kind::Project),
        control_planes: count(Kind::ControlPlane),
        last_contact_time: last_contact.map(whole_seconds),
        conditions: vec![ready],
        ..source.offered.status()
    });
    member
}

impl Source {
    /// Its Member's UID: the same on every replica and after every restart, but not for a source that is made again.
    pub(super) fn id(&self) -> String {
        let seed = format!("{} {:?}", self.cluster.source(), self.cluster.created());
        let hash = hex::encode(digest(&SHA256, seed.as_bytes()));
        [&hash[..8], &hash[8..12], &hash[12..16], &hash[16..20], &hash[20..32]].join("-")
    }
}
