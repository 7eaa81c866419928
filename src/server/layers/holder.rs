//! Sends a request on to the replica that holds the Lease, unless this one can answer it.

use axum::middleware::Next;

use super::extensions::{caller, missing_layer, target};
use crate::api::error::ApiError;
use crate::server::call::{Authenticated, Parsed};
use crate::server::read;
use crate::server::replicas::Routed;
use crate::server::respond::{Request, Response};

pub async fn route_to_holder(request: Request, next: Next) -> Result<Response, ApiError> {
    let (Authenticated { server, user, .. }, target) = (caller(&request)?.clone(), target(&request)?.clone());
    let Parsed(_, params) = request.extensions().get().ok_or_else(missing_layer)?;
    let need = read::need(&target, params);
    match server.replicas.route(request, &user, &target, need).await? {
        Routed::Elsewhere(response) => Ok(response),
        Routed::Here(mut request, serving) => {
            request.extensions_mut().insert(serving);
            Ok(next.run(request).await)
        }
    }
}
