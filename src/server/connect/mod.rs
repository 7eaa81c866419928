//! Getting in: the subresources `kubeconfig`, `proxy` and `log`, which lead into a control plane.

mod entrance;
mod kubeconfig;
mod log;
mod proxy;
mod sanitize;
mod stream;
mod tunnel;
mod upstream;

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use moka::future::Cache;

use self::entrance::{Entrance, Plane};
pub use self::kubeconfig::KIND as KUBECONFIG_KIND;
use self::stream::Stream;
use self::upstream::{Upstream, Way};
use super::audit;
use super::authz::Attributes;
use super::pipeline::Call;
use super::request::Verb;
use super::respond::Response;
use crate::api::error::ApiError;
use crate::api::kinds::{Kind, Subresource};
use crate::api::project::OWN_CONTROL_PLANE;
use crate::fairness::{Limit, Shares};

const ENTRANCE_LASTS: Duration = Duration::from_secs(5);
/// Well inside the life of its certificate, which is checked on every request.
const UPSTREAM_LASTS: Duration = Duration::from_secs(10 * 60);
const PROJECT_LIMITS_LAST: Duration = Duration::from_secs(60 * 60);
const MAX_CACHED: u64 = 4096;
/// For each project, so that control planes that hang cannot use up the server's places.
const MAX_WAITING: usize = 256;
const MAX_OPEN: usize = 4000;
const WITHIN_PROJECT: Shares = Shares { namespace: 100, ..Shares::DEFAULT };
/// Apart from the fleet's own watches, which tenants must not be able to crowd out.
const MAX_OPEN_IN_ALL: usize = 10_000;

pub struct Connector {
    /// By the UIDs of member and control plane: one member must not be able to answer for another.
    entrances: Cache<(Arc<str>, Box<str>), Arc<Entrance>>,
    upstreams: Cache<Way, Upstream>,
    projects: Cache<String, Arc<ProjectLimits>>,
    open: Limit,
}

struct ProjectLimits {
    waiting: Limit,
    open: Limit,
}

impl Default for Connector {
    fn default() -> Self {
        Self {
            entrances: Cache::builder().max_capacity(MAX_CACHED).time_to_live(ENTRANCE_LASTS).build(),
            upstreams: Cache::builder().max_capacity(MAX_CACHED).time_to_live(UPSTREAM_LASTS).build(),
            projects: Cache::builder().max_capacity(MAX_CACHED).time_to_idle(PROJECT_LIMITS_LAST).build(),
            open: Limit::new("streams from control planes", MAX_OPEN_IN_ALL, Shares::DEFAULT),
        }
    }
}

pub async fn handle(mut call: Call, body: Body) -> Result<Response, ApiError> {
    if call.target.verb.reads() && !proxy::is_upgrade(&call) {
        let plane = find(&call)?;
        return enter(&mut call, &plane, body).await;
    }
    // In a task of its own, so that a client that hangs up leaves no write unaudited.
    tokio::spawn(audited(call, body)).await.map_err(|error| ApiError::Internal(error.to_string()))?
}

async fn audited(mut call: Call, body: Body) -> Result<Response, ApiError> {
    let mut member = None;
    let answer = async {
        if proxy::is_upgrade(&call) {
            // The hub saw only a GET, but exec and port-forward can change anything.
            call.authorize(Verb::Create).await?;
        }
        let plane = find(&call)?;
        member = Some(plane.member.name.clone());
        enter(&mut call, &plane, body).await
    };
    let answer = answer.await;
    let code = answer.as_ref().map_or_else(ApiError::code, |response| response.status().as_u16());
    // What a proxied request's dryRun comes to is the control plane's business: exec ignores it.
    let dry_run = call.target.subresource == Some(Subresource::Kubeconfig) && call.params.get("dryRun").is_some();
    audit::record(&call, &call.target.name, member.as_deref(), code, dry_run);
    answer
}

fn find(call: &Call) -> Result<Plane, ApiError> {
    let (hub, target) = (&call.server.hub, &call.target);
    let mut object = hub.find(target.kind, &target.namespace, &target.name)?;
    let mut member = hub.member_for(&object)?;
    if target.kind == Kind::Project {
        object = hub.find(Kind::ControlPlane, &target.name, OWN_CONTROL_PLANE)?;
        member = hub.member_for(&object)?;
    }
    Ok(Plane { object, member })
}

async fn enter(call: &mut Call, plane: &Plane, body: Body) -> Result<Response, ApiError> {
    let server = call.server.clone();
    let new_limits = async {
        let limit = |what, permits| Limit::new(what, permits, WITHIN_PROJECT);
        Arc::new(ProjectLimits {
            waiting: limit("requests to this project's control planes", MAX_WAITING),
            open: limit("streams from this project's control planes", MAX_OPEN),
        })
    };
    let project = server.connector.projects.get_with_by_ref(plane.object.key.project(), new_limits).await;
    let _waiting = project.waiting.try_acquire(&call.flow)?;
    let stream = Arc::new(Stream {
        _permits: [project.open.try_acquire(&call.flow)?, server.connector.open.try_acquire(&call.flow)?],
        revocation: server.authorizer.watch_for_revocation(&call.user, rights(call)),
    });
    let answer = async {
        let entrance = server.connector.entrance(plane).await?;
        match call.target.subresource {
            Some(Subresource::Kubeconfig) => kubeconfig::issue(call, plane, &entrance, body).await,
            Some(Subresource::Log) => log::read(call, plane, &entrance, &stream).await,
            _ => proxy::pass(call, plane, &entrance, body, &stream).await,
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

/// What the caller must be allowed for as long as the request lasts.
fn rights(call: &Call) -> Vec<Attributes> {
    let verbs = [Some(call.target.verb), proxy::is_upgrade(call).then_some(Verb::Create)];
    let mut rights: Vec<_> = verbs.into_iter().flatten().map(|verb| Attributes::of(&call.target, verb)).collect();
    rights.dedup();
    rights
}
