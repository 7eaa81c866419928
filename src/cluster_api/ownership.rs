//! Which object a ControlPlane belongs to. No I/O.
//!
//! The ControlPlane names its owner in an annotation, and the owner keeps a copy of it. `clusterctl move` gives the owner
//! a new UID but keeps that copy, so the moved object takes over, and one that is left behind can do no harm.

use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use crate::api::cluster_api::{AirfieldControlPlane, CLUSTER_NAME_LABEL};
use crate::api::names::is_dns_name;
use crate::reconcile::Key;

/// Annotation of both objects: `NAMESPACE/CLUSTER/UID`, with the UID of the AirfieldControlPlane.
pub const OWNER: &str = "airfield.dev/cluster-api-owner";
/// Annotation of a ControlPlane: the `NAMESPACE/CLUSTER` that may take it over, once.
pub const ADOPT_BY: &str = "airfield.dev/adopt-by";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ownership {
    /// There is no ControlPlane, and there never was.
    New,
    Ours,
    /// It belongs to the object that this one was moved or restored from.
    Inherited,
    /// It has been annotated for this Cluster.
    Offered,
    Foreign,
    /// It was ours, and is gone.
    Lost,
}

/// The Cluster that has made a control plane with this object keeps it, even if a second one names the object too.
pub fn cluster_name(object: &AirfieldControlPlane) -> Option<&str> {
    let noted = object.annotations().get(OWNER).and_then(|id| id.split_once('/')?.1.split_once('/'));
    let own = noted.filter(|(_, uid)| Some(*uid) == object.metadata.uid.as_deref()).map(|(cluster, _)| cluster);
    own.or(object.labels().get(CLUSTER_NAME_LABEL).map(String::as_str)).filter(|name| is_dns_name(name))
}

pub struct Owner {
    pub cluster: Key,
    /// The value of [`OWNER`] for this object.
    pub id: String,
    /// What the object has noted, unless that came with the manifest of another Cluster.
    noted: Option<String>,
}

impl Owner {
    pub fn new(object: &AirfieldControlPlane, cluster: Key) -> Self {
        let prefix = format!("{cluster}/");
        let noted = object.annotations().get(OWNER).filter(|id| id.starts_with(&prefix)).cloned();
        Self { cluster, id: prefix + &object.uid().unwrap_or_default(), noted }
    }

    pub fn has_had_a_control_plane(&self) -> bool {
        self.noted.is_some()
    }

    pub fn judge(&self, plane: Option<&ObjectMeta>) -> Ownership {
        let Some(plane) = plane else { return if self.noted.is_some() { Ownership::Lost } else { Ownership::New } };
        let annotation = |key| plane.annotations.as_ref()?.get(key);
        if annotation(OWNER) == Some(&self.id) {
            Ownership::Ours
        } else if self.noted.is_some() && annotation(OWNER) == self.noted.as_ref() {
            Ownership::Inherited
        } else if annotation(ADOPT_BY) == Some(&self.cluster.to_string()) {
            Ownership::Offered
        } else {
            Ownership::Foreign
        }
    }

    /// The merge patch for what is inherited. An offer goes too, or the former owner would take it.
    pub fn takeover(&self, plane: &ObjectMeta) -> Value {
        let mut annotations = json!({OWNER: self.id});
        if plane.annotations.as_ref().and_then(|all| all.get(ADOPT_BY)) == Some(&self.cluster.to_string()) {
            annotations[ADOPT_BY] = Value::Null;
        }
        json!({"metadata": {"resourceVersion": plane.resource_version, "annotations": annotations}})
    }
}

#[cfg(test)]
mod tests {
    use serde_json::from_value;

    use super::Ownership::*;
    use super::*;

    fn judged(namespace: &str, uid: &str, noted: &str, plane: Value) -> Ownership {
        let object = json!({"metadata": {"uid": uid, "annotations": {OWNER: noted}}, "spec": {"project": "shop"}});
        let plane: Option<ObjectMeta> = plane.is_object().then(|| from_value(json!({"annotations": plane})).unwrap());
        Owner::new(&from_value(object).unwrap(), Key::new(namespace, "web")).judge(plane.as_ref())
    }

    #[test]
    fn a_moved_object_takes_over_and_the_one_left_behind_loses() {
        assert_eq!(judged("team", "moved", "team/web/first", json!({OWNER: "team/web/first"})), Inherited);
        assert_eq!(judged("team", "moved", "team/web/first", json!({OWNER: "team/web/moved"})), Ours);
        assert_eq!(judged("team", "first", "team/web/first", json!({OWNER: "team/web/moved"})), Foreign);
    }

    #[test]
    fn neither_a_name_nor_a_copied_manifest_adopts() {
        assert_eq!(judged("team", "second", "", json!({})), Foreign);
        assert_eq!(judged("team", "second", "", json!({OWNER: "team/web/first"})), Foreign);
        assert_eq!(judged("other", "copy", "team/web/first", json!({OWNER: "team/web/first"})), Foreign);
        assert_eq!(judged("other", "second", "", json!({ADOPT_BY: "team/web"})), Foreign);
        assert_eq!(judged("team", "second", "", json!({OWNER: "team/web/first", ADOPT_BY: "team/web"})), Offered);
    }

    #[test]
    fn an_object_stays_with_its_cluster_and_a_takeover_ends_an_offer() {
        let object = |noted: &str| {
            let metadata = json!({"uid": "own", "labels": {CLUSTER_NAME_LABEL: "copy"}, "annotations": {OWNER: noted}});
            from_value(json!({"metadata": metadata, "spec": {"project": "shop"}})).unwrap()
        };
        assert_eq!(cluster_name(&object("team/web/own")), Some("web"));
        assert_eq!(cluster_name(&object("team/web/other")), Some("copy"));
        let plane = from_value(json!({"annotations": {ADOPT_BY: "team/web"}})).unwrap();
        let patch = Owner::new(&object(""), Key::new("team", "web")).takeover(&plane);
        assert_eq!(patch["metadata"]["annotations"], json!({OWNER: "team/web/own", ADOPT_BY: null}));
    }

    #[test]
    fn what_is_lost_is_not_new() {
        assert_eq!(judged("team", "first", "team/web/first", Value::Null), Lost);
        assert_eq!(judged("team", "first", "team/webshop/first", Value::Null), New);
    }
}
