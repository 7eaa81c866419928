//! The Secrets and ConfigMaps that a config names.

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};

use super::job_spec;
use super::outcome::Stop;
use crate::api::bootstrap::BootstrapConfigSpec;
use crate::api::names::{FLEET_NAMESPACE, SYSTEM_NAMESPACE};
use crate::api::reason::Reason;
use crate::api::sources::{FLEET_SOURCE_LABEL, Source, Sources};

pub fn sources_named_by(spec: &BootstrapConfigSpec) -> Sources {
    let references = spec
        .manifests
        .iter()
        .flat_map(|it| [(Source::Secret, &it.secret_ref), (Source::ConfigMap, &it.config_map_ref)]);
    let of_manifests = references.filter_map(|(kind, reference)| Some((kind, reference.as_ref()?.name.clone())));
    of_manifests.chain(spec.job_template.iter().flat_map(job_spec::references)).collect()
}

/// What to say of a source that is not in `namespace`.
pub fn absence(namespace: &str) -> String {
    let advice = format!("; on the hub it belongs in {SYSTEM_NAMESPACE}, with the label {FLEET_SOURCE_LABEL}=true");
    format!("does not exist on the member{}", if namespace == FLEET_NAMESPACE { &advice } else { "" })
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
