//! Milo's project control planes, which all accept the credentials that list them.

use std::sync::Arc;

use kube::api::DynamicObject;
use kube::{Config, ResourceExt};

use super::objects::{Source, require_condition};
use super::projects::{Mode, base_url, expand};
use crate::multicluster::follow::{Collection, Objects};
use crate::multicluster::{Access, Unavailable};

const SERVICE: &str = "https://milo-apiserver.project-{name}.svc.cluster.local:6443";
const PATH: &str = "/apis/resourcemanager.miloapis.com/v1alpha1/projects/{name}/control-plane";

pub struct MiloProjects {
    pub mode: Mode,
    pub front: Arc<Config>,
    pub address: Option<String>,
}

impl Source for MiloProjects {
    fn kind(&self) -> &'static str {
        match self.mode {
            Mode::Internal => "Milo ProjectControlPlane",
            Mode::External => "Milo Project",
        }
    }

    fn objects(&self) -> Collection {
        match self.mode {
            Mode::Internal => Collection::new("infrastructure.miloapis.com", &["v1alpha1"], "projectcontrolplanes"),
            Mode::External => Collection::new("resourcemanager.miloapis.com", &["v1alpha1"], "projects"),
        }
    }

    fn access(&self, project: &DynamicObject, _: &Objects) -> Result<Access, Unavailable> {
        let (ready, address) = match self.mode {
            Mode::Internal => ("ControlPlaneReady", SERVICE.to_owned()),
            Mode::External => ("Ready", base_url(&self.front) + PATH),
        };
        require_condition(project, ready)?;
        let server = expand(self.address.as_ref().unwrap_or(&address), &project.name_any())?;
        Ok(Access::trusted(self.front.clone()).at(server))
    }
}
