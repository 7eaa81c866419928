//! Secrets that hold a kubeconfig.

use kube::api::DynamicObject;

use super::objects::{Source, labelled_secrets, secret_value};
use crate::multicluster::follow::{Collection, Objects};
use crate::multicluster::{Access, Unavailable};

pub const MULTICLUSTER_RUNTIME_LABEL: &str = "sigs.k8s.io/multicluster-runtime-kubeconfig";

pub struct KubeconfigSecrets {
    pub label: &'static str,
}

impl Source for KubeconfigSecrets {
    fn kind(&self) -> &'static str {
        "Secret"
    }

    fn objects(&self) -> Collection {
        labelled_secrets(format!("{}=true", self.label))
    }

    fn access(&self, secret: &DynamicObject, _: &Objects) -> Result<Access, Unavailable> {
        secret_value(secret, "kubeconfig").map(Access::kubeconfig)
    }
}
