use std::sync::Arc;

use kube::ResourceExt;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::api::bootstrap::{RECORD, WEAVE_BOOTSTRAPPED};
use crate::manager::bootstrap::configs::actions_digest;

struct World {
    plane: LocalControlPlane,
    configs: Configs,
    outcomes: BTreeMap<i64, Outcome>,
    now: Timestamp,
    /// Stands for the versions of all sources.
    sources: &'static str,
}

impl World {
    fn new(names: &[&str]) -> Self {
        let plane = json!({
            "metadata": {"namespace": "shop", "name": "staging", "labels": {"env": "staging"}},
            "spec": {"version": "v1.34.3"},
            "status": {"conditions": [{"type": "Available", "status": "True"}]},
        });
        let plane = serde_json::from_value(plane).unwrap();
        let mut world =
            Self { plane, configs: Configs::new(), outcomes: BTreeMap::new(), now: Timestamp::UNIX_EPOCH, sources: "" };
        names.iter().for_each(|name| world.config(name, json!({})));
        world
    }

    fn config(&mut self, name: &str, mut spec: Value) {
        spec.as_object_mut().unwrap().entry("selector").or_insert(json!({"matchLabels": {"env": "staging"}}));
        let config = json!({"metadata": {"namespace": "shop", "name": name}, "spec": spec});
        self.configs.insert(format!("shop/{name}"), Arc::new(serde_json::from_value(config).unwrap()));
    }

    fn annotate(&mut self, key: &str, text: &str) {
        self.plane.annotations_mut().insert(key.to_owned(), text.to_owned());
    }

    /// The first of a reconcile's two writes.
    fn write_annotation(&mut self) -> BootstrapStatus {
        let digest = &|config: &_| Some(actions_digest(config) + self.sources);
        let plan = plan(
            &self.plane,
            &self.configs,
            &Known { outcomes: self.outcomes.clone(), digest, restored: &[] },
            self.now,
        );
        plan.annotation.iter().for_each(|text| self.annotate(RECORD, text));
        plan.status
    }

    fn step(&mut self) {
        let status = self.write_annotation();
        self.plane.status.as_mut().unwrap().bootstrap = Some(status);
    }

    fn status(&self) -> &BootstrapStatus {
        self.plane.bootstrap().unwrap()
    }

    fn state(&self, name: &str) -> &ConfigState {
        self.status().configs.iter().find(|state| state.name == format!("shop/{name}")).unwrap()
    }

    fn end(&mut self, names: &[&str], outcome: Outcome) {
        for name in names {
            self.outcomes.insert(self.state(name).run.unwrap(), outcome.clone());
        }
        self.step();
    }

    fn record(&self) -> Option<&str> {
        self.plane.annotations().get(RECORD).map(String::as_str)
    }

    fn succeeded(names: &[&str]) -> Self {
        let mut world = Self::new(names);
        world.step();
        assert_eq!(world.record(), None);
        world.end(names, Outcome::Succeeded);
        world
    }
}

#[test]
fn configs_that_finish_together_are_all_recorded_and_a_later_one_runs_alone() {
    let mut world = World::succeeded(&["c", "a", "b"]);
    assert_eq!(world.record(), Some("shop/a,shop/b,shop/c"));
    world.config("d", json!({}));
    world.step();
    assert_eq!((world.status().runs, world.state("d").phase), (4, Phase::Running));
}

#[test]
fn a_removed_entry_runs_again_but_a_dropped_annotation_is_put_back() {
    let mut world = World::succeeded(&["a", "b"]);
    world.plane.annotations_mut().clear();
    world.step();
    assert_eq!((world.record(), world.status().runs), (Some("shop/a,shop/b"), 2));
    world.annotate(RECORD, " shop/b ,, shop/b,\n");
    world.step();
    assert_eq!((world.state("a").phase, world.state("b").phase), (Phase::Running, Phase::Succeeded));
    world.annotate(RECORD, "");
    world.step();
    assert_eq!(world.state("b").phase, Phase::Running);
}

#[test]
fn a_control_plane_that_serves_is_bootstrapped_unless_a_restore_is_pending() {
    let condition = |type_, holds: bool, reason: &str| Condition::new(type_, holds, reason.into(), "");
    let serving = condition(AVAILABLE, true, "Available");
    for (restore_from, conditions, expected) in [
        (None, vec![serving.clone(), condition("Ready", false, "UpgradeWaiting")], Phase::Running),
        (None, vec![condition(AVAILABLE, false, "NoReadyAPIServer")], Phase::Pending),
        (Some("b"), vec![serving.clone()], Phase::Pending),
        (Some("b"), vec![serving.clone(), condition(RESTORED, false, "Restoring")], Phase::Pending),
        (None, vec![serving.clone(), condition(RESTORED, false, "Restoring")], Phase::Pending),
        (Some("b"), vec![serving.clone(), condition(RESTORED, false, "DataAdopted")], Phase::Running),
        (Some("b"), vec![serving.clone(), condition(RESTORED, true, "Restored")], Phase::Running),
    ] {
        let mut world = World::new(&["a"]);
        world.plane.spec.restore_from = restore_from.map(str::to_owned);
        world.plane.status.as_mut().unwrap().conditions = conditions.clone();
        world.step();
        assert_eq!(world.state("a").phase, expected, "{conditions:?}");
    }
}

#[test]
fn skipping_a_config_gives_up_its_run() {
    let mut world = World::new(&["a"]);
    world.step();
    world.end(&["a"], Outcome::Working(Cause::new(Reason::Unschedulable, "")));
    world.annotate(RECORD, "shop/a");
    world.step();
    assert_eq!((world.state("a").phase, world.state("a").run), (Phase::Succeeded, None));
}

#[test]
fn an_edit_runs_again_only_with_on_change() {
    let mut world = World::succeeded(&["a", "b", "c"]);
    world.config("a", json!({"manifests": [{"inline": "x"}]}));
    world.config("b", json!({"manifests": [{"inline": "x"}], "runPolicy": "OnChange"}));
    world.config("c", json!({"dependsOn": ["a"], "runPolicy": "OnChange"}));
    world.step();
    assert_eq!((world.record(), world.state("b").phase), (Some("shop/a,shop/c"), Phase::Running));
}

#[test]
fn a_run_that_succeeded_is_recorded_even_if_its_config_has_gone() {
    let mut world = World::new(&["a", "b"]);
    world.step();
    world.configs.clear();
    world.step();
    world.end(&["a"], Outcome::Succeeded);
    world.end(&["b"], Outcome::Superseded);
    assert_eq!((world.record(), world.status().configs.len()), (Some("shop/a"), 0));
}

#[test]
fn weaves_annotations_count_as_done() {
    let mut world = World::new(&["a", "b"]);
    world.annotate("capi.weave.works/bootstrap-configs", "other/x, shop/a");
    world.step();
    assert_eq!((world.state("a").phase, world.state("b").phase), (Phase::Succeeded, Phase::Running));
    let mut world = World::new(&["a", "b"]);
    world.annotate("capi.weave.works/bootstrapped", "yes");
    world.step();
    assert_eq!((world.status().runs, world.record()), (0, None));
}

#[test]
fn dependencies_order_runs_and_their_faults_are_named() {
    let mut world = World::new(&["first"]);
    world.config("none", json!({"selector": {}}));
    for (name, needs) in [("second", "first"), ("x", "y"), ("y", "x"), ("lost", "gone"), ("apart", "none")] {
        world.config(name, json!({"dependsOn": [needs]}));
    }
    world.step();
    assert_eq!(world.status().configs.len(), 6, "an empty selector selects nothing");
    assert_eq!(world.state("second").message, "waiting for shop/first");
    assert_eq!(world.state("x").message, "dependsOn has a cycle: shop/x -> shop/y -> shop/x");
    assert_eq!(world.state("lost").message, "depends on shop/gone, which does not exist");
    assert_eq!(world.state("apart").message, "depends on shop/none, which does not select this control plane");
    world.end(&["first"], Outcome::Succeeded);
    assert_eq!((world.state("second").phase, world.status().runs), (Phase::Running, 2));
}

#[test]
fn a_failure_is_never_recorded_and_backs_off_until_the_config_is_edited() {
    let mut world = World::new(&["a"]);
    let mut pauses = Vec::new();
    for _ in 0..10 {
        world.step();
        world.end(&["a"], Outcome::Failed(Cause::new(Reason::JobFailed, "exit 1")));
        let retry = world.state("a").retry_time.clone().unwrap().0;
        pauses.push(retry.duration_since(world.now).as_secs());
        world.now = retry;
    }
    assert_eq!((pauses, world.record()), (vec![2, 4, 8, 16, 32, 64, 128, 256, 300, 300], None));
    world.now -= jiff::SignedDuration::from_secs(1);
    world.step();
    assert_eq!(bootstrapped(&world.status().configs).unwrap().message, "0 of 1 configs succeeded; shop/a: exit 1");
    world.config("a", json!({"manifests": [{"inline": "fixed"}]}));
    world.step();
    assert_eq!((world.state("a").phase, world.state("a").failures), (Phase::Running, None));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn crashes_and_dropped_annotations_never_start_a_second_run(steps in prop::collection::vec(0..5u8, 0..60)) {
        let mut world = World::new(&["a", "b"]);
        world.config("c", json!({"dependsOn": ["a", "b"]}));
        world.step();
        for step in steps.into_iter().chain([1, 0].repeat(3)) {
            match step {
                0 => world.step(),
                1 => {
                    let running = world.status().configs.iter().find(|state| state.phase == Phase::Running);
                    world.outcomes.extend(running.and_then(|state| state.run).map(|run| (run, Outcome::Succeeded)));
                }
                2 => world.outcomes.clear(),
                3 => drop(world.write_annotation()),
                _ => world.plane.annotations_mut().clear(),
            }
        }
        prop_assert_eq!((world.record(), world.status().runs), (Some("shop/a,shop/b,shop/c"), 3));
    }
}

#[test]
fn no_annotation_passes_for_a_run_of_a_member_wide_or_continuous_config() {
    for (id, spec) in [
        ("airfield-fleet/base", json!({})),
        ("airfield-system/base", json!({"selector": {"matchLabels": {"env": "staging"}}})),
        ("shop/base", json!({"selector": {"matchLabels": {"env": "staging"}}, "runPolicy": "Continuous"})),
    ] {
        let (mut world, (namespace, name)) = (World::new(&[]), id.split_once('/').unwrap());
        let config = json!({"metadata": {"namespace": namespace, "name": name}, "spec": spec});
        world.configs.insert(id.to_owned(), Arc::new(serde_json::from_value(config).unwrap()));
        world.annotate(WEAVE_BOOTSTRAPPED, "yes");
        for _ in 0..2 {
            world.annotate(RECORD, id);
            world.step();
            assert_eq!((world.status().configs[0].phase, world.status().record.len()), (Phase::Running, 0), "{id}");
        }
        world.outcomes.insert(1, Outcome::Succeeded);
        for _ in 0..2 {
            world.step();
            assert_eq!(
                (world.status().configs[0].phase, &world.status().record[..]),
                (Phase::Succeeded, &[id.to_owned()][..])
            );
        }
    }
}

#[test]
fn a_continuous_config_runs_again_for_its_sources_and_fails_with_its_check() {
    let mut world = World::new(&[]);
    world.config("a", json!({"runPolicy": "Continuous"}));
    let mut seen = Vec::new();
    let failure = Outcome::Failed(Cause::new(Reason::ApplyFailed, ""));
    for (sources, outcome) in [
        ("", None),
        ("", Some((1, Outcome::Succeeded))),
        ("new", None),
        ("new", Some((2, Outcome::Succeeded))),
        ("new", Some((2, failure))),
        ("new", None),
        ("new", Some((2, Outcome::Succeeded))),
    ] {
        world.sources = sources;
        world.outcomes.extend(outcome);
        world.step();
        seen.push(format!("{:?} {} {}", world.state("a").phase, world.status().runs, world.status().record.len()));
    }
    assert_eq!(
        seen,
        ["Running 1 0", "Succeeded 1 1", "Running 2 0", "Succeeded 2 1", "Failed 2 1", "Failed 2 1", "Succeeded 2 1"]
    );
}
