//! Who sees and changes what.

mod direct;
mod live;
mod matrix;
mod oidc;
mod random;
mod roles;
mod tenants;

use anyhow::ensure;
use serde_json::{Value, json};

use super::objects::*;
use crate::harness::{Fleet, Http, eventually, unique};

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

/// Requests through the hub, as `--as` makes them.
async fn through_hub(fleet: &Fleet, user: &str) -> Http {
    fleet.hub.as_user(user, &[]).http().await
}

/// Requests that skip the hub's own check, so that only the server stands in the way.
fn past_hub(fleet: &Fleet, user: &str) -> Http {
    fleet.direct(&fleet.front_proxy()).header("x-remote-user", user).header("x-remote-group", "system:authenticated")
}

fn grant(user: &str, role: &str) -> Value {
    json!({"kind": "User", "name": user, "role": role})
}

/// A project with these grants and a control plane named `a`.
async fn shared_project(hub: &Http, member: usize, access: Value) -> String {
    let name = unique("access");
    hub.post(PROJECTS, &project(&name, json!({"member": format!("member-{member}"), "access": access}))).await.ok();
    new_plane(hub, &name, "a", json!({})).await;
    name
}

/// Binds a ClusterRole to a user, cluster-wide if `namespace` is empty. Returns the binding's path.
async fn bind(hub: &Http, namespace: &str, role: &str, user: &str) -> String {
    let (name, path) = (unique("by-hand"), rbac_path(namespace, "rolebindings"));
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role});
    let binding = json!({"metadata": {"name": name}, "roleRef": role, "subjects": [{"kind": "User", "name": user}]});
    hub.post(&path, &binding).await.ok();
    format!("{path}/{name}")
}

fn rbac_path(namespace: &str, resource: &str) -> String {
    if namespace.is_empty() {
        format!("{RBAC}/cluster{resource}")
    } else {
        format!("{RBAC}/namespaces/{namespace}/{resource}")
    }
}

/// `namespace/name`, or the name.
fn key(object: &Value) -> String {
    format!("{}/{}", text(&object["metadata"]["namespace"]), name(object)).trim_start_matches('/').to_owned()
}

async fn until_lists(caller: &Http, path: &str, expected: &[&str]) -> Value {
    until(caller, path, |list| each(&list["items"]).map(key).eq(expected.iter().copied())).await
}

async fn until_refused(caller: &Http, path: &str, code: u16) {
    eventually(&format!("{code} for {path}"), async || {
        let response = caller.try_send("GET", path, None).await?;
        ensure!(response.code == code, response.text);
        Ok(())
    })
    .await;
}
