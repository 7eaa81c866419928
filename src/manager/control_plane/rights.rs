//! What the operator and the hub may do with one control plane. The manager must hold all of it itself.

use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::secrets::pull_secret_copy;
use crate::api::control_plane::LocalControlPlane;
use crate::api::hosting::{ACCESS_SECRET, Component};
use crate::api::names::{CORE_GROUP, SYSTEM_NAMESPACE};
use crate::manager::Runtime;

const RBAC: &str = "rbac.authorization.k8s.io";
const HUB_ACCOUNT: &str = "airfield-hub";
/// The server comes as itself where the `Hub` provider has made the hub a member.
const SERVER_ACCOUNT: &str = "airfield-server";
const READ: [&str; 3] = ["get", "list", "watch"];
const WRITE: [&str; 6] = ["get", "list", "watch", "create", "update", "patch"];

/// The objects in the control plane's own namespace.
pub fn inside(namespace: &str, runtime: &Runtime, pull_secrets: &[String]) -> Vec<Value> {
    let operator = Component::Operator.name();
    let mut for_operator = vec![rule("", &["secrets", "configmaps"], &WRITE)];
    let mut for_hub = vec![named(rule("", &["secrets"], &["get"]), ACCESS_SECRET)];
    // The hub looks for pods whenever it finds no Secret.
    for_hub.extend([rule("", &["pods"], &["get", "list"]), rule("", &["pods/log"], &["get"])]);
    if let Runtime::Pods = runtime {
        for_operator.extend([
            rule("", &["pods"], &["get", "list", "watch", "delete"]),
            rule("", &["services"], &WRITE),
            rule("apps", &["deployments", "statefulsets"], &WRITE),
            rule("policy", &["poddisruptionbudgets"], &WRITE),
            rule("networking.k8s.io", &["networkpolicies"], &WRITE),
        ]);
        for_hub.push(rule("", &["pods/portforward"], &["get", "create"]));
    }
    let metadata = |name| json!({"name": name, "namespace": namespace});
    let pull_secrets: Vec<_> = pull_secrets.iter().map(|name| json!({"name": pull_secret_copy(name)})).collect();
    let account = |name| json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata(name), "imagePullSecrets": pull_secrets});
    let mut objects = vec![account(operator)];
    // The components run as this one. Pods take their account's pull secrets, so a change of them rolls nothing.
    objects.extend((!pull_secrets.is_empty()).then(|| account("default")));
    objects.extend(grant(metadata(operator), for_operator, namespace, &[operator]));
    objects.extend(grant(metadata(HUB_ACCOUNT), for_hub, SYSTEM_NAMESPACE, &[HUB_ACCOUNT, SERVER_ACCOUNT]));
    objects
}

/// The objects in the project's namespace: the operator may read its one control plane, and write that one's status.
pub fn beside(plane: &LocalControlPlane, namespace: &str) -> [Value; 2] {
    let metadata =
        json!({"name": namespace, "namespace": plane.namespace(), "ownerReferences": [plane.owner_ref(&())]});
    let rules = [
        rule(CORE_GROUP, &["localcontrolplanes"], &READ),
        rule(CORE_GROUP, &["localcontrolplanes/status"], &["patch"]),
    ];
    grant(metadata, rules.map(|rule| named(rule, &plane.name_any())).into(), namespace, &[Component::Operator.name()])
}

fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

fn named(mut rule: Value, name: &str) -> Value {
    rule["resourceNames"] = json!([name]);
    rule
}

fn grant(metadata: Value, rules: Vec<Value>, account_namespace: &str, accounts: &[&str]) -> [Value; 2] {
    let subject = |account| json!({"kind": "ServiceAccount", "namespace": account_namespace, "name": account});
    let api_version = format!("{RBAC}/v1");
    [
        json!({"apiVersion": api_version, "kind": "Role", "metadata": metadata, "rules": rules}),
        json!({
            "apiVersion": api_version,
            "kind": "RoleBinding",
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": metadata["name"]},
            "subjects": Vec::from_iter(accounts.iter().map(subject)),
        }),
    ]
}
