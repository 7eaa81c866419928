//! What the deletion of an AirfieldControlPlane means. Only that of its Cluster, asked for by itself, destroys anything.

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Client, CustomResourceExt, ResourceExt};
use serde_json::json;

use super::cluster::{Cluster, is_paused};
use super::hub::{ControlPlane, Hub, Remote, Sighting};
use super::ownership::{Owner, Ownership};
use super::problem::Problem;
use crate::api::cluster_api::AirfieldControlPlane;
use crate::api::partial_spec::GUARDS;
use crate::reconcile::is_deleting;

const DELETE_FOR_MOVE: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";

#[derive(Debug, PartialEq)]
pub enum Step {
    Pause,
    Keep,
    /// Let the object go, and leave the control plane running.
    Release,
    Delete,
}

/// `is_swept` says that the namespace or a CRD is being deleted, and the object with it.
pub fn step(object: &AirfieldControlPlane, cluster: Option<&Cluster>, is_swept: bool) -> Step {
    let is_moved = object.annotations().contains_key(DELETE_FOR_MOVE)
        || cluster.is_some_and(|cluster| cluster.annotations().contains_key(DELETE_FOR_MOVE));
    if is_deleting(object) && (is_swept || is_moved || cluster.is_none_or(Cluster::is_abandoned)) {
        Step::Release
    } else if is_paused(object, cluster) {
        Step::Pause
    } else if is_deleting(object) && cluster.is_some_and(Cluster::waits_for_control_plane_deletion) {
        Step::Delete
    } else {
        // Also when deleted before its Cluster, so that the order in a file does not decide what `kubectl delete` does.
        Step::Keep
    }
}

/// Ask after reading the Cluster: whatever swept that away was marked before it.
pub async fn is_swept(client: &Client, namespace: &str) -> kube::Result<bool> {
    let (namespaces, crds) =
        (Api::<Namespace>::all(client.clone()), Api::<CustomResourceDefinition>::all(client.clone()));
    let (namespace, ours, theirs) = tokio::try_join!(
        namespaces.get_metadata_opt(namespace),
        crds.get_metadata_opt(AirfieldControlPlane::crd_name()),
        crds.get_metadata_opt(Cluster::crd_name()),
    )?;
    Ok(namespace.as_ref().is_none_or(is_deleting)
        || [ours, theirs].iter().any(|it| it.as_ref().is_none_or(is_deleting)))
}

/// The control plane that is left to delete.
pub async fn remaining(hub: &Hub, remote: &Remote, owner: &Owner) -> Result<Option<ControlPlane>, Problem> {
    match remote.get().await {
        Ok(Sighting { stale: Some(problem), .. }) => Err(problem),
        Ok(Sighting { plane, .. }) => {
            Ok(plane
                .filter(|plane| matches!(owner.judge(Some(&plane.metadata)), Ownership::Ours | Ownership::Inherited)))
        }
        Err(Problem::NoAccess { .. })
            if !owner.has_had_a_control_plane() || !hub.has_project(&remote.key.namespace).await? =>
        {
            Ok(None)
        }
        Err(problem) => Err(problem),
    }
}

/// Sends only the fields that guard the data, so that no refusal of another field holds them back.
pub async fn apply_guards(
    remote: &Remote,
    object: &AirfieldControlPlane,
    plane: &ControlPlane,
) -> Result<ControlPlane, Problem> {
    let mut spec = object.spec.named.clone();
    spec.retain(|name, value| GUARDS.contains(&name.as_str()) && plane.field(name) != value);
    if spec.is_empty() {
        return Ok(plane.clone());
    }
    remote.merge(&json!({"metadata": {"resourceVersion": plane.resource_version()}, "spec": spec})).await
}

pub async fn delete(remote: &Remote, object: &AirfieldControlPlane, plane: &ControlPlane) -> Result<(), Problem> {
    if is_deleting(plane) {
        return Ok(());
    }
    let plane = &apply_guards(remote, object, plane).await?;
    if plane.field("deletionProtection") == true {
        return Err(Problem::Protected);
    }
    remote.delete(plane).await
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value};

    use super::Step::*;
    use super::*;

    /// From words such as "deleted paused".
    fn with<K: serde::de::DeserializeOwned>(state: &str) -> K {
        let mut metadata = json!({"finalizers": ["cluster.cluster.x-k8s.io"]});
        let reason =
            if state.contains("early") { "WaitingForWorkersDeletion" } else { "WaitingForControlPlaneDeletion" };
        let status = json!({"conditions": [{"type": "Deleting", "status": "True", "reason": reason}]});
        for word in state.split_whitespace() {
            match word {
                "deleted" => metadata["deletionTimestamp"] = "2027-01-01T00:00:00Z".into(),
                "moved" => metadata["annotations"][DELETE_FOR_MOVE] = Value::from(""),
                "annotated" => metadata["annotations"]["cluster.x-k8s.io/paused"] = Value::from(""),
                "abandoned" => metadata["finalizers"] = json!([]),
                _ => {}
            }
        }
        from_value(json!({"metadata": metadata, "status": status, "spec": {"project": "shop", "paused": state.contains("paused")}}))
            .unwrap()
    }

    #[test]
    fn only_the_deletion_of_a_cluster_by_itself_deletes() {
        for (object, cluster, is_swept, expected) in [
            ("deleted", Some("deleted"), false, Delete),
            ("", Some("deleted"), false, Keep),
            ("deleted", Some(""), false, Keep),
            ("deleted", Some("deleted early"), false, Keep),
            ("deleted", Some("deleted early abandoned"), false, Release),
            ("deleted", None, false, Release),
            ("deleted", Some("deleted"), true, Release),
            ("deleted", Some("paused"), true, Release),
            ("deleted moved", Some("deleted"), false, Release),
            ("deleted", Some("deleted moved"), false, Release),
            ("deleted", Some("deleted paused"), false, Pause),
            ("deleted annotated", Some("deleted"), false, Pause),
            ("annotated", None, false, Pause),
            ("paused", Some(""), false, Keep),
        ] {
            let found = step(&with(object), cluster.map(with).as_ref(), is_swept);
            assert_eq!(found, expected, "{object:?} of {cluster:?}");
        }
    }
}
