//! Tells from a member's Leases whether its manager runs. The hub's clock is never compared with the member's.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::core::ObjectList;
use tokio::time::Instant;

use super::{Failure, feed};
use crate::api::names::{SERVER_LEASE, SYSTEM_NAMESPACE};
use crate::api::reason::Reason;
use crate::leader::LeaseStatus;
use crate::multicluster::Connection;

/// Without these, a new project gets no namespace or its control planes never start.
const REQUIRED_CONTROLLERS: [&str; 2] = ["project", "control-plane"];
/// Longer than a standby needs to take over from a holder that crashed, and from one that released the Lease.
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(15);
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ManagerState {
    /// The hub may not list the Leases, as on a member that has not been upgraded.
    #[default]
    Unknown,
    Running,
    /// Names a controller that runs nowhere.
    NotRunning(&'static str),
    CrashLooping,
}

impl ManagerState {
    pub fn failure(self) -> Option<Failure> {
        match self {
            Self::Unknown | Self::Running => None,
            Self::NotRunning(controller) => {
                Some(Failure::new(Reason::ManagerNotRunning, format!("no manager runs the controller {controller}")))
            }
            Self::CrashLooping => Some(Failure::new(Reason::ManagerCrashLooping, "its manager keeps restarting")),
        }
    }
}

/// A Lease's `renewTime`, when the hub first saw it, and how old it was then.
struct Renewal {
    time: Option<Timestamp>,
    seen: Instant,
    age: Duration,
}

/// The last renewal of each of a member's Leases.
#[derive(Default)]
pub struct Renewals(HashMap<String, Renewal>);

impl Renewals {
    /// `None` if the member did not answer.
    pub async fn check(&mut self, connection: &Connection) -> Option<ManagerState> {
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/{SYSTEM_NAMESPACE}/leases");
        match feed::read_with_headers::<ObjectList<Lease>>(connection, &path, "list leases").await {
            Ok((headers, leases)) => {
                let date = headers.get(http::header::DATE);
                let member_time = date.and_then(|date| DateTimeParser::new().parse_timestamp(date.as_bytes()).ok());
                Some(self.judge(leases.items, member_time, Instant::now()))
            }
            Err(failure) => failure.spares_other_kinds().then_some(ManagerState::Unknown),
        }
    }

    /// `member_time` is the clock of the member's API server.
    fn judge(&mut self, mut leases: Vec<Lease>, member_time: Option<Timestamp>, now: Instant) -> ManagerState {
        // The hub may be its own member.
        leases.retain(|lease| lease.name_any() != SERVER_LEASE);
        let mut before = std::mem::take(&mut self.0);
        for lease in &leases {
            let time = lease.spec.as_ref().and_then(|spec| Some(spec.renew_time.as_ref()?.0));
            let renewal = match before.remove(&lease.name_any()) {
                Some(known) if known.time == time => known,
                Some(_) => Renewal { time, seen: now, age: Duration::ZERO },
                None => Renewal { time, seen: now, age: since_last_write(lease, member_time).unwrap_or_default() },
            };
            self.0.insert(lease.name_any(), renewal);
        }
        let is_looping = |lease: &Lease| LeaseStatus(lease.annotations()).is_crash_looping();
        for controller in REQUIRED_CONTROLLERS {
            let covering = || leases.iter().filter(|lease| LeaseStatus(lease.annotations()).covers(controller));
            if !covering().any(|lease| self.is_live(lease, now) && !is_looping(lease)) {
                return match covering().any(is_looping) {
                    true => ManagerState::CrashLooping,
                    false => ManagerState::NotRunning(controller),
                };
            }
        }
        ManagerState::Running
    }

    fn is_live(&self, lease: &Lease, now: Instant) -> bool {
        let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default();
        let timeout = if holder.is_empty() { HANDOVER_TIMEOUT } else { RENEWAL_TIMEOUT };
        self.0.get(&lease.name_any()).is_some_and(|renewal| renewal.age.saturating_add(now - renewal.seen) < timeout)
    }
}

/// The API server writes the times in `managedFields`, so they can be compared with its clock. `renewTime` cannot.
fn since_last_write(lease: &Lease, member_time: Option<Timestamp>) -> Option<Duration> {
    let written = lease.managed_fields().iter().filter_map(|entry| Some(entry.time.as_ref()?.0)).max()?;
    member_time?.duration_since(written).try_into().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Renewed at `second` by a manager whose clock is decades ahead of the API server's.
    fn lease(name: &str, controllers: Option<&str>, second: u8) -> Lease {
        let annotations = controllers.map(|names| json!({"airfield.dev/controllers": names}));
        let fields = json!([{"time": format!("1970-01-01T00:00:{second:02}Z")}]);
        let spec = json!({"holderIdentity": "a", "renewTime": format!("2040-01-01T00:00:{second:02}.000000Z")});
        let metadata = json!({"name": name, "annotations": annotations, "managedFields": fields});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
    }

    fn at_first_sight(leases: Vec<Lease>) -> ManagerState {
        Renewals::default().judge(leases, Timestamp::from_second(30).ok(), Instant::now())
    }

    #[test]
    fn each_required_controller_needs_a_live_lease_of_any_name() {
        let (project, planes) = (lease("a", Some("project"), 29), lease("b", Some("backup,control-plane"), 29));
        assert_eq!(at_first_sight(vec![project.clone(), planes]), ManagerState::Running);
        assert_eq!(at_first_sight(vec![lease("earlier-release", None, 29)]), ManagerState::Running);
        assert_eq!(at_first_sight(vec![project, lease("dead", None, 1)]), ManagerState::NotRunning("control-plane"));
        assert_eq!(at_first_sight(vec![lease(SERVER_LEASE, None, 29)]), ManagerState::NotRunning("project"));
    }

    #[test]
    fn after_the_first_sight_only_the_hubs_own_clock_counts() {
        let (mut renewals, start) = (Renewals::default(), Instant::now());
        let mut runs = |lease: Lease, seconds| {
            let now = start + Duration::from_secs(seconds);
            renewals.judge(vec![lease], Timestamp::from_second(9999).ok(), now) == ManagerState::Running
        };
        let polls = [(0, 0), (1, 1), (1, 12), (1, 17), (2, 18)];
        let seen = polls.map(|(renewed, seconds)| runs(lease("a", None, renewed), seconds));
        assert_eq!(seen, [false, true, true, false, true]);

        let mut released = lease("a", None, 3);
        released.spec.as_mut().unwrap().holder_identity = None;
        assert_eq!([runs(released.clone(), 21), runs(released, 24)], [true, false]);
    }
}
