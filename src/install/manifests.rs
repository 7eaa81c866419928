//! The manifests of `deploy/` and `apiservice/`, embedded so that an installed binary needs no checkout.

use include_dir::{Dir, include_dir};
use kube::api::DynamicObject;
use serde::Serialize;

static HUB: Dir = include_dir!("$CARGO_MANIFEST_DIR/deploy/hub");
static MEMBER: Dir = include_dir!("$CARGO_MANIFEST_DIR/deploy/member");
static SAMPLES: Dir = include_dir!("$CARGO_MANIFEST_DIR/deploy/samples");
static API_SERVICE: Dir = include_dir!("$CARGO_MANIFEST_DIR/apiservice");

/// The kinds that others depend on, in the order in which they must exist.
const FIRST: [&str; 4] = ["CustomResourceDefinition", "Namespace", "ServiceAccount", "Project"];
/// The kinds that matter only where Airfield runs as pods.
const WORKLOADS: [&str; 3] = ["Deployment", "Service", "PodDisruptionBudget"];

pub fn hub() -> Vec<DynamicObject> {
    in_order(read(&HUB).chain(read(&API_SERVICE)))
}

pub fn member() -> Vec<DynamicObject> {
    in_order(crate::api::crds().iter().map(object).chain(read(&MEMBER)))
}

pub fn samples() -> Vec<DynamicObject> {
    in_order(read(&SAMPLES))
}

pub fn kind(object: &DynamicObject) -> &str {
    object.types.as_ref().map_or("", |types| &types.kind)
}

pub fn is_workload(object: &DynamicObject) -> bool {
    WORKLOADS.contains(&kind(object))
}

/// A typed object or a JSON literal as a manifest.
pub fn object(manifest: &impl Serialize) -> DynamicObject {
    serde_json::to_value(manifest).and_then(serde_json::from_value).expect("a manifest has metadata")
}

fn read(folder: &'static Dir) -> impl Iterator<Item = DynamicObject> {
    let files = folder.files().filter(|file| file.path().extension().is_some_and(|extension| extension == "yaml"));
    files.filter(|file| !file.path().ends_with("kustomization.yaml")).flat_map(|file| {
        let documents = serde_saphyr::from_multiple::<serde_json::Value>(file.contents_utf8().unwrap_or_default());
        let documents = documents.unwrap_or_else(|error| panic!("embedded {}: {error}", file.path().display()));
        documents.into_iter().map(|document| object(&document))
    })
}

fn in_order(objects: impl Iterator<Item = DynamicObject>) -> Vec<DynamicObject> {
    let mut objects: Vec<_> = objects.collect();
    let rank = |object: &DynamicObject| FIRST.iter().position(|first| *first == kind(object)).unwrap_or(FIRST.len());
    objects.sort_by_key(|object| (is_workload(object), rank(object)));
    objects
}
