//! What is written to the ControlPlane, and what is written back from it. No I/O.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::hub::ControlPlane;
use super::ownership::{ADOPT_BY, OWNER, Owner, Ownership};
use super::problem::Problem;
use crate::api::cluster_api::AirfieldControlPlane;
use crate::api::control_plane::ApiEndpoint;
use crate::api::names::FLEET_API_VERSION;
use crate::api::partial_spec::GUARDS;
use crate::reconcile::manifest::{covers, fingerprint, to_json};

/// Annotation with the fingerprint of the last apply. It reveals fields that have since been dropped.
const APPLIED: &str = "airfield.dev/cluster-api-applied";
/// An apply at a version that no object has creates one, and conflicts with one that has come meanwhile.
const ONLY_CREATE: &str = "1";
const REPLICAS: &str = "replicas";

/// The apply that the control plane needs, if any.
pub fn to_apply(
    object: &AirfieldControlPlane,
    cluster: &Cluster,
    owner: &Owner,
    plane: Option<&ControlPlane>,
) -> Result<Option<Value>, Problem> {
    let mut spec = object.spec.named.clone();
    spec.extend(Some(cluster.network()?).filter(|it| !it.is_empty()).map(|it| ("network".to_owned(), it.into())));
    for field in GUARDS.into_iter().chain([REPLICAS]) {
        if let Some(kept) = plane.and_then(|plane| plane.spec.fields.get(field)) {
            spec.entry(field).or_insert_with(|| kept.clone());
        }
    }
    let mut metadata = json!({"name": owner.cluster.name, "annotations": {OWNER: owner.id}});
    if !object.spec.labels.is_empty() {
        metadata["labels"] = to_json(&object.spec.labels);
    }
    if owner.judge(plane.map(|plane| &plane.metadata)) == Ownership::Offered {
        // This uses the offer up in the same write. The next apply removes the annotation.
        metadata["annotations"][ADOPT_BY] = "".into();
    }
    let mut manifest =
        json!({"apiVersion": FLEET_API_VERSION, "kind": "ControlPlane", "metadata": metadata, "spec": spec});
    manifest["metadata"]["annotations"][APPLIED] = fingerprint(&manifest).into();
    if plane.is_some_and(|plane| covers(&to_json(plane), &manifest)) {
        return Ok(None);
    }
    let version = plane.and_then(ResourceExt::resource_version);
    manifest["metadata"]["resourceVersion"] = version.as_deref().unwrap_or(ONLY_CREATE).into();
    Ok(Some(manifest))
}

/// The merge patch that the object needs, if any. The scale subresource fails without `spec.replicas`.
pub fn to_write_back(object: &AirfieldControlPlane, plane: &ControlPlane) -> Option<Value> {
    let mut patch = json!({
        "metadata": {"resourceVersion": object.resource_version(), "annotations": {OWNER: plane.annotations().get(OWNER)}},
        "spec": {REPLICAS: object.spec.named.get(REPLICAS).unwrap_or(plane.field(REPLICAS))},
    });
    if let Some(endpoint) = endpoint(plane) {
        patch["spec"]["controlPlaneEndpoint"] = to_json(endpoint);
    }
    (!covers(&to_json(object), &patch)).then_some(patch)
}

/// The Cluster copies the endpoint only once. Returns the new one if that copy has become out of date.
pub fn moved_endpoint<'a>(
    object: &AirfieldControlPlane,
    cluster: &Cluster,
    plane: &'a ControlPlane,
) -> Option<&'a ApiEndpoint> {
    let copy = cluster.endpoint().filter(|theirs| Some(theirs) == object.spec.control_plane_endpoint.as_ref())?;
    endpoint(plane).filter(|ours| **ours != copy)
}

/// Workers join the Cluster's endpoint, which an infrastructure provider or a user may have set.
pub fn check_endpoint(cluster: &Cluster, plane: &ControlPlane) -> Result<(), Problem> {
    let (Some(theirs), Some(ours)) = (cluster.endpoint(), endpoint(plane)) else { return Ok(()) };
    let serves = |name: &str| match name.strip_prefix("*.") {
        Some(domain) => theirs.host.split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(domain)),
        None => name.eq_ignore_ascii_case(&theirs.host),
    };
    let mut extra = plane.field("apiServer")["extraSANs"].as_array().into_iter().flatten().filter_map(Value::as_str);
    // A gateway routes no other name, and it may be the default.
    let takes_other_names = plane.field("serviceType").as_str().is_some_and(|it| it != "Shared");
    match theirs == *ours || takes_other_names && extra.any(serves) {
        true => Ok(()),
        false => Err(Problem::EndpointMismatch { theirs: theirs.url(), ours: ours.url() }),
    }
}

fn endpoint(plane: &ControlPlane) -> Option<&ApiEndpoint> {
    plane.status.as_ref()?.control_plane_endpoint.as_ref()
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;

    use super::*;
    use crate::reconcile::Key;

    fn with_spec<K: DeserializeOwned>(spec: Value) -> K {
        let status = json!({"controlPlaneEndpoint": {"host": "new.test", "port": 443}});
        serde_json::from_value(json!({"metadata": {"resourceVersion": "7"}, "spec": spec, "status": status})).unwrap()
    }

    fn applied(named: Value, cluster: Value, plane: Option<&ControlPlane>) -> Result<Option<Value>, Problem> {
        let object = with_spec(named);
        to_apply(&object, &with_spec(cluster), &Owner::new(&object, Key::new("team", "web")), plane)
    }

    #[test]
    fn the_network_comes_from_the_cluster_and_a_second_range_is_refused() {
        let named = json!({"project": "shop", "version": "v1.34.3", "controlPlaneEndpoint": {"host": "a", "port": 1}});
        let network =
            |pods: &[&str]| json!({"clusterNetwork": {"pods": {"cidrBlocks": pods}, "serviceDomain": "web.test"}});
        assert_eq!(
            applied(named.clone(), network(&["10.1.0.0/16"]), None).unwrap().unwrap()["spec"],
            json!({"version": "v1.34.3", "network": {"podCIDR": "10.1.0.0/16", "dnsDomain": "web.test"}})
        );
        assert_eq!(applied(named, network(&["10.1.0.0/16", "fd00::/56"]), None), Err(Problem::SeveralRanges("pods")));
    }

    #[test]
    fn a_dropped_field_goes_but_the_guards_and_the_replicas_stay() {
        let kept = json!({"replicas": 3, "deletionPolicy": "Retain", "deletionProtection": true});
        let mut named = json!({"project": "shop", "paused": true});
        json_patch::merge(&mut named, &kept);
        let plane = serde_json::from_value(applied(named.clone(), json!({}), None).unwrap().unwrap()).unwrap();
        assert_eq!(applied(named, json!({}), Some(&plane)), Ok(None));
        assert_eq!(applied(json!({"project": "shop"}), json!({}), Some(&plane)).unwrap().unwrap()["spec"], kept);
    }

    #[test]
    fn a_new_address_replaces_only_the_copy_of_the_old_one() {
        let at = |host| json!({"project": "shop", "controlPlaneEndpoint": {"host": host, "port": 443}});
        let plane = with_spec(json!({"serviceType": "LoadBalancer", "apiServer": {"extraSANs": ["*.front.test"]}}));
        let shared = with_spec(json!({"apiServer": {"extraSANs": ["*.front.test"]}}));
        assert!(check_endpoint(&with_spec(at("a.front.test")), &shared).is_err());
        for (host, is_replaced, fits) in [
            ("old.test", true, false),
            ("new.test", false, true),
            ("a.front.test", false, true),
            ("infra.test", false, false),
        ] {
            let cluster = with_spec(at(host));
            assert_eq!(moved_endpoint(&with_spec(at("old.test")), &cluster, &plane).is_some(), is_replaced, "{host}");
            assert_eq!(check_endpoint(&cluster, &plane).is_ok(), fits, "{host}");
        }
    }
}
