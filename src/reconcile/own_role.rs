//! Airfield's accounts have no rights in a namespace until they bind themselves to a role there.
//!
//! Admission policies in `deploy/` decide where they may.

use std::time::Duration;

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use k8s_openapi::api::rbac::v1::RoleBinding;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use tokio::time::{Instant, sleep};

use super::manifest::{ensure, named};
use super::rbac::{role_binding, role_ref, service_account};
use crate::api::names::SYSTEM_NAMESPACE;

/// Admission and authorization learn of new objects through caches.
const MAX_CACHE_LAG: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(20);

/// A ServiceAccount of the system namespace, and a ClusterRole that lets it read Secrets.
#[derive(Clone, Copy)]
pub struct OwnRole {
    pub account: &'static str,
    pub role: &'static str,
}

impl OwnRole {
    /// Returns once the rights hold in `namespace`. The binding has the account's name.
    pub async fn bind(self, client: &Client, namespace: &str) -> kube::Result<()> {
        let subjects = vec![service_account(SYSTEM_NAMESPACE, self.account)];
        let binding = role_binding(named(namespace, self.account), role_ref("ClusterRole", self.role), subjects);
        let deadline = Instant::now() + MAX_CACHE_LAG;
        loop {
            let late = Instant::now() >= deadline;
            match ensure(client, &binding).await {
                // Past the deadline, the caller's own request names what is refused.
                Ok(()) if late || holds(client, namespace).await? => return Ok(()),
                Ok(()) => {}
                Err(kube::Error::Api(status)) if status.code == 404 && !late => {}
                // A client with other credentials may have been given the rights in another way.
                Err(kube::Error::Api(status)) if status.is_forbidden() && holds(client, namespace).await? => {
                    return Ok(());
                }
                Err(error) => return Err(error),
            }
            sleep(POLL).await;
        }
    }

    /// The namespaces in which it has been bound.
    pub async fn namespaces(self, client: &Client) -> kube::Result<Vec<String>> {
        let named = ListParams::default().fields(&format!("metadata.name={}", self.account));
        let bindings = Api::<RoleBinding>::all(client.clone()).list(&named).await?.into_iter();
        Ok(bindings.filter(|it| it.role_ref.name == self.role).filter_map(|it| it.namespace()).collect())
    }
}

async fn holds(client: &Client, namespace: &str) -> kube::Result<bool> {
    let mut review = SelfSubjectAccessReview::default();
    review.spec.resource_attributes = Some(ResourceAttributes {
        namespace: Some(namespace.to_owned()),
        resource: Some("secrets".to_owned()),
        verb: Some("get".to_owned()),
        ..ResourceAttributes::default()
    });
    let answer = Api::all(client.clone()).create(&Default::default(), &review).await?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}
