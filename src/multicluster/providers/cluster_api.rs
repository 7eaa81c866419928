//! Cluster API's Clusters.

use kube::ResourceExt;
use kube::api::DynamicObject;

use super::objects::{Source, condition, labelled_secrets, secret_beside, secret_value};
use crate::api::cluster_api::CLUSTER_NAME_LABEL;
use crate::multicluster::follow::{Collection, Objects};
use crate::multicluster::{Access, Unavailable};

const AVAILABLE: &str = "ControlPlaneAvailable";

pub struct ClusterApi;

impl Source for ClusterApi {
    fn kind(&self) -> &'static str {
        "Cluster"
    }

    fn objects(&self) -> Collection {
        Collection::new("cluster.x-k8s.io", &["v1beta2", "v1beta1"], "clusters")
    }

    fn secrets(&self) -> Option<Collection> {
        Some(labelled_secrets(CLUSTER_NAME_LABEL.to_owned()))
    }

    fn access(&self, cluster: &DynamicObject, secrets: &Objects) -> Result<Access, Unavailable> {
        let status = &cluster.data["status"];
        if status["initialization"]["controlPlaneInitialized"] != true && status["controlPlaneReady"] != true {
            return Err(Unavailable::not_ready("the Cluster's control plane is not initialized"));
        }
        // Not v1beta1's ControlPlaneReady, which is also False while a serving control plane rolls out.
        if condition(status, AVAILABLE).or(condition(&status["v1beta2"], AVAILABLE)) == Some("False") {
            return Err(Unavailable::not_ready(format!("the Cluster's condition {AVAILABLE} is False")));
        }
        let name = format!("{}-kubeconfig", cluster.name_any());
        let secret = secret_beside(cluster, &name, secrets).ok_or_else(|| {
            Unavailable::no_credentials(format!("there is no Secret {name} with the label {CLUSTER_NAME_LABEL}"))
        })?;
        secret_value(secret, "value").map(Access::kubeconfig)
    }
}
