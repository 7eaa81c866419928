//! Which object a ControlPlane belongs to. No I/O.
//!
//! The ControlPlane names its owner in an annotation, and the owner keeps a copy of it. `clusterctl move` gives the owner
//! a new UID but keeps that copy, so the moved object takes over, and one that is left behind can do no harm.

use kube::ResourceExt;
use kube::api::ObjectMeta;

use crate::api::cluster_api::AirfieldControlPlane;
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
    /// It has been annotated for this Cluster.
    Offered,
    Foreign,
    /// It was ours, and is gone.
    Lost,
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
        if annotation(OWNER).is_some_and(|id| *id == self.id || Some(id) == self.noted.as_ref()) {
            Ownership::Ours
        } else if annotation(ADOPT_BY) == Some(&self.cluster.to_string()) {
            Ownership::Offered
        } else {
            Ownership::Foreign
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::Ownership::*;
    use super::*;

    fn judged(namespace: &str, uid: &str, noted: &str, plane: Value) -> Ownership {
        let object = json!({"metadata": {"uid": uid, "annotations": {OWNER: noted}}, "spec": {"project": "shop"}});
        let plane: Option<ObjectMeta> = plane.is_object().then(|| from_value(json!({"annotations": plane})).unwrap());
        Owner::new(&from_value(object).unwrap(), Key::new(namespace, "web")).judge(plane.as_ref())
    }

    #[test]
    fn a_moved_object_takes_over_and_the_one_left_behind_loses() {
        assert_eq!(judged("team", "moved", "team/web/first", json!({OWNER: "team/web/first"})), Ours);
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
    fn what_is_lost_is_not_new() {
        assert_eq!(judged("team", "first", "team/web/first", Value::Null), Lost);
        assert_eq!(judged("team", "first", "team/webshop/first", Value::Null), New);
    }
}
