//! Paths, objects and waits that the API tests share.

use anyhow::ensure;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{Cluster, Http, eventually, unique};

pub const FLEET: &str = "/apis/fleet.airfield.dev/v1alpha1";
pub const PROJECTS: &str = "/apis/fleet.airfield.dev/v1alpha1/projects";
pub const ALL_PLANES: &str = "/apis/fleet.airfield.dev/v1alpha1/controlplanes";
pub const MEMBERS: &str = "/apis/fleet.airfield.dev/v1alpha1/members";
pub const LOCAL_PROJECTS: &str = "/apis/core.airfield.dev/v1alpha1/localprojects";
pub const NAMESPACES: &str = "/api/v1/namespaces";
pub const SECRETS: &str = "/api/v1/namespaces/airfield-system/secrets";
pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

pub const MEMBER_LABEL: &str = "fleet.airfield.dev/member";

pub const APPLY_PATCH: &str = "application/apply-patch+yaml";
pub const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io";
pub const METADATA: &str = "application/json;as=PartialObjectMetadata;v=v1;g=meta.k8s.io";
pub const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io";
pub const STREAMING_LIST: &str = "sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";

pub fn planes(project: &str) -> String {
    format!("{FLEET}/namespaces/{project}/controlplanes")
}

pub fn local_planes(project: &str) -> String {
    format!("/apis/core.airfield.dev/v1alpha1/namespaces/{project}/localcontrolplanes")
}

/// Adds to a path that may have a query already.
pub fn join(path: &str, query: &str) -> String {
    format!("{path}{}{query}", if path.contains('?') { '&' } else { '?' })
}

pub fn project(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "fleet.airfield.dev/v1alpha1", "kind": "Project", "metadata": {"name": name}, "spec": spec})
}

/// A paused control plane, for which nothing is started. Its label `home` is its project.
pub fn plane(project: &str, name: &str) -> Value {
    json!({
        "apiVersion": "fleet.airfield.dev/v1alpha1",
        "kind": "ControlPlane",
        "metadata": {"name": name, "namespace": project, "labels": {"home": project}},
        "spec": {"version": "v1.34.3", "paused": true},
    })
}

/// The object as it is applied straight to a member.
pub fn local(object: Value) -> Value {
    let kind = format!("Local{}", text(&object["kind"]));
    merged(object, json!({"apiVersion": "core.airfield.dev/v1alpha1", "kind": kind}))
}

pub fn labels(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

/// `base` with a JSON merge patch applied.
pub fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

/// A string's content. Anything else is empty.
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// An array's elements. Anything else has none.
pub fn each(value: &Value) -> std::slice::Iter<'_, Value> {
    value.as_array().map(Vec::as_slice).unwrap_or_default().iter()
}

pub fn name(object: &Value) -> String {
    text(&object["metadata"]["name"])
}

pub fn names(list: &Value) -> Vec<String> {
    each(&list["items"]).map(name).collect()
}

pub fn uid(object: &Value) -> String {
    text(&object["metadata"]["uid"])
}

#[track_caller]
pub fn version(object: &Value) -> i64 {
    text(&object["metadata"]["resourceVersion"]).parse().unwrap_or_else(|_| panic!("no 63-bit version in {object}"))
}

/// One of the annotations under `fleet.airfield.dev/`, or nothing.
pub fn annotation(object: &Value, name: &str) -> String {
    text(&object["metadata"]["annotations"][format!("fleet.airfield.dev/{name}")])
}

pub fn condition(object: &Value, type_: &str) -> Value {
    each(&object["status"]["conditions"]).find(|condition| condition["type"] == type_).cloned().unwrap_or_default()
}

pub fn is_ready(object: &Value) -> bool {
    condition(object, "Ready")["status"] == "True"
}

/// Waits until what is at `path` passes `check`, and returns it.
pub async fn until(server: &Http, path: &str, check: impl Fn(&Value) -> bool) -> Value {
    eventually(path, async || {
        let object = server.fetch(path).await?;
        ensure!(check(&object), "it is {object}");
        Ok(object)
    })
    .await
}

pub async fn until_gone(server: &Http, path: &str) {
    eventually(&format!("{path} to go"), async || {
        let response = server.try_send("GET", path, None).await?;
        ensure!(response.code == 404, response.text);
        Ok(())
    })
    .await
}

/// Makes a project on `member-<number>`, and returns its name once it is ready.
pub async fn new_project(hub: &Http, number: usize) -> String {
    let name = unique("project");
    hub.post(PROJECTS, &project(&name, json!({"member": format!("member-{number}")}))).await.ok();
    until(hub, &format!("{PROJECTS}/{name}"), is_ready).await;
    name
}

/// Makes a control plane, and returns it once the manager has nothing more to write to it.
pub async fn new_plane(hub: &Http, project: &str, name: &str, changes: Value) -> Value {
    hub.post(&planes(project), &merged(plane(project, name), changes)).await.ok();
    until(hub, &format!("{}/{name}", planes(project)), |plane| condition(plane, "Paused")["status"] == "True").await
}

/// Makes or changes the Secret that registers a member.
pub async fn register(hub: &Http, member: &str, kubeconfig: &str) {
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": member, "labels": {"fleet.airfield.dev/kubeconfig": "true"}},
        "data": {"kubeconfig": BASE64_STANDARD.encode(kubeconfig)},
    });
    let path = format!("{SECRETS}/{member}?fieldManager=test&force=true");
    hub.header("content-type", APPLY_PATCH).send("PATCH", &path, Some(&secret)).await.ok();
}

/// The kubeconfig with which the hub reaches a member.
pub async fn registration(hub: &Http, member: &str) -> String {
    let secret = hub.get(&format!("{SECRETS}/{member}")).await.ok();
    String::from_utf8(BASE64_STANDARD.decode(text(&secret["data"]["kubeconfig"])).unwrap()).unwrap()
}

/// A cluster's kubeconfig, led to another loopback port.
pub fn redirected(cluster: &Cluster, port: u16) -> String {
    let mut kubeconfig: Value = serde_saphyr::from_str(&cluster.kubeconfig_text()).unwrap();
    kubeconfig["clusters"][0]["cluster"]["server"] = format!("https://127.0.0.1:{port}").into();
    kubeconfig.to_string()
}

pub async fn until_member(hub: &Http, member: &str, reason: Option<&str>) -> Value {
    let path = format!("{MEMBERS}/{member}");
    until(hub, &path, |member| reason.map_or(is_ready(member), |it| condition(member, "Ready")["reason"] == it)).await
}
