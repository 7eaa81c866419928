//! The Secrets of the system namespace that a member's manager may read, beside the backup target.
//!
//! Where the hub is its own member, the server's Secrets are in that namespace too, and RBAC has no deny.

use std::collections::BTreeSet;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::manifests;
use crate::api::bootstrap::LocalBootstrapConfig;
use crate::api::names::{KUBECONFIG_LABEL, SYSTEM_NAMESPACE};
use crate::manager::{self, NAME as MANAGER};
use crate::reconcile::Decoded;

const ROLE: &str = "airfield-manager-secrets";
const RBAC: &str = "rbac.authorization.k8s.io";

/// A Role and its binding, for the manager's pull secrets and the Secrets that member-wide bootstrap configs name.
/// The manager can write none of the objects that these names come from.
pub async fn for_manager(client: &Client) -> kube::Result<[DynamicObject; 2]> {
    let mut names = Vec::new();
    for name in wanted(client).await? {
        let secret = Api::<Secret>::namespaced(client.clone(), SYSTEM_NAMESPACE).get_opt(&name).await?;
        names.extend((!is_airfields_own(&name, secret.as_ref())).then_some(name));
    }
    // A rule with no names would grant every Secret.
    let rule = json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": names, "verbs": ["get"]});
    let rules = Vec::from_iter((!names.is_empty()).then_some(rule));
    let (api_version, metadata) = (format!("{RBAC}/v1"), json!({"name": ROLE, "namespace": SYSTEM_NAMESPACE}));
    let role = json!({"apiVersion": api_version, "kind": "Role", "metadata": metadata, "rules": rules});
    let binding = json!({
        "apiVersion": api_version,
        "kind": "RoleBinding",
        "metadata": metadata,
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": ROLE},
        "subjects": [{"kind": "ServiceAccount", "namespace": SYSTEM_NAMESPACE, "name": MANAGER}],
    });
    Ok([role, binding].map(|object| manifests::object(&object)))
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
    Ok(pull_secrets.chain(specs.flat_map(|spec| manager::secrets_named_by(&spec))).collect())
}

/// The server's keys, a member's kubeconfig or a ServiceAccount's token.
fn is_airfields_own(name: &str, secret: Option<&Secret>) -> bool {
    let is_credential = |secret: &Secret| {
        secret.labels().contains_key(KUBECONFIG_LABEL)
            || secret.type_.as_deref() == Some("kubernetes.io/service-account-token")
    };
    name.starts_with("airfield-server") || name == "airfield-ca" || secret.is_some_and(is_credential)
}
