//! A component's log, from its pod or from the log server of the `processes` runtime.

use std::sync::Arc;

use axum::body::Body;
use http::StatusCode;
use http_body_util::{BodyExt, Limited};
use kube::ResourceExt;
use serde_json::Value;

use super::stream::Stream;
use crate::api::error::ApiError;
use crate::api::hosting::Component;
use crate::api::level::Level;
use crate::hub::hosted_user::HostedUser;
use crate::hub::location::{Location, Plane, pods};
use crate::server::call::Call;
use crate::server::connector;
use crate::server::request::Params;
use crate::server::respond::{self, Request, Response, TEXT};

const MAX_REFUSAL: usize = 4096;

struct Options {
    component: Component,
    replica: usize,
    /// The parameters that mean the same to both runtimes.
    query: String,
}

pub async fn read(call: &Call, plane: &Plane, location: &Location, stream: &Arc<Stream>) -> Result<Response, ApiError> {
    let Options { component, replica, query } = options(&call.params)?;
    let name = component.name();
    let answer = match location.access.as_ref().and_then(|access| access.logs.as_ref()) {
        Some(server) => {
            let mut request = Request::new(Body::empty());
            *request.uri_mut() = connector::url(plane, server, &format!("/logs/{name}?replica={replica}{query}"))?;
            let user = HostedUser::new(&call.user.name, Level::User);
            call.server.connector.pools.send(plane, location, &user, request).await?.map(Body::new)
        }
        None => {
            let (member, namespace) = (plane.link()?.client(), &location.namespace);
            let pods = plane.ask_member(pods(&member, namespace, component)).await?;
            let missing = || ApiError::BadRequest(format!("{name} has no replica {replica}; it has {}", pods.len()));
            let pod = pods.get(replica).ok_or_else(missing)?.name_any();
            let previous = call.params.flag("previous");
            let path =
                format!("/api/v1/namespaces/{namespace}/pods/{pod}/log?container={name}&previous={previous}{query}");
            let request = http::Request::get(path).body(kube::client::Body::empty());
            let request = request.map_err(|error| plane.unreachable("has a pod whose name is invalid", &error))?;
            plane.ask_member(member.send(request)).await?.map(Body::new)
        }
    };
    match answer.status() {
        StatusCode::OK => Ok(respond::with(200, TEXT, stream.body(answer.into_body()))),
        StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND => Err(ApiError::BadRequest(refusal(answer.into_body()).await)),
        status => Err(plane.unavailable(&format!("has no readable log of {name}: the answer was {status}"))),
    }
}

fn options(params: &Params) -> Result<Options, ApiError> {
    let name = params.get("component").unwrap_or(Component::ApiServer.name());
    let component = Component::from_name(name).ok_or_else(|| {
        let known = Component::ALL.map(Component::name).join(", ");
        ApiError::BadRequest(format!("component: {name:?} is not one of {known}"))
    })?;
    let count = |name| {
        let negative = |_| ApiError::BadRequest(format!("{name}: must not be negative"));
        params.number(name)?.map(usize::try_from).transpose().map_err(negative)
    };
    let mut query = format!("&follow={}", params.flag("follow"));
    for name in ["tailLines", "limitBytes"] {
        query.extend(count(name)?.map(|value| format!("&{name}={value}")));
    }
    Ok(Options { component, replica: count("replica")?.unwrap_or(0), query })
}

/// The reason in a Status or in plain text, such as that the container is still waiting to start.
async fn refusal(body: Body) -> String {
    let bytes = Limited::new(body, MAX_REFUSAL).collect().await.map(|all| all.to_bytes()).unwrap_or_default();
    let status: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    status["message"].as_str().map_or_else(|| String::from_utf8_lossy(bytes.trim_ascii()).into_owned(), str::to_owned)
}
