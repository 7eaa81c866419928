//! The manifests of `deploy/` and `apiservice/`, embedded so that an installed binary needs no checkout.

use aws_lc_rs::digest::{SHA256, digest};
use include_dir::{Dir, File, include_dir};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::DynamicObject;
use serde::Serialize;
use serde_json::{Value, json};

use crate::api::names::SYSTEM_NAMESPACE;
use crate::manager::settings::Settings;
use crate::reconcile::manifest::named;

static HUB: Dir = include_dir!("$CARGO_MANIFEST_DIR/deploy/hub");
static MEMBER: Dir = include_dir!("$CARGO_MANIFEST_DIR/deploy/member");
static GATEWAY: Dir = include_dir!("$CARGO_MANIFEST_DIR/deploy/gateway");
static SAMPLES: Dir = include_dir!("$CARGO_MANIFEST_DIR/deploy/samples");
static API_SERVICE: Dir = include_dir!("$CARGO_MANIFEST_DIR/apiservice");

/// The kinds that others depend on, in the order in which they must exist.
const FIRST: [&str; 4] = ["CustomResourceDefinition", "Namespace", "ServiceAccount", "Project"];
/// The files that matter only to kustomize, or only where Airfield runs as pods.
const SET_APART: [&str; 3] = ["kustomization.yaml", "server.yaml", "manager.yaml"];

/// The hub side, without the server's pods.
pub fn hub() -> Vec<DynamicObject> {
    in_order(read(&HUB).chain(read(&API_SERVICE)).chain([system_namespace()]))
}

/// The member side, without the manager's pods. The `grants` come before the Role that an upgrade narrows.
pub fn member_with(grants: [DynamicObject; 2]) -> Vec<DynamicObject> {
    in_order(crate::api::crds().iter().map(object).chain(grants).chain(read(&MEMBER)).chain([system_namespace()]))
}

/// Changes whenever a manifest of either side does.
pub fn checksum() -> String {
    let files: Vec<_> = HUB.files().chain(MEMBER.files()).map(File::contents_utf8).collect();
    hex::encode(digest(&SHA256, json!([files, crate::api::crds()]).to_string().as_bytes()))
}

/// The manager's pods, with `config` as their settings file, and the gateway if that has a domain.
pub fn member_pods(image: &str, config: &str) -> Vec<DynamicObject> {
    let mut objects: Vec<_> = MEMBER.get_file("manager.yaml").into_iter().flat_map(parse).collect();
    // Settings that cannot be read are the manager's to refuse.
    let settings = serde_saphyr::from_str::<Option<Settings>>(config).ok().flatten();
    let gateway = settings.and_then(|settings| settings.gateway.published());
    objects.extend(gateway.iter().flat_map(|_| read(&GATEWAY)));
    for object in &mut objects {
        if let Some((port, gateway)) = object.data.pointer_mut("/spec/ports/0/port").zip(gateway.as_ref()) {
            *port = gateway.port.into();
        }
        if let Some(file) = object.data.pointer_mut("/data/config.yaml") {
            *file = config.into();
        }
        if let Some(pod) = object.data.pointer_mut("/spec/template") {
            pod["spec"]["containers"][0]["image"] = image.into();
            // Settings are read at start, so new ones must roll the pods.
            pod["metadata"]["annotations"]["airfield.dev/config"] =
                hex::encode(digest(&SHA256, config.as_bytes())).into();
        }
    }
    objects
}

pub fn samples() -> Vec<DynamicObject> {
    in_order(read(&SAMPLES))
}

pub fn kind(object: &DynamicObject) -> &str {
    object.types.as_ref().map_or("", |types| &types.kind)
}

/// A typed object or a JSON literal as a manifest.
pub fn object(manifest: &impl Serialize) -> DynamicObject {
    serde_json::to_value(manifest).and_then(serde_json::from_value).expect("a manifest has metadata")
}

fn system_namespace() -> DynamicObject {
    object(&Namespace { metadata: named("", SYSTEM_NAMESPACE), ..Namespace::default() })
}

fn read(folder: &'static Dir) -> impl Iterator<Item = DynamicObject> {
    let files = folder.files().filter(|file| file.path().extension().is_some_and(|extension| extension == "yaml"));
    files.filter(|file| !SET_APART.iter().any(|name| file.path().ends_with(name))).flat_map(parse)
}

fn parse(file: &File) -> Vec<DynamicObject> {
    let documents = serde_saphyr::from_multiple::<Value>(file.contents_utf8().unwrap_or_default());
    documents.unwrap_or_else(|error| panic!("embedded {}: {error}", file.path().display())).iter().map(object).collect()
}

fn in_order(objects: impl Iterator<Item = DynamicObject>) -> Vec<DynamicObject> {
    let mut objects: Vec<_> = objects.collect();
    objects.sort_by_key(|object| FIRST.iter().position(|first| *first == kind(object)).unwrap_or(FIRST.len()));
    objects
}
