//! The providers that ship, as settings.

use kube::Config;
use serde::Deserialize;

use super::Provider;
use super::objects::{ObjectProvider, Source};
use super::secrets::{KubeconfigSecrets, MULTICLUSTER_RUNTIME_LABEL};
use crate::api::names::{KUBECONFIG_LABEL, is_dns_label};
use crate::multicluster::{Connection, Error};

/// One provider. In a file, the field `type` names the variant, beside the variant's own fields.
#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "type", deny_unknown_fields)]
#[non_exhaustive]
pub enum ProviderConfig {
    /// Secrets labelled `fleet.airfield.dev/kubeconfig=true`, with the key `kubeconfig`.
    Secrets(Scope),
    /// Secrets labelled `sigs.k8s.io/multicluster-runtime-kubeconfig=true`, with the key `kubeconfig`.
    MulticlusterRuntime(Scope),
}

/// Which namespaced objects count as sources.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scope {
    /// Where to look; if empty, in the home namespace. There is no wildcard: whoever can write to one of these
    /// namespaces can add a cluster.
    pub namespaces: Vec<String>,
    /// A label selector, as for `kubectl get -l`.
    pub selector: Option<String>,
}

impl ProviderConfig {
    /// What applies when nothing is configured: Airfield's labelled Secrets in `namespace`.
    pub fn defaults(namespace: &str) -> Vec<Self> {
        vec![Self::Secrets(Scope { namespaces: vec![namespace.to_owned()], selector: None })]
    }

    /// Makes the provider, which reads its sources from `hub`. `namespace` is the home namespace: a source in any
    /// other gives a cluster named `<name>.<namespace>`.
    ///
    /// It sends no request, but needs a Tokio runtime.
    pub fn build(&self, hub: &Config, namespace: &str) -> Result<Box<dyn Provider>, Error> {
        let (source, scope): (Box<dyn Source>, _) = match self {
            Self::Secrets(scope) => (Box::new(KubeconfigSecrets { label: KUBECONFIG_LABEL }), scope),
            Self::MulticlusterRuntime(scope) => {
                (Box::new(KubeconfigSecrets { label: MULTICLUSTER_RUNTIME_LABEL }), scope)
            }
        };
        Ok(Box::new(ObjectProvider {
            client: Connection::open(hub.clone()).map_err(Error::Client)?.client(),
            source,
            namespaces: scope.namespaces_or(namespace)?,
            selector: scope.selector.clone().filter(|selector| !selector.trim().is_empty()),
            home: namespace.to_owned(),
        }))
    }
}

impl Scope {
    fn namespaces_or(&self, home: &str) -> Result<Vec<Option<String>>, Error> {
        let names = if self.namespaces.is_empty() { &[home.to_owned()][..] } else { &self.namespaces };
        match names.iter().find(|name| !is_dns_label(name)) {
            Some(name) => Err(Error::InvalidProvider(format!("{name:?} is not the name of a namespace"))),
            None => Ok(names.iter().cloned().map(Some).collect()),
        }
    }
}
