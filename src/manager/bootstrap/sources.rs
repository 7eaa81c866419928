//! The Secrets that a config names.

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};

use super::job_spec::{self, Source};
use super::outcome::Stop;
use crate::api::bootstrap::BootstrapConfigSpec;
use crate::api::names::SYSTEM_NAMESPACE;
use crate::api::reason::Reason;

pub fn secrets_named_by(spec: &BootstrapConfigSpec) -> Vec<String> {
    let of_manifests = spec.manifests.iter().filter_map(|manifest| Some(manifest.secret_ref.as_ref()?.name.clone()));
    let of_job = spec.job_template.iter().flat_map(job_spec::references);
    of_manifests.chain(of_job.filter(|(source, _)| *source == Source::Secret).map(|(_, name)| name)).collect()
}

/// The system namespace may hold the server's Secrets too, so there the manager gets only those granted by name.
pub async fn read_secret(client: &Client, namespace: &str, name: &str) -> Result<Option<Secret>, Stop> {
    match Api::<Secret>::namespaced(client.clone(), namespace).get_opt(name).await {
        Err(kube::Error::Api(status)) if status.is_forbidden() && namespace == SYSTEM_NAMESPACE => {
            let advice = "run `airfield member add` again, or grant the manager `get` on that name";
            Err(Stop::failed(
                Reason::SourceForbidden,
                format!("the manager may not read Secret {namespace}/{name}; {advice}"),
            ))
        }
        found => Ok(found?),
    }
}
