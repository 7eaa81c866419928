//! Getting in: the subresources `kubeconfig`, `proxy` and `log`, which lead into a control plane.

mod kubeconfig;
mod log;
mod proxy;
mod sanitize;
mod stream;

use std::sync::Arc;

use axum::body::Body;

use self::stream::Stream;
use super::authz::Attributes;
use super::call::Call;
use super::request::Verb;
use super::respond::Response;
use crate::api::error::ApiError;
use crate::api::kinds::{Kind, Subresource};
use crate::api::level::Level;
use crate::api::project::OWN_CONTROL_PLANE;
use crate::hub::hosted_user::HostedUser;
use crate::hub::location::Plane;

pub async fn handle(mut call: Call, body: Body) -> Result<Response, ApiError> {
    if call.is_upgrade() {
        // The hub saw only a GET, but exec and port-forward can change anything.
        call.authorize(Verb::Create).await?;
    }
    // A proxied request's dryRun is not noted, because exec ignores it.
    *call.report.dry_run.lock() =
        call.target.subresource == Some(Subresource::Kubeconfig) && call.params.get("dryRun").is_some();
    call.until_member_reached().await?;
    let plane = find(&call)?;
    *call.report.member.lock() = Some(plane.member.name.clone());
    enter(&mut call, &plane, body).await
}

fn find(call: &Call) -> Result<Plane, ApiError> {
    let (hub, target) = (&call.server.hub, &call.target);
    let mut object = hub.find(target.kind, &target.namespace, &target.name)?;
    let mut member = hub.home_of(&object)?;
    if target.kind == Kind::Project {
        object = hub.find(Kind::ControlPlane, &target.name, OWN_CONTROL_PLANE)?;
        member = hub.home_of(&object)?;
    }
    Ok(Plane { object, member })
}

async fn enter(call: &mut Call, plane: &Plane, body: Body) -> Result<Response, ApiError> {
    let server = call.server.clone();
    let (_waiting, _permits) = server.connector.permits(plane.object.key.project(), &call.flow).await?;
    let level = level(call, plane).await?;
    let revocation = server.authorizer.watch_for_revocation(&call.user, rights(call, plane, level));
    let stream = Arc::new(Stream { _permits, revocation });
    let answer = async {
        let location = server.connector.locations.find(plane).await?;
        if call.target.subresource == Some(Subresource::Log) {
            return log::read(call, plane, &location, &stream).await;
        }
        let user = HostedUser::new(&call.user.name, level).with_hub_groups(&call.user.groups)?;
        match call.target.subresource {
            Some(Subresource::Kubeconfig) => kubeconfig::issue(call, plane, &location, &user, body).await,
            _ => proxy::pass(call, plane, &location, &user, body, &stream).await,
        }
    };
    let answer = stream.clone().run(answer).await;
    let mut response = answer.ok_or_else(|| match stream.revocation.was_denied() {
        true => ApiError::forbidden(call.target.kind, &call.target.name, "the caller's access was revoked"),
        false => ApiError::Unavailable(
            "the hub did not confirm the caller's access in time; the request may or may not have been applied".into(),
        ),
    })??;
    sanitize::forbid_active_content(response.headers_mut());
    Ok(response)
}

/// The highest level that the hub lets the caller use.
async fn level(call: &Call, plane: &Plane) -> Result<Level, ApiError> {
    let authorizer = &call.server.authorizer;
    for level in Level::ALL {
        let Some(right) = Attributes::level(level, &plane.object.key) else { break };
        let is_allowed = match call.target.subresource {
            Some(Subresource::Log) => break,
            // A credential outlasts a cached decision.
            Some(Subresource::Kubeconfig) => authorizer.review(&call.user, &right).await?,
            _ => authorizer.allows(&call.user, &right).await?,
        };
        if is_allowed {
            return Ok(level);
        }
    }
    Ok(Level::User)
}

/// What the caller must be allowed for as long as the request lasts.
fn rights(call: &Call, plane: &Plane, level: Level) -> Vec<Attributes> {
    let verbs = [Some(call.target.verb), call.is_upgrade().then_some(Verb::Create)];
    let mut rights: Vec<_> = verbs.into_iter().flatten().map(|verb| Attributes::of(&call.target, verb)).collect();
    rights.dedup();
    rights.extend(Attributes::level(level, &plane.object.key));
    rights
}
