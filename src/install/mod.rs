//! Puts the embedded manifests on clusters, and registers members with a hub.

pub mod manifests;
pub mod member;
pub mod recover;
pub mod registration;
pub mod secret_grants;

use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use tokio::time::{Instant, sleep};

const FIELD_MANAGER: &str = "airfield-install";
/// How long a cluster's own controllers get to act.
const POLL_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot apply {object}")]
    Apply { object: String, source: Box<kube::Error> },
    #[error("{0} is not a manifest")]
    Manifest(String),
    #[error("timed out waiting for {0}")]
    Timeout(String),
    #[error(transparent)]
    Kube(#[from] kube::Error),
}

/// `kind/name`, as kubectl prints it.
pub fn describe(object: &DynamicObject) -> String {
    format!("{}/{}", manifests::kind(object).to_lowercase(), object.name_any())
}

/// The API that serves `object`, which must state its namespace if it has one.
pub fn api_of(client: &Client, object: &DynamicObject) -> Result<Api<DynamicObject>, Error> {
    let kind = object.types.as_ref().and_then(|types| GroupVersionKind::try_from(types).ok());
    let resource = ApiResource::from_gvk(&kind.ok_or_else(|| Error::Manifest(object.name_any()))?);
    Ok(match &object.metadata.namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    })
}

/// Applies `objects` server-side, in order, and waits until the CRDs among them are served.
pub async fn apply(client: &Client, objects: &[DynamicObject]) -> Result<(), Error> {
    let params = PatchParams::apply(FIELD_MANAGER).force().validation_strict();
    for object in objects {
        let applied = api_of(client, object)?.patch(&object.name_any(), &params, &Patch::Apply(object)).await;
        applied.map_err(|source| Error::Apply { object: describe(object), source: Box::new(source) })?;
    }
    let definitions = Api::<CustomResourceDefinition>::all(client.clone());
    for crd in objects.iter().filter(|object| manifests::kind(object) == "CustomResourceDefinition") {
        let established = || async {
            let conditions = definitions.get(&crd.name_any()).await?.status.and_then(|status| status.conditions);
            Ok(conditions.into_iter().flatten().find(|it| it.type_ == "Established" && it.status == "True"))
        };
        poll(&describe(crd), established).await?;
    }
    Ok(())
}

async fn poll<T, F: Future<Output = kube::Result<Option<T>>>>(what: &str, look: impl Fn() -> F) -> Result<T, Error> {
    let deadline = Instant::now() + POLL_TIMEOUT;
    while Instant::now() < deadline {
        if let Some(found) = look().await? {
            return Ok(found);
        }
        sleep(Duration::from_millis(100)).await;
    }
    Err(Error::Timeout(what.to_owned()))
}
