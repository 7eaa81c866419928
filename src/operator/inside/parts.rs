//! Manifests that the add-ons and the join objects share.

use serde_json::{Value, json};

use crate::operator::plan::Plan;
use crate::reconcile::manifest::fingerprint;
pub use crate::reconcile::rbac::GROUP as RBAC;

pub const NAMESPACE: &str = "kube-system";

pub fn subject(kind: &str, name: &str) -> Value {
    json!({"apiGroup": RBAC, "kind": kind, "name": name})
}

pub fn cluster_binding(name: &str, role: &str, subject: Value) -> Value {
    json!({
        "apiVersion": format!("{RBAC}/v1"),
        "kind": "ClusterRoleBinding",
        "metadata": {"name": name},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
        "subjects": [subject],
    })
}

pub fn config_map(namespace: &str, name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": namespace}, "data": data})
}

/// `files` is what its pods read only when they start.
pub fn workload(plan: &Plan, kind: &str, name: &str, app: &str, files: &Value, pod: Value) -> Value {
    let labels = json!({"k8s-app": app});
    let mut template = json!({"labels": labels, "annotations": {"airfield.dev/files": fingerprint(files)}});
    // They read the CA only when they start.
    if let Some(serial) = plan.keys.rotation.as_ref().and_then(|state| state.restarted_addons) {
        template["annotations"]["airfield.dev/rotation"] = serial.to_string().into();
    }
    json!({
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": NAMESPACE, "labels": labels},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": template, "spec": pod}},
    })
}

pub fn service_account(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": NAMESPACE}})
}

pub fn account_subject(name: &str) -> Value {
    json!({"kind": "ServiceAccount", "name": name, "namespace": NAMESPACE})
}

/// A Role with one rule, and its binding.
pub fn grant(namespace: &str, name: &str, rule: Value, subjects: &[Value]) -> [Value; 2] {
    let (api_version, metadata) = (format!("{RBAC}/v1"), json!({"name": name, "namespace": namespace}));
    let role = json!({"apiGroup": RBAC, "kind": "Role", "name": name});
    [
        json!({"apiVersion": api_version, "kind": "Role", "metadata": metadata, "rules": [rule]}),
        json!({"apiVersion": api_version, "kind": "RoleBinding", "metadata": metadata, "roleRef": role, "subjects": subjects}),
    ]
}

/// A pod for every node that works before a network plugin and DNS do, and has no privilege.
pub fn host_network_pod(mut container: Value, volume: Value) -> Value {
    container["resources"] = json!({"requests": {"cpu": "10m", "memory": "32Mi"}});
    container["securityContext"] = json!({
        "runAsUser": 65532,
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true,
        "capabilities": {"drop": ["ALL"]},
    });
    json!({
        "priorityClassName": "system-node-critical",
        "hostNetwork": true,
        "dnsPolicy": "Default",
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [{"operator": "Exists"}],
        "containers": [container],
        "volumes": [volume],
    })
}
