//! The parts of a spec that a control plane's data depends on.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::api::control_plane::ControlPlaneSpec;

/// Retained data can be served, or destroyed, only by a control plane with an equal layout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Layout {
    pub datastore: Datastore,
    pub service_cidr: String,
    pub dns_domain: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Datastore {
    Own { replicas: i32 },
    External { prefix: Option<String> },
}

impl Layout {
    pub fn of(spec: &ControlPlaneSpec) -> Self {
        let datastore = match &spec.datastore.external {
            Some(external) => Datastore::External { prefix: external.prefix.clone() },
            None => Datastore::Own { replicas: spec.datastore.replicas },
        };
        Self { datastore, service_cidr: spec.network.service_cidr.clone(), dns_domain: spec.network.dns_domain.clone() }
    }
}

/// For messages only.
impl fmt::Display for Layout {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.datastore {
            Datastore::Own { replicas } => write!(out, "datastore.replicas {replicas}")?,
            Datastore::External { prefix: Some(prefix) } => write!(out, "an external etcd with prefix {prefix}")?,
            Datastore::External { prefix: None } => write!(out, "an external etcd with the default prefix")?,
        }
        write!(out, ", serviceCIDR {} and dnsDomain {}", self.service_cidr, self.dns_domain)
    }
}
