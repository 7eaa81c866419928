//! The Secrets of the system namespace that a member's manager may read, beside the backup target.
//!
//! Where the hub is its own member, the server's Secrets are in that namespace too, and RBAC has no deny.

use std::collections::BTreeSet;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::Role;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client, ResourceExt};

use super::manifests;
use crate::api::bootstrap::LocalBootstrapConfig;
use crate::api::names::{KUBECONFIG_LABEL, SYSTEM_NAMESPACE};
use crate::api::sources::Source;
use crate::manager::{self, NAME as MANAGER};
use crate::reconcile::Decoded;
use crate::reconcile::manifest::named;
use crate::reconcile::rbac::{role_binding, role_ref, rule, service_account};

const ROLE: &str = "airfield-manager-secrets";

/// A Role and its binding, for the manager's pull secrets and the Secrets that member-wide bootstrap configs name.
/// The manager can write none of the objects that these names come from.
pub async fn for_manager(client: &Client) -> kube::Result<[DynamicObject; 2]> {
    let mut names = Vec::new();
    for name in wanted(client).await? {
        let secret = Api::<Secret>::namespaced(client.clone(), SYSTEM_NAMESPACE).get_opt(&name).await?;
        names.extend((!is_airfields_own(&name, secret.as_ref())).then_some(name));
    }
    // A rule with no names would grant every Secret.
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let rules = Vec::from_iter((!names.is_empty()).then(|| rule("", &["secrets"], &names, &["get"])));
    let role = Role { metadata: named(SYSTEM_NAMESPACE, ROLE), rules: Some(rules) };
    let binding =
        role_binding(role.metadata.clone(), role_ref("Role", ROLE), vec![service_account(SYSTEM_NAMESPACE, MANAGER)]);
    Ok([manifests::object(&role), manifests::object(&binding)])
}

async fn wanted(client: &Client) -> kube::Result<BTreeSet<String>> {
    let account = Api::<ServiceAccount>::namespaced(client.clone(), SYSTEM_NAMESPACE).get_opt(MANAGER).await?;
    let deployment = Api::<Deployment>::namespaced(client.clone(), SYSTEM_NAMESPACE).get_opt(MANAGER).await?;
    let of_account = account.and_then(|account| account.image_pull_secrets);
    let of_pods = deployment.and_then(|deployment| deployment.spec?.template.spec?.image_pull_secrets);
    let pull_secrets = of_account.into_iter().chain(of_pods).flatten().map(|secret| secret.name);

    let configs = Api::<Decoded<LocalBootstrapConfig>>::namespaced(client.clone(), SYSTEM_NAMESPACE);
    let configs = match configs.list(&ListParams::default()).await {
        // The CRD is not installed yet.
        Err(kube::Error::Api(status)) if status.code == 404 => Vec::new(),
        listed => listed?.items,
    };
    let specs = configs.into_iter().filter_map(|config| Some(config.object.ok()?.spec));
    let sources = specs.flat_map(|spec| manager::sources_named_by(&spec));
    Ok(pull_secrets.chain(sources.filter(|(kind, _)| *kind == Source::Secret).map(|(_, name)| name)).collect())
}

/// The server's keys, a member's kubeconfig or a ServiceAccount's token.
fn is_airfields_own(name: &str, secret: Option<&Secret>) -> bool {
    let is_credential = |secret: &Secret| {
        secret.labels().contains_key(KUBECONFIG_LABEL)
            || secret.type_.as_deref() == Some("kubernetes.io/service-account-token")
    };
    name.starts_with("airfield-server") || name == "airfield-ca" || secret.is_some_and(is_credential)
}
