//! The manager has no rights in a namespace until it binds itself to a role there.
//!
//! `deploy/member/confinement.yaml` decides where it may.

use std::time::Duration;

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use kube::{Api, Client};
use tokio::time::{Instant, sleep};

use crate::api::names::SYSTEM_NAMESPACE;
use crate::reconcile::manifest::{ensure, named};
use crate::reconcile::rbac::{role_binding, role_ref, service_account};

const ACCOUNT: &str = "airfield-manager";
/// The member's admission and authorization learn of new objects through caches.
const MAX_CACHE_LAG: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub enum ManagerRole {
    Project,
    /// For the namespace of a control plane, or of a project's Jobs.
    Hosting,
}

/// Returns once the rights hold in `namespace`.
pub async fn bind_manager_role(client: &Client, namespace: &str, role: ManagerRole) -> kube::Result<()> {
    let role = match role {
        ManagerRole::Project => "airfield-manager-project",
        ManagerRole::Hosting => "airfield-manager-hosting",
    };
    let subjects = vec![service_account(SYSTEM_NAMESPACE, ACCOUNT)];
    let binding = role_binding(named(namespace, ACCOUNT), role_ref("ClusterRole", role), subjects);
    let deadline = Instant::now() + MAX_CACHE_LAG;
    loop {
        let late = Instant::now() >= deadline;
        match ensure(client, &binding).await {
            // Past the deadline, the caller's own request names what is refused.
            Ok(()) if late || holds(client, namespace).await? => return Ok(()),
            Ok(()) => {}
            Err(kube::Error::Api(status)) if status.code == 404 && !late => {}
            Err(error) => return Err(error),
        }
        sleep(POLL).await;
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
