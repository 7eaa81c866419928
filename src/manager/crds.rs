//! Checks that the member's CRDs are as new as this build.
//!
//! Helm upgrades no CRDs. With old ones, a new manager would start operators whose every status is refused.

use std::collections::BTreeMap;
use std::time::Duration;

use http::Request;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::JSONSchemaProps;
use kube::Client;
use serde::Deserialize;

use crate::api::names::CORE_API_VERSION;
use crate::api::{crds, schema};
use crate::backoff::Backoff;
use crate::telemetry::chain;

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));

#[derive(Deserialize)]
struct OpenApi {
    components: Components,
}

#[derive(Deserialize)]
struct Components {
    schemas: BTreeMap<String, JSONSchemaProps>,
}

/// The first field of this build that the member would refuse. It reads the OpenAPI document, which takes no rights.
async fn missing_field(client: &Client) -> kube::Result<Option<String>> {
    let request = Request::get(format!("/openapi/v3/apis/{CORE_API_VERSION}")).body(Vec::new());
    let served = client.request::<OpenApi>(request.map_err(kube::Error::HttpError)?).await?.components.schemas;
    Ok(crds().into_iter().find_map(|crd| {
        let kind = crd.spec.names.kind.clone();
        let served = served.iter().find(|(name, _)| name.rsplit('.').next() == Some(&kind));
        first_missing(&kind, &schema::of(crd), served.map(|(_, schema)| schema))
    }))
}

/// Until it returns the manager is not ready, so a rolling update keeps the old one running.
pub async fn wait_until_current(client: &Client) {
    for failures in 0.. {
        match missing_field(client).await {
            Ok(None) => return,
            Ok(Some(field)) => {
                tracing::warn!(field, "the CRDs are older than this manager; apply deploy/crds/crds.yaml")
            }
            Err(error) => tracing::warn!(error = chain(&error), "cannot read the schema of Airfield's CRDs"),
        }
        tokio::time::sleep(BACKOFF.delay(failures)).await;
    }
}

fn first_missing(path: &str, wanted: &JSONSchemaProps, served: Option<&JSONSchemaProps>) -> Option<String> {
    let Some(served) = served.map(element) else { return Some(path.to_owned()) };
    let mut fields = element(wanted).properties.iter().flatten().filter(|(name, _)| *name != "metadata");
    fields.find_map(|(name, field)| {
        first_missing(&format!("{path}.{name}"), field, served.properties.as_ref().and_then(|known| known.get(name)))
    })
}

/// The schema of a list's items, or else `field` itself.
fn element(field: &JSONSchemaProps) -> &JSONSchemaProps {
    schema::item(field).unwrap_or(field)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::kinds::Kind;

    #[test]
    fn a_newer_crd_will_do_and_an_older_one_will_not() {
        let newer = Kind::ControlPlane.schema();
        let mut older = serde_json::to_value(&newer).unwrap();
        let upgrade = older.pointer_mut("/properties/status/properties/upgrades/items/properties").unwrap();
        upgrade.as_object_mut().unwrap().remove("to");
        let older = serde_json::from_value(older).unwrap();
        assert_eq!(first_missing("Kind", &older, Some(&newer)), None);
        assert_eq!(first_missing("Kind", &newer, Some(&older)).unwrap(), "Kind.status.upgrades.to");
        assert_eq!(first_missing("Kind", &newer, None).unwrap(), "Kind");
    }
}
