//! The manager has no rights in a namespace until it binds itself to a role there.
//!
//! `deploy/member/confinement.yaml` decides where it may.

use std::time::Duration;

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use kube::{Api, Client};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::api::names::SYSTEM_NAMESPACE;
use crate::reconcile::manifest::ensure;

const ACCOUNT: &str = "airfield-manager";
/// The member's admission and authorization learn of new objects through caches.
const CACHES_MAY_LAG: Duration = Duration::from_secs(5);
const ASK_AGAIN: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub enum Footing {
    Project,
    /// The namespace of a control plane, or of a project's Jobs.
    Hosting,
}

impl Footing {
    /// Returns once the rights hold in `namespace`.
    pub async fn gain(self, client: &Client, namespace: &str) -> kube::Result<()> {
        let role = match self {
            Self::Project => "airfield-manager-project",
            Self::Hosting => "airfield-manager-hosting",
        };
        let binding = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "RoleBinding",
            "metadata": {"name": ACCOUNT, "namespace": namespace},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "namespace": SYSTEM_NAMESPACE, "name": ACCOUNT}],
        });
        let deadline = Instant::now() + CACHES_MAY_LAG;
        loop {
            let late = Instant::now() >= deadline;
            match ensure(client, &binding).await {
                // Past the deadline, the caller's own request names what is refused.
                Ok(()) if late || holds(client, namespace).await? => return Ok(()),
                Ok(()) => {}
                Err(kube::Error::Api(status)) if status.code == 404 && !late => {}
                Err(error) => return Err(error),
            }
            sleep(ASK_AGAIN).await;
        }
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
