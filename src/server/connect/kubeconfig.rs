//! Hands out a short-lived credential for a control plane.

use std::ops::RangeInclusive;
use std::time::Duration;

use axum::body::Body;
use http::HeaderValue;
use http::header::CACHE_CONTROL;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::entrance::{Entrance, Plane, credential, inside};
use crate::api::error::ApiError;
use crate::api::names::FLEET_API_VERSION;
use crate::pki::{self, Certificate};
use crate::server::pipeline::Call;
use crate::server::respond::{self, JSON, Response};
use crate::server::write::read_body;

pub const KIND: &str = "KubeconfigRequest";
const SECONDS: RangeInclusive<u64> = 60..=3600;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct KubeconfigRequest {
    #[serde(rename = "apiVersion")]
    _api_version: IgnoredAny,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    #[serde(rename = "metadata")]
    _metadata: IgnoredAny,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Spec {
    expiration_seconds: Option<u64>,
}

pub async fn issue(call: &Call, plane: &Plane, entrance: &Entrance, body: Body) -> Result<Response, ApiError> {
    let (seconds, key) = (seconds(&read_body(body).await?)?, &plane.object.key);
    let access = entrance.access(plane)?;
    let mut answer = json!({
        "apiVersion": FLEET_API_VERSION,
        "kind": KIND,
        "metadata": {"name": key.name(), "namespace": key.namespace()},
        "spec": {"expirationSeconds": seconds},
        "status": {"internal": access.internal},
    });
    if call.params.get("dryRun").is_none() {
        let unusable = |error: pki::Error| plane.unreachable("has unusable certificates", &error);
        let identity = credential(access, &call.user.name, Duration::from_secs(seconds)).map_err(unusable)?;
        let expires = Certificate::parse(&identity.cert).map_err(unusable)?.not_after;
        let user = inside(&call.user.name);
        answer["status"]["expirationTimestamp"] = json!(expires);
        answer["status"]["kubeconfig"] =
            pki::kubeconfig(&key.to_string(), &access.endpoint, &access.server_ca, &user, &identity).into();
    }
    let mut response = respond::with(201, JSON, format!("{answer}\n"));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}

fn seconds(body: &[u8]) -> Result<u64, ApiError> {
    let request = match body.trim_ascii() {
        [] => KubeconfigRequest::default(),
        json => serde_json::from_slice(json)
            .map_err(|error| ApiError::BadRequest(format!("the body is not a {KIND} in JSON: {error}")))?,
    };
    let (seconds, (least, most)) = (request.spec.expiration_seconds.unwrap_or(*SECONDS.end()), SECONDS.into_inner());
    if !SECONDS.contains(&seconds) {
        return Err(ApiError::Unprocessable(format!("spec.expirationSeconds must be from {least} to {most}")));
    }
    Ok(seconds)
}
