//! Seeded request sequences.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::script::{Case, Expect, Step};

const STEPS: usize = 40;

const CHANGES: &[&str] = &[
    "{}",
    "{spec: $spec}",
    "{spec: $other-spec}",
    "{spec: {colour: red}}",
    "{metadata: {labels: {tier: gold}}}",
    "{metadata: {labels: {tier: silver}}}",
    "{metadata: {labels: {tier: null}}}",
    "{metadata: {labels: {tier: 'not valid'}}}",
    "{metadata: {annotations: {note: text}}}",
    "{metadata: {annotations: null}}",
    "{metadata: {finalizers: [example.com/hold]}}",
    "{metadata: {finalizers: null}}",
    "{status: {observedGeneration: 1}}",
    "{status: {observedGeneration: 2}}",
];

const WITH_CHANGE: &[&str] =
    &["create ", "edit ", "edit /status", "merge ", "merge /status", "apply ", "apply /status"];

const WHOLE: &[&str] = &[
    "create",
    "get",
    "list",
    "list accept=$metadata-list",
    "GET ?labelSelector=case=$name,tier!=gold",
    "delete",
    "delete {preconditions: {uid: $uid}}",
    "delete {preconditions: {resourceVersion: $first-rv}}",
    "DELETE ?labelSelector=case=$name,tier=gold",
    "replace {metadata: {resourceVersion: $rv}}",
    "replace {metadata: {resourceVersion: $first-rv}}",
    "merge {metadata: {resourceVersion: $rv, labels: {tier: bronze}}}",
    "json [{op: remove, path: /metadata/labels/tier}]",
    "json [{op: test, path: /metadata/resourceVersion, value: $rv}, {op: replace, path: /spec, value: $other-spec}]",
];

pub fn case(seed: u64) -> Case {
    let mut random = StdRng::seed_from_u64(seed);
    let lines = std::iter::once("create".to_owned()).chain((0..STEPS).map(|_| line(&mut random)));
    Case { title: format!("seed {seed}"), steps: lines.map(step).collect() }
}

fn step(line: String) -> Step {
    // The fleet API words a failed JSON patch itself, and a strict merge patch quotes the object as it is stored.
    let reworded = line.starts_with("json") || line.starts_with("merge") && line.contains("Strict");
    Step { expect: if reworded { Expect::Reworded(None) } else { Expect::Same(None) }, line }
}

fn line(random: &mut StdRng) -> String {
    if random.random_bool(0.4) {
        return WHOLE.choose(random).unwrap().to_string();
    }
    let verb = WITH_CHANGE.choose(random).unwrap();
    let mut query = format!("fieldManager={}", ["a", "b"].choose(random).unwrap());
    for (option, chance) in [("&dryRun=All", 0.15), ("&fieldValidation=Strict", 0.3)] {
        query += if random.random_bool(chance) { option } else { "" };
    }
    if verb.starts_with("apply") && random.random_bool(0.4) {
        query += "&force=true";
    }
    format!("{verb}?{query} {}", CHANGES.choose(random).unwrap())
}
