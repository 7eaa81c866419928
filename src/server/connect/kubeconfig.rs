//! Hands out a short-lived credential for a control plane.

use std::time::Duration;

use axum::body::Body;
use http::HeaderValue;
use http::header::CACHE_CONTROL;

use crate::api::error::ApiError;
use crate::api::kubeconfig_request::{KIND, KubeconfigRequest, SECONDS, Spec, Status};
use crate::api::names::FLEET_API_VERSION;
use crate::hub::hosted_user::HostedUser;
use crate::hub::location::{Location, Plane};
use crate::pki::{self, Certificate};
use crate::reconcile::manifest::{named, to_json};
use crate::server::body::read_body;
use crate::server::call::Call;
use crate::server::respond::{self, JSON, Response};

pub async fn issue(
    call: &Call,
    plane: &Plane,
    location: &Location,
    user: &HostedUser,
    body: Body,
) -> Result<Response, ApiError> {
    let (seconds, key) = (seconds(&read_body(body).await?)?, &plane.object.key);
    let access = location.access(plane)?;
    let mut status = Status { internal: access.internal, ..Status::default() };
    if call.params.get("dryRun").is_none() {
        let unusable = |error: pki::Error| plane.unreachable("has unusable certificates", &error);
        let identity = user.credential(access, Duration::from_secs(seconds)).map_err(unusable)?;
        let expires = Certificate::parse(&identity.cert).map_err(unusable)?.not_after;
        status.expiration_timestamp = Some(expires);
        status.kubeconfig = Some(user.kubeconfig(key, access, &identity));
    }
    let answer = KubeconfigRequest {
        api_version: FLEET_API_VERSION.to_owned(),
        kind: KIND.to_owned(),
        metadata: Some(named(key.namespace(), key.name())),
        spec: Spec { expiration_seconds: Some(seconds) },
        status: Some(status),
    };
    let mut response = respond::with(201, JSON, format!("{}\n", to_json(&answer)));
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
