//! ClusterProfiles of the cluster inventory API.

use std::collections::BTreeMap;

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::config::{Cluster, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::Value;

use super::objects::{Source, labelled_secrets, require_condition, secret_value};
use crate::multicluster::follow::{Collection, Objects};
use crate::multicluster::{Access, Unavailable, kubeconfig};

const CONSUMER_LABEL: &str = "x-k8s.io/cluster-inventory-consumer";
const PROFILE_LABEL: &str = "x-k8s.io/cluster-profile";

pub struct ClusterProfiles {
    pub consumer: String,
    /// The administrator's credential plugins, by access provider. A profile only picks among them.
    pub plugins: BTreeMap<String, ExecConfig>,
}

impl Source for ClusterProfiles {
    fn kind(&self) -> &'static str {
        "ClusterProfile"
    }

    fn objects(&self) -> Collection {
        Collection::new("multicluster.x-k8s.io", &["v1alpha1"], "clusterprofiles")
    }

    fn secrets(&self) -> Option<Collection> {
        Some(labelled_secrets(format!("{CONSUMER_LABEL}={}", self.consumer)))
    }

    fn access(&self, profile: &DynamicObject, secrets: &Objects) -> Result<Access, Unavailable> {
        require_condition(profile, "ControlPlaneHealthy")?;
        let name = profile.name_any();
        if let Some(secret) = secrets.values().find(|secret| secret.labels().get(PROFILE_LABEL) == Some(&name)) {
            return secret_value(secret, "Config").map(Access::kubeconfig);
        }
        ["accessProviders", "credentialProviders"]
            .into_iter()
            .filter_map(|field| profile.data["status"][field].as_array())
            .flatten()
            .find_map(|offer| Some(with_plugin(&offer["cluster"], self.plugins.get(offer["name"].as_str()?)?)))
            .unwrap_or_else(|| {
                Err(Unavailable::no_credentials(format!(
                    "no Secret has the labels {CONSUMER_LABEL}={} and {PROFILE_LABEL}={name}, \
                     and no access provider has a configured plugin",
                    self.consumer
                )))
            })
    }
}

fn with_plugin(cluster: &Value, plugin: &ExecConfig) -> Result<Access, Unavailable> {
    let malformed = || Unavailable::bad_kubeconfig("the access provider's cluster is malformed");
    let cluster = Cluster::deserialize(cluster).map_err(|_| malformed())?;
    let mut config = kubeconfig::anonymous(cluster.clone())?;
    let mut plugin = ExecConfig { interactive_mode: Some(ExecInteractiveMode::Never), ..plugin.clone() };
    if plugin.provide_cluster_info {
        plugin.cluster =
            Some((&Cluster { certificate_authority: None, ..cluster }).try_into().map_err(|_| malformed())?);
    }
    config.auth_info.exec = Some(plugin);
    Ok(Access::trusted(config))
}
