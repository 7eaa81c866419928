//! The roles to which the manager binds itself. `deploy/member/confinement.yaml` decides where it may.

use kube::Client;

use crate::reconcile::own_role::OwnRole;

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
    OwnRole { account: "airfield-manager", role }.bind(client, namespace).await
}
