//! What the operator, the hub and the gateway may do with one control plane. The manager must hold all of it itself.

use k8s_openapi::api::core::v1::{LocalObjectReference, ServiceAccount};
use k8s_openapi::api::rbac::v1::{PolicyRule, Role, RoleBinding};
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};

use crate::api::control_plane::LocalControlPlane;
use crate::api::hosting::{ACCESS_SECRET, Component};
use crate::api::names::{CORE_GROUP, GATEWAY_ACCOUNT, HUB_ACCOUNT, SERVER_ACCOUNT, SYSTEM_NAMESPACE};
use crate::contract::StoredInConfigMap;
use crate::contract::route::Route;
use crate::manager::runtime::Runtime;
use crate::reconcile::Key;
use crate::reconcile::manifest::named;
use crate::reconcile::rbac::{READ, READ_WRITE, role_binding, role_ref, rule, service_account};

pub fn pull_secret_copy(name: &str) -> String {
    format!("pull-{name}")
}

/// The ServiceAccounts in the control plane's own namespace.
pub fn accounts(namespace: &str, pull_secrets: &[String]) -> Vec<ServiceAccount> {
    let references = pull_secrets.iter().map(|name| LocalObjectReference { name: pull_secret_copy(name) });
    let account = |name| ServiceAccount {
        metadata: named(namespace, name),
        image_pull_secrets: Some(references.clone().collect()),
        ..ServiceAccount::default()
    };
    // The components run as `default`. Pods take their account's pull secrets, so a change of them rolls nothing.
    [Component::Operator.name()]
        .into_iter()
        .chain((!pull_secrets.is_empty()).then_some("default"))
        .map(account)
        .collect()
}

/// The rights in the control plane's own namespace.
pub fn inside(namespace: &str, runtime: &dyn Runtime) -> [(Role, RoleBinding); 3] {
    let operator = Component::Operator.name();
    let for_operator =
        [vec![rule("", &["secrets", "configmaps"], &[], &READ_WRITE), on_route("delete")], runtime.operator_rules()];
    let always = vec![
        rule("", &["secrets"], &[ACCESS_SECRET], &["get"]),
        // The hub looks for pods whenever it finds no Secret.
        rule("", &["pods"], &[], &["get", "list"]),
        rule("", &["pods/log"], &[], &["get"]),
    ];
    let for_hub = [always, runtime.hub_rules()];
    [
        grant(named(namespace, operator), for_operator.concat(), namespace, &[operator]),
        // The server uses its own account where the `Hub` provider has made the hub a member.
        grant(named(namespace, HUB_ACCOUNT), for_hub.concat(), SYSTEM_NAMESPACE, &[HUB_ACCOUNT, SERVER_ACCOUNT]),
        gateway_rights(namespace),
    ]
}

pub fn gateway_rights(namespace: &str) -> (Role, RoleBinding) {
    grant(named(namespace, GATEWAY_ACCOUNT), vec![on_route("patch")], SYSTEM_NAMESPACE, &[GATEWAY_ACCOUNT])
}

fn on_route(verb: &str) -> PolicyRule {
    rule("", &["configmaps"], &[Route::NAME], &[verb])
}

/// The rights in the project's namespace: the operator may read its one control plane, and write that one's status.
pub fn beside(plane: &LocalControlPlane, namespace: &str) -> (Role, RoleBinding) {
    let owner_references = Some(Vec::from_iter(plane.owner_ref(&())));
    let metadata = ObjectMeta { owner_references, ..named(&Key::of(plane).namespace, namespace) };
    let rules = vec![
        rule(CORE_GROUP, &["localcontrolplanes"], &[&plane.name_any()], &READ),
        rule(CORE_GROUP, &["localcontrolplanes/status"], &[&plane.name_any()], &["patch"]),
    ];
    grant(metadata, rules, namespace, &[Component::Operator.name()])
}

fn grant(
    metadata: ObjectMeta,
    rules: Vec<PolicyRule>,
    account_namespace: &str,
    accounts: &[&str],
) -> (Role, RoleBinding) {
    let role = Role { metadata: metadata.clone(), rules: Some(rules) };
    let subjects = accounts.iter().map(|account| service_account(account_namespace, account)).collect();
    let binding = role_binding(metadata, role_ref("Role", &role.name_any()), subjects);
    (role, binding)
}
