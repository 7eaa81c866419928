//! The own control planes of Airfield's projects.

use std::sync::Arc;

use kube::api::DynamicObject;
use kube::{Config, ResourceExt};
use serde::Deserialize;

use super::objects::{Source, require_condition, secret_value};
use crate::api::hosting::{SERVICE_URL_KEY, kubeconfig_secret};
use crate::api::names::{CORE_GROUP, FLEET_API_VERSION, FLEET_GROUP, READ_ONLY, VERSION, is_dns_label};
use crate::api::project::OWN_CONTROL_PLANE;
use crate::multicluster::follow::{Collection, Objects};
use crate::multicluster::{Access, Unavailable};

/// From where project control planes are found and reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Watch the backing objects beside the control planes, and connect to each one directly.
    Internal,
    /// Watch the Projects of the front API, and connect through it.
    External,
}

const CONTROL_PLANE_READY: &str = "ControlPlaneReady";

/// The Projects of a hub, reached through their `proxy` subresource.
pub struct FleetProjects {
    pub hub: Arc<Config>,
    pub address: Option<String>,
}

impl Source for FleetProjects {
    fn kind(&self) -> &'static str {
        "Project"
    }

    fn objects(&self) -> Collection {
        Collection::new(FLEET_GROUP, &[VERSION], "projects")
    }

    fn admits(&self, project: &DynamicObject) -> bool {
        has_control_plane(project) && !project.annotations().contains_key(READ_ONLY)
    }

    fn access(&self, project: &DynamicObject, _: &Objects) -> Result<Access, Unavailable> {
        require_condition(project, CONTROL_PLANE_READY)?;
        let proxy = format!("{}/apis/{FLEET_API_VERSION}/projects/{{name}}/proxy", base_url(&self.hub));
        Ok(Access::trusted(self.hub.clone()).at(expand(self.address.as_ref().unwrap_or(&proxy), &project.name_any())?))
    }
}

/// The projects of one member, reached at their Services with the kubeconfig beside each control plane.
pub struct MemberProjects {
    pub address: Option<String>,
}

impl Source for MemberProjects {
    fn kind(&self) -> &'static str {
        "LocalProject"
    }

    fn objects(&self) -> Collection {
        Collection::new(CORE_GROUP, &[VERSION], "localprojects")
    }

    fn secrets(&self) -> Option<Collection> {
        let fields = Some(format!("metadata.name={}", kubeconfig_secret(OWN_CONTROL_PLANE)));
        Some(Collection { fields, ..Collection::new("", &["v1"], "secrets") })
    }

    fn admits(&self, project: &DynamicObject) -> bool {
        has_control_plane(project)
    }

    fn access(&self, project: &DynamicObject, secrets: &Objects) -> Result<Access, Unavailable> {
        require_condition(project, CONTROL_PLANE_READY)?;
        let (name, secret) = (project.name_any(), kubeconfig_secret(OWN_CONTROL_PLANE));
        let missing = Unavailable::no_credentials(format!("there is no Secret {name}/{secret}"));
        let secret = secrets.get(&(name.clone(), secret)).ok_or(missing)?;
        let server = match &self.address {
            Some(address) => expand(address, &name)?,
            None => String::from_utf8_lossy(&secret_value(secret, SERVICE_URL_KEY)?).into_owned(),
        };
        Ok(Access::kubeconfig(secret_value(secret, "value")?).at(server))
    }
}

fn has_control_plane(project: &DynamicObject) -> bool {
    project.data["spec"]["controlPlane"].is_object()
}

pub fn base_url(config: &Config) -> String {
    config.cluster_url.to_string().trim_end_matches('/').to_owned()
}

/// Puts a project's name into a URL. A name with a dot could choose another host.
pub fn expand(template: &str, project: &str) -> Result<String, Unavailable> {
    if !is_dns_label(project) {
        return Err(Unavailable::bad_kubeconfig("the project's name is not a DNS label, so it has no address"));
    }
    Ok(template.replace("{name}", project))
}
