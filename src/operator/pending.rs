//! Replacing an operator restarts no component. What the new one renders differently waits for the next rollout.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::rollout::live;
use super::workload::{Instance, Workload};
use crate::contract::{Handover, PendingRollout};
use crate::reconcile::manifest::fingerprint;

/// What one pass knows.
pub struct Observed<'a> {
    pub handover: Option<&'a Handover>,
    /// The spec's `rendered_fields`.
    pub spec: &'a str,
    /// The value of the annotation that asks for a rollout.
    pub request: Option<&'a String>,
    pub workloads: &'a [Workload],
    pub instances: &'a [Instance],
    /// When the first certificate was due for renewal before this operator issued any.
    pub renew_at: Option<Timestamp>,
    /// A rotation counts on every instance having the keys that are rendered.
    pub is_rotating: bool,
    pub now: Timestamp,
}

/// What to record. `changes_template` tells whether the runtime would replace instances of the right revision too.
pub fn next(
    recorded: Option<&PendingRollout>,
    seen: &Observed,
    changes_template: impl Fn(&Workload) -> bool,
) -> Option<PendingRollout> {
    let rendered = fingerprint(&Vec::from_iter(seen.workloads.iter().map(|workload| &workload.rendered)));
    let is_new = |handover: &&Handover| recorded.is_none_or(|it| it.handover != handover.started);
    let mut pending = match seen.handover.filter(is_new) {
        Some(handover) => {
            let is_settled = handover.settled_spec.as_deref() == Some(seen.spec);
            // Instances that were kept before still use the certificates of that time.
            let earlier = recorded.filter(|it| !it.kept.is_empty()).and_then(|it| it.renew_at);
            PendingRollout {
                handover: handover.started,
                kept: is_settled.then(|| differing(seen, changes_template)).flatten().unwrap_or_default(),
                rendered: rendered.clone(),
                request: seen.request.cloned(),
                renew_at: seen.renew_at.into_iter().chain(earlier).min(),
            }
        }
        None => recorded?.clone(),
    };
    let is_requested = seen.is_rotating || seen.request.is_some() && seen.request != pending.request.as_ref();
    let stops = seen.workloads.iter().any(|it| it.replicas == 0 && pending.kept.contains_key(it.component.name()));
    if pending.rendered != rendered || is_requested || stops || pending.renew_at.is_some_and(|due| due <= seen.now) {
        pending.kept.clear();
    }
    Some(pending)
}

/// The running revision of each component that would be replaced. `None` if a rollout is under way.
fn differing(seen: &Observed, changes_template: impl Fn(&Workload) -> bool) -> Option<BTreeMap<String, String>> {
    let mut kept = BTreeMap::new();
    for workload in seen.workloads {
        let mut revisions = live(seen.instances, workload.component).map(|instance| &instance.revision);
        // The new build may hold the fix for a component that does not run at all.
        let is_broken = live(seen.instances, workload.component).all(|it| !it.ready && it.failure.is_some());
        let Some(running) = revisions.next().filter(|_| !is_broken) else { continue };
        if revisions.any(|other| other != running) {
            return None;
        } else if *running != workload.rendered || changes_template(workload) {
            kept.insert(workload.component.name().to_owned(), running.clone());
        }
    }
    Some(kept)
}

/// Makes the running revisions the wanted ones, for as long as the rollout is pending.
pub fn apply(pending: Option<&PendingRollout>, workloads: &mut [Workload]) {
    for workload in workloads {
        let kept = pending.and_then(|pending| pending.kept.get(workload.component.name()));
        workload.is_pending = kept.is_some();
        workload.revision.clone_from(kept.unwrap_or(&workload.rendered));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use serde_json::json;

    use super::*;
    use crate::api::hosting::Component;
    use crate::operator::components::workloads;
    use crate::operator::plan::Plan;
    use crate::operator::site::Site;

    static HANDOVER: LazyLock<Handover> =
        LazyLock::new(|| Handover { started: at(0), settled_spec: Some("settled".into()) });

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// Workloads, and instances whose API server an earlier build rendered.
    fn replaced() -> (Vec<Workload>, Vec<Instance>) {
        let workloads = workloads(&Plan::example(json!({"version": "v1.34.3"}), json!({}), Site::example()));
        let mut instances: Vec<_> = workloads.iter().map(Instance::example).collect();
        instances[1].revision = "earlier".into();
        (workloads, instances)
    }

    fn seen<'a>(workloads: &'a [Workload], instances: &'a [Instance]) -> Observed<'a> {
        let (handover, spec, renew_at) = (Some(&*HANDOVER), "settled", Some(at(100)));
        Observed { handover, spec, request: None, workloads, instances, renew_at, is_rotating: false, now: at(1) }
    }

    fn kept(recorded: Option<&PendingRollout>, seen: &Observed) -> Vec<String> {
        next(recorded, seen, |_| false).into_iter().flat_map(|pending| pending.kept.into_keys()).collect()
    }

    #[test]
    fn only_what_the_new_build_changed_is_kept() {
        let (mut workloads, instances) = replaced();
        let pending = next(None, &seen(&workloads, &instances), |it| it.component == Component::Scheduler);
        apply(pending.as_ref(), &mut workloads);
        assert_eq!(workloads.iter().map(|it| it.is_pending).collect::<Vec<_>>(), [false, true, false, true]);
        assert_eq!(workloads[1].revision, "earlier");
        assert_eq!(next(pending.as_ref(), &seen(&workloads, &instances), |_| false), pending);
    }

    #[test]
    fn a_change_that_somebody_asked_for_is_never_held_back() {
        let (workloads, mut instances) = replaced();
        assert!(kept(None, &Observed { spec: "edited", ..seen(&workloads, &instances) }).is_empty());
        assert!(kept(None, &Observed { handover: None, ..seen(&workloads, &instances) }).is_empty());
        instances.push(Instance::example(&workloads[1]));
        assert!(kept(None, &seen(&workloads, &instances)).is_empty(), "a rollout is under way");
    }

    #[test]
    fn the_next_rollout_a_request_or_a_renewal_ends_the_wait_for_good() {
        let (mut workloads, instances) = replaced();
        let pending = next(None, &seen(&workloads, &instances), |_| false);
        let (pending, request) = (pending.as_ref(), "now".to_owned());
        assert_eq!(kept(pending, &Observed { spec: "edited", ..seen(&workloads, &instances) }), ["kube-apiserver"]);
        assert!(kept(pending, &Observed { request: Some(&request), ..seen(&workloads, &instances) }).is_empty());
        assert!(kept(None, &Observed { is_rotating: true, ..seen(&workloads, &instances) }).is_empty());
        let renewed = next(pending, &Observed { now: at(100), ..seen(&workloads, &instances) }, |_| false);
        assert!(kept(renewed.as_ref(), &seen(&workloads, &instances)).is_empty());
        workloads[3].rendered = "another flag".into();
        assert!(kept(pending, &seen(&workloads, &instances)).is_empty());
    }

    #[test]
    fn a_component_that_does_not_run_gets_the_new_rendering_at_once() {
        let (workloads, mut instances) = replaced();
        instances[1].ready = false;
        assert_eq!(kept(None, &seen(&workloads, &instances)), ["kube-apiserver"], "it may only be starting");
        instances[1].failure = Some(crate::contract::Problem::new(crate::api::reason::Reason::ComponentFailed, ""));
        assert!(kept(None, &seen(&workloads, &instances)).is_empty());
    }

    #[test]
    fn a_second_handover_keeps_the_first_renewal_time() {
        let (workloads, instances) = replaced();
        let first = next(None, &seen(&workloads, &instances), |_| false);
        let second = Handover { started: at(50), ..HANDOVER.clone() };
        let later = Observed { handover: Some(&second), renew_at: Some(at(900)), ..seen(&workloads, &instances) };
        assert_eq!(next(first.as_ref(), &later, |_| false).unwrap().renew_at, Some(at(100)));
    }
}
