//! Which Lease each controller runs under, as in Kubernetes' KEP-2436.

use serde::Deserialize;

use crate::api::names::is_dns_label;

const KIND: &str = "LeaderMigrationConfiguration";
const GROUP: &str = "controllermanager.config.k8s.io";
const ANY_COMPONENT: &str = "*";

/// A `LeaderMigrationConfiguration`, in the form that kube-controller-manager reads.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Migration {
    api_version: Option<String>,
    kind: Option<String>,
    leader_name: String,
    resource_lock: Option<String>,
    controller_leaders: Vec<ControllerLeader>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct ControllerLeader {
    name: String,
    component: String,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PlanError {
    #[error("unknown controller {name:?}; there are: {known}")]
    UnknownController { name: String, known: String },
    #[error("controller {0:?} is listed twice in controllerLeaders")]
    ListedTwice(String),
    #[error("{field} is {found:?}; expected {expected}")]
    Invalid { field: &'static str, found: String, expected: &'static str },
}

/// The controllers that one manager runs.
#[derive(Debug, PartialEq)]
pub struct Plan {
    /// The manager's name, which is also that of its own Lease.
    pub manager: String,
    pub own: Vec<&'static str>,
    /// The shared Lease, and the controllers that need it too.
    pub migrating: Option<(String, Vec<&'static str>)>,
}

impl Plan {
    /// `wanted` holds names, `*` for all and `-name` for an exception, as kube-controller-manager's `--controllers`.
    pub fn new(
        manager: &str,
        known: &[&'static str],
        wanted: &[String],
        migration: Option<&Migration>,
    ) -> Result<Self, PlanError> {
        expect("the manager's name", manager, is_dns_label(manager), "a lower-case DNS label")?;
        for name in wanted.iter().filter(|name| *name != "*") {
            check_known(name.strip_prefix('-').unwrap_or(name), known)?;
        }
        let listed = |name: &str| wanted.iter().any(|entry| entry == name);
        let enabled =
            known.iter().copied().filter(|name| (listed("*") || listed(name)) && !listed(&format!("-{name}")));
        let Some(migration) = migration else {
            return Ok(Self { manager: manager.to_owned(), own: enabled.collect(), migrating: None });
        };
        migration.check(manager, known)?;
        let (mut migrating, own): (Vec<_>, Vec<_>) = enabled.partition(|name| migration.component(name).is_some());
        migrating.retain(|name| [Some(manager), Some(ANY_COMPONENT)].contains(&migration.component(name)));
        let migrating = (!migrating.is_empty()).then(|| (migration.leader_name.clone(), migrating));
        Ok(Self { manager: manager.to_owned(), own, migrating })
    }
}

impl Migration {
    fn component(&self, controller: &str) -> Option<&str> {
        self.controller_leaders.iter().find(|entry| entry.name == controller).map(|entry| entry.component.as_str())
    }

    fn check(&self, manager: &str, known: &[&str]) -> Result<(), PlanError> {
        if let Some(kind) = &self.kind {
            expect("kind", kind, kind == KIND, KIND)?;
        }
        if let Some(version) = &self.api_version {
            let group = version.split_once('/').map(|(group, _)| group);
            expect("apiVersion", version, group == Some(GROUP), "controllermanager.config.k8s.io/v1")?;
        }
        if let Some(lock) = &self.resource_lock {
            expect("resourceLock", lock, lock == "leases", "leases")?;
        }
        let shared = &self.leader_name;
        expect("leaderName", shared, is_dns_label(shared), "a lower-case DNS label")?;
        expect("leaderName", shared, shared != manager, "a name that no manager has")?;
        for (index, ControllerLeader { name, component }) in self.controller_leaders.iter().enumerate() {
            check_known(name, known)?;
            let valid = component == ANY_COMPONENT || is_dns_label(component);
            expect("component", component, valid, "a manager's name or \"*\"")?;
            if self.controller_leaders[..index].iter().any(|earlier| earlier.name == *name) {
                return Err(PlanError::ListedTwice(name.clone()));
            }
        }
        Ok(())
    }
}

fn expect(field: &'static str, found: &str, valid: bool, expected: &'static str) -> Result<(), PlanError> {
    valid.then_some(()).ok_or_else(|| PlanError::Invalid { field, found: found.to_owned(), expected })
}

fn check_known(name: &str, known: &[&str]) -> Result<(), PlanError> {
    let unknown = || PlanError::UnknownController { name: name.to_owned(), known: known.join(", ") };
    known.contains(&name).then_some(()).ok_or_else(unknown)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(manager: &str, wanted: &str, leaders: Option<&str>) -> Result<Plan, PlanError> {
        let text = leaders.map(|leaders| format!("leaderName: shared\ncontrollerLeaders: {leaders}"));
        let migration: Option<Migration> = text.map(|text| serde_saphyr::from_str(&text).unwrap());
        let wanted: Vec<_> = wanted.split(',').map(str::to_owned).collect();
        Plan::new(manager, &["a", "b", "c"], &wanted, migration.as_ref())
    }

    #[test]
    fn controllers_are_chosen_by_name_star_and_exception() {
        assert_eq!(plan("old", "*,-b", None).unwrap().own, ["a", "c"]);
        assert_eq!(plan("old", "b", None).unwrap().own, ["b"]);
        assert_eq!(plan("old", "-d", None).unwrap_err().to_string(), "unknown controller \"d\"; there are: a, b, c");
    }

    #[test]
    fn a_migrating_controller_needs_the_shared_lease_and_runs_only_in_its_component() {
        let leaders = Some("[{name: a, component: old}, {name: b, component: '*'}]");
        let (old, new) = (plan("old", "*", leaders).unwrap(), plan("new", "*", leaders).unwrap());
        assert_eq!((old.own, old.migrating), (vec!["c"], Some(("shared".to_owned(), vec!["a", "b"]))));
        assert_eq!((new.own, new.migrating), (vec!["c"], Some(("shared".to_owned(), vec!["b"]))));
        assert_eq!(plan("new", "a,c", leaders).unwrap().migrating, None, "a Lease it has no use for stays free");
    }

    #[test]
    fn a_migration_that_could_not_work_is_refused() {
        let twice = Some("[{name: a, component: old}, {name: a, component: new}]");
        assert_eq!(plan("old", "*", twice), Err(PlanError::ListedTwice("a".to_owned())));
        assert!(matches!(plan("shared", "*", Some("[]")), Err(PlanError::Invalid { field: "leaderName", .. })));
        assert!(matches!(
            plan("old", "*", Some("[{name: x, component: old}]")),
            Err(PlanError::UnknownController { .. })
        ));
    }
}
