//! The order of a rollout: which components may be touched, and which instance is next.

use super::workload::{Instance, Workload};
use crate::api::hosting::Component;

/// The instances of `component` that are not on their way out.
pub fn live(instances: &[Instance], component: Component) -> impl Iterator<Item = &Instance> + Clone {
    instances.iter().filter(move |instance| instance.component == component && !instance.terminating)
}

/// Whether exactly the wanted instances exist, and all are ready.
pub fn is_settled(workload: &Workload, instances: &[Instance]) -> bool {
    let mut live = live(instances, workload.component);
    live.clone().count() == workload.replicas && live.all(|one| one.ready && one.revision == workload.revision)
}

/// The name of a component that is not settled, or of an instance that is stopping and so still runs as it did.
pub fn lagging<'a>(workloads: &[Workload], instances: &'a [Instance]) -> Option<&'a str> {
    let unsettled = workloads.iter().find(|workload| !is_settled(workload, instances)).map(|it| it.component.name());
    unsettled.or_else(|| instances.iter().find(|instance| instance.terminating).map(|instance| &*instance.name))
}

/// Whether `component` runs as it is rendered now, with no earlier instance left, not even one that is stopping.
pub fn is_replaced(component: Component, workloads: &[Workload], instances: &[Instance]) -> bool {
    let is_stopping = instances.iter().any(|one| one.component == component && one.terminating);
    !is_stopping && workloads.iter().any(|it| it.component == component && !it.is_pending && is_settled(it, instances))
}

/// Whether no instance would be handed files that were made for another revision.
pub fn has_one_revision(workload: &Workload, instances: &[Instance]) -> bool {
    live(instances, workload.component).all(|instance| instance.revision == workload.revision)
}

/// `workloads` with everything but etcd at zero replicas.
pub fn only_etcd(workloads: &[Workload]) -> Vec<Workload> {
    let replicas = |workload: &Workload| if workload.component == Component::Etcd { workload.replicas } else { 0 };
    workloads.iter().map(|workload| Workload { replicas: replicas(workload), ..workload.clone() }).collect()
}

/// Whether `workload` may be applied now. Components start and change in order, and stop in the reverse order.
pub fn is_due(workload: &Workload, all: &[Workload], instances: &[Instance]) -> bool {
    if workload.replicas == 0 {
        let mut stopping = all.iter().filter(|other| other.after == Some(workload.component) && other.replicas == 0);
        return stopping.all(|other| instances.iter().all(|instance| instance.component != other.component));
    }
    let before = |workload: &Workload| all.iter().find(|other| Some(other.component) == workload.after);
    // Only an upgrade waits for every instance. Otherwise one on a dead node would stop all scaling and renewal.
    let upgrades = live(instances, workload.component).any(|instance| instance.version != workload.version);
    let is_enough = if upgrades { is_settled } else { serves };
    std::iter::successors(before(workload), |earlier| before(earlier)).all(|earlier| is_enough(earlier, instances))
}

/// Whether enough instances are ready to do the work, and none that can be replaced now is waiting for it.
fn serves(workload: &Workload, instances: &[Instance]) -> bool {
    let mut ready = live(instances, workload.component).filter(|instance| instance.ready);
    let count = ready.clone().count();
    if workload.component == Component::Etcd && count < workload.replicas {
        return count > workload.replicas / 2;
    }
    count >= workload.replicas.min(1) && ready.all(|one| one.revision == workload.revision)
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Start,
    Stop(String),
}

/// The next step for a component without data: a new instance is ready before an old one stops, one at a time.
pub fn surge(workload: &Workload, instances: &[Instance]) -> Option<Step> {
    let (mut new, old): (Vec<_>, Vec<_>) =
        live(instances, workload.component).partition(|instance| instance.revision == workload.revision);
    let stop = |instance: &&Instance| Step::Stop(instance.name.clone());
    let ready = new.iter().chain(&old).filter(|instance| instance.ready).count();
    if new.len() > workload.replicas {
        new.sort_by_key(|instance| !instance.ready);
        return new.last().map(stop);
    }
    let spare = new.len() + old.len() > workload.replicas;
    // An old instance that is not ready may be only briefly so: it goes when its place is needed.
    let unready = old.iter().find(|instance| spare && !instance.ready);
    if let Some(instance) = unready.or(old.first().filter(|_| ready > workload.replicas)) {
        return Some(stop(instance));
    }
    (new.len() < workload.replicas && !spare).then_some(Step::Start)
}

/// The next step for etcd, whose members keep their names and data: one stops only while all others are ready.
pub fn in_place(workload: &Workload, instances: &[Instance]) -> Option<Step> {
    let members = instances.iter().filter(|instance| instance.component == workload.component);
    if members.clone().count() < workload.replicas {
        return Some(Step::Start);
    }
    let all_ready = members.clone().all(|member| member.ready && !member.terminating);
    let outdated = |member: &&Instance| member.revision != workload.revision && (all_ready || !member.ready);
    let next = live(instances, workload.component).find(|member| workload.replicas == 0 || outdated(member))?;
    Some(Step::Stop(next.name.clone()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::operator::components::workloads;
    use crate::operator::plan::Plan;
    use crate::operator::site::Site;

    fn wanted(version: &str, replicas: i32) -> Vec<Workload> {
        let spec = json!({"version": version, "replicas": replicas, "datastore": {"replicas": 3}});
        workloads(&Plan::example(spec, json!({}), Site::example()))
    }

    /// Rolls out until nothing moves, calling `check` after each step. Instances of `broken` never become ready.
    fn roll(
        all: &[Workload],
        instances: &mut Vec<Instance>,
        broken: Option<Component>,
        mut check: impl FnMut(&[Instance]),
    ) {
        loop {
            let step = all.iter().filter(|workload| is_due(workload, all, instances)).find_map(|workload| {
                let strategy = if workload.component == Component::Etcd { in_place } else { surge };
                Some((workload, strategy(workload, instances)?))
            });
            let starting = instances.iter().position(|one| !one.ready && Some(one.component) != broken);
            match (step, starting) {
                (Some((_, Step::Stop(name))), _) => instances.retain(|instance| instance.name != name),
                (Some((workload, Step::Start)), _) => {
                    let name = (0..).map(|n| n.to_string()).find(|name| instances.iter().all(|one| one.name != *name));
                    instances.push(Instance { name: name.unwrap(), ready: false, ..Instance::example(workload) });
                }
                (None, Some(index)) => instances[index].ready = true,
                (None, None) => return,
            }
            check(instances);
        }
    }

    fn running(all: &[Workload]) -> Vec<Instance> {
        let mut instances = Vec::new();
        roll(all, &mut instances, None, |_| {});
        assert!(all.iter().all(|workload| is_settled(workload, &instances)));
        instances
    }

    #[test]
    fn a_component_is_replaced_only_once_its_last_old_instance_has_gone() {
        let (old, new, component) = (wanted("v1.34.2", 1), wanted("v1.34.3", 1), Component::ControllerManager);
        let (mut stopping, mut instances) = (running(&old), running(&new));
        assert!(is_replaced(component, &new, &instances) && !is_replaced(component, &new, &stopping));
        stopping.iter_mut().for_each(|one| one.terminating = true);
        instances.extend(stopping);
        assert!(!is_replaced(component, &new, &instances));
    }

    fn ready(instances: &[Instance], component: Component) -> usize {
        live(instances, component).filter(|instance| instance.ready).count()
    }

    #[test]
    fn an_upgrade_goes_in_order_and_keeps_every_replica_serving() {
        for replicas in 1..=4 {
            let (mut instances, new) = (running(&wanted("1.33.4", replicas)), wanted("1.34.3", replicas));
            roll(&new, &mut instances, None, |now| {
                let begun = |workload: &Workload| now.iter().any(|instance| instance.revision == workload.revision);
                assert!(ready(now, Component::Etcd) >= 2 && ready(now, Component::ApiServer) >= new[1].replicas);
                assert!(live(now, Component::ApiServer).count() <= new[1].replicas + 1);
                assert!(!begun(&new[1]) || is_settled(&new[0], now));
                assert!(!begun(&new[2]) || is_settled(&new[1], now));
            });
            assert!(new.iter().all(|workload| is_settled(workload, &instances)));
        }
    }

    #[test]
    fn an_upgrade_that_never_becomes_ready_stops_and_can_be_taken_back() {
        for broken in [Component::Etcd, Component::ApiServer] {
            let old = wanted("1.33.4", 2);
            let mut instances = running(&old);
            roll(&wanted("1.34.3", 2), &mut instances, Some(broken), |_| {});
            assert_eq!(ready(&instances, Component::ApiServer), 2);
            assert!(ready(&instances, Component::Etcd) >= 2 && is_settled(&old[2], &instances));
            roll(&old, &mut instances, None, |now| assert!(ready(now, Component::ApiServer) >= 2));
            assert!(old.iter().all(|workload| is_settled(workload, &instances)));
        }
    }

    #[test]
    fn etcd_stops_last() {
        let mut instances = running(&wanted("1.34.3", 2));
        roll(&wanted("1.34.3", 0), &mut instances, None, |now| {
            assert!(ready(now, Component::Etcd) == 3 || now.iter().all(|one| one.component == Component::Etcd));
        });
        assert!(instances.is_empty());
    }

    #[test]
    fn an_etcd_member_that_is_down_holds_up_only_an_upgrade() {
        let (all, upgrade) = (wanted("1.33.4", 2), wanted("1.34.3", 2));
        let mut instances = running(&all);
        instances[0].ready = false;
        assert!(all.iter().all(|workload| is_due(workload, &all, &instances)));
        instances[1].revision = "outdated".to_owned();
        assert!(is_due(&all[1], &all, &instances), "the outdated member waits for the one that is down");
        let same_etcd = [&all[..1], &upgrade[1..]].concat();
        assert!(!is_due(&same_etcd[1], &same_etcd, &instances));
        instances[0].revision.clone_from(&upgrade[0].revision);
        assert_eq!(in_place(&upgrade[0], &instances), None, "a second member would cost the quorum");
        instances[1].ready = false;
        assert!(!is_due(&all[1], &all, &instances));
    }
}
