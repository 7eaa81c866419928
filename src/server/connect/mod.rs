//! Getting in: the subresources `kubeconfig`, `proxy` and `log`, which lead into a control plane.

mod entrance;
mod kubeconfig;
mod log;
mod proxy;
mod tunnel;
mod upstream;

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use moka::future::Cache;
use tokio::sync::OwnedSemaphorePermit;

use self::entrance::{Entrance, Plane};
pub use self::kubeconfig::KIND as KUBECONFIG_KIND;
use self::upstream::{Upstream, Way};
use super::audit;
use super::limits::Limit;
use super::pipeline::Call;
use super::request::Verb;
use super::respond::Response;
use crate::api::error::ApiError;
use crate::api::kinds::{Kind, Subresource};
use crate::api::project::OWN_CONTROL_PLANE;

const ENTRANCE_LASTS: Duration = Duration::from_secs(5);
/// Well inside the life of its certificate, which is checked on every request.
const UPSTREAM_LASTS: Duration = Duration::from_secs(10 * 60);
const QUOTA_LASTS: Duration = Duration::from_secs(60 * 60);
const MAX_CACHED: u64 = 4096;
/// For each project, so that control planes that hang cannot use up the server's places.
const MAX_WAITING: usize = 128;
const MAX_OPEN: usize = 2000;
/// Apart from the fleet's own watches, which tenants must not be able to crowd out.
const MAX_OPEN_IN_ALL: usize = 10_000;

pub struct Connector {
    /// By the UIDs of member and control plane: one member must not be able to answer for another.
    entrances: Cache<(Arc<str>, Box<str>), Arc<Entrance>>,
    upstreams: Cache<Way, Upstream>,
    quotas: Cache<String, Arc<Quota>>,
    open: Limit,
}

struct Quota {
    waiting: Limit,
    open: Limit,
}

/// Held until an answer has ended, which for a watch or an upgraded connection is long after it began.
type Places = [OwnedSemaphorePermit; 2];

impl Default for Connector {
    fn default() -> Self {
        Self {
            entrances: Cache::builder().max_capacity(MAX_CACHED).time_to_live(ENTRANCE_LASTS).build(),
            upstreams: Cache::builder().max_capacity(MAX_CACHED).time_to_live(UPSTREAM_LASTS).build(),
            quotas: Cache::builder().max_capacity(MAX_CACHED).time_to_idle(QUOTA_LASTS).build(),
            open: Limit::new("streams from control planes", MAX_OPEN_IN_ALL),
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
    let new_quota = async {
        let waiting = Limit::new("requests to this project's control planes", MAX_WAITING);
        Arc::new(Quota { waiting, open: Limit::new("streams from this project's control planes", MAX_OPEN) })
    };
    let quota = server.connector.quotas.get_with_by_ref(plane.object.key.project(), new_quota).await;
    let _waiting = quota.waiting.admit()?;
    let places = [quota.open.admit()?, server.connector.open.admit()?];
    let entrance = server.connector.entrance(plane).await?;
    match call.target.subresource {
        Some(Subresource::Kubeconfig) => kubeconfig::issue(call, plane, &entrance, body).await,
        Some(Subresource::Log) => log::read(call, plane, &entrance, places).await,
        _ => proxy::pass(call, plane, &entrance, body, places).await,
    }
}

/// A body that gives its places up when it is dropped.
fn holding<B>(body: B, places: Places) -> Body
where
    B: http_body::Body<Data = bytes::Bytes> + Send + 'static,
    B::Error: Into<tower::BoxError>,
{
    Body::new(http_body_util::BodyExt::map_err(body, move |error| {
        let _held = &places;
        error
    }))
}
