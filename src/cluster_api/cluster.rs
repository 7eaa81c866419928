//! The parts of Cluster API's Cluster that the provider reads. No I/O.

use kube::{CustomResource, Resource, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::problem::Problem;
use crate::api::cluster_api::AirfieldControlPlane;
use crate::api::conditions::{self, Condition};
use crate::api::control_plane::{ApiEndpoint, DELETING};
use crate::reconcile::{has_finalizer, is_deleting};

const FINALIZER: &str = "cluster.cluster.x-k8s.io";
const PAUSED: &str = "cluster.x-k8s.io/paused";

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(group = "cluster.x-k8s.io", version = "v1beta2", kind = "Cluster", namespaced, schema = "disabled")]
#[kube(status = "ClusterStatus")]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterSpec {
    paused: bool,
    control_plane_ref: Reference,
    control_plane_endpoint: Endpoint,
    cluster_network: Network,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reference {
    api_group: String,
    kind: String,
    name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Endpoint {
    host: Option<String>,
    port: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Network {
    services: Ranges,
    pods: Ranges,
    service_domain: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Ranges {
    cidr_blocks: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterStatus {
    conditions: Vec<Condition>,
}

impl Cluster {
    /// Whether Cluster API has come to the control plane in deleting it. Its hooks and the workers come first.
    pub fn waits_for_control_plane_deletion(&self) -> bool {
        let deleting = self.status.as_ref().and_then(|status| conditions::find(&status.conditions, DELETING));
        is_deleting(self) && deleting.is_some_and(|it| it.reason == "WaitingForControlPlaneDeletion".into())
    }

    /// Whether it is being deleted without Cluster API, as after someone has removed its finalizer.
    pub fn is_abandoned(&self) -> bool {
        is_deleting(self) && !has_finalizer(self, FINALIZER)
    }

    pub fn asks_the_same(&self, other: &Self) -> bool {
        let deletion = |it: &Self| (is_deleting(it), it.waits_for_control_plane_deletion());
        self.spec == other.spec && deletion(self) == deletion(other)
    }

    /// The name of its AirfieldControlPlane, if it has one.
    pub fn control_plane(&self) -> Option<&str> {
        let Reference { api_group, kind, name } = &self.spec.control_plane_ref;
        (*api_group == AirfieldControlPlane::group(&()) && *kind == AirfieldControlPlane::kind(&())).then_some(name)
    }

    pub fn endpoint(&self) -> Option<ApiEndpoint> {
        let Endpoint { host, port } = self.spec.control_plane_endpoint.clone();
        Some(ApiEndpoint { host: host?, port: port? })
    }

    /// The fields of a control plane's `spec.network` that it gives.
    pub fn network(&self) -> Result<Map<String, Value>, Problem> {
        let Network { services, pods, service_domain } = &self.spec.cluster_network;
        let mut fields = Map::from_iter(service_domain.as_deref().map(|it| ("dnsDomain".to_owned(), it.into())));
        for (theirs, ranges, ours) in [("services", services, "serviceCIDR"), ("pods", pods, "podCIDR")] {
            match ranges.cidr_blocks.as_slice() {
                [] => {}
                [one] => fields.extend([(ours.to_owned(), one.as_str().into())]),
                _ => return Err(Problem::SeveralRanges(theirs)),
            }
        }
        Ok(fields)
    }
}

pub fn is_paused(object: &AirfieldControlPlane, cluster: Option<&Cluster>) -> bool {
    object.annotations().contains_key(PAUSED) || cluster.is_some_and(|cluster| cluster.spec.paused)
}
