//! The way of every request: limits, authentication, the serving replica, authorization, then its verb.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use http::header::{ACCEPT_ENCODING, AsHeaderName, CACHE_CONTROL, CONNECTION, USER_AGENT};
use http::request::Parts;
use http::{HeaderValue, Method};
use tokio::sync::{OwnedRwLockReadGuard, SetOnce};
use tokio::time::timeout;

use super::authn::{Peer, User, Via};
use super::authz::Attributes;
use super::replicas::{self, Routed};
use super::request::{Params, Target, Verb, method_not_allowed};
use super::respond::{self, Request, Response, TEXT};
use super::{Server, audit, connect, limits, meta, metrics, read, write};
use crate::api::error::ApiError;
use crate::api::kinds::Subresource;
use crate::fairness::Flow;
use crate::leader::Validity;
use crate::telemetry;

/// How long a request waits for a server that is still reading the hub.
const START_PATIENCE: Duration = Duration::from_secs(10);

/// An authenticated request for a resource, on the replica that serves.
pub struct Call {
    pub server: Arc<Server>,
    pub user: Arc<User>,
    pub via: Via,
    pub flow: Flow,
    pub target: Target,
    pub params: Params,
    pub head: Parts,
    /// Nothing may be served once this has ended.
    pub term: Validity,
    /// Delays a handover. A write outlives a client that hangs up, so the guard goes where the write goes.
    _write_guard: Option<OwnedRwLockReadGuard<()>>,
}

impl Call {
    pub fn header(&self, name: impl AsHeaderName) -> &str {
        respond::header(&self.head.headers, name)
    }

    /// Requires the right to `verb` the target.
    pub async fn authorize(&self, verb: Verb) -> Result<(), ApiError> {
        let mut attributes = Attributes::of(&self.target, verb);
        if attributes.name.is_empty() && verb != Verb::Create {
            // As on the hub, a collection that is narrowed to one name is authorized as that name.
            attributes.name = read::selected_name(self).unwrap_or_default();
        }
        self.server.authorizer.require(&self.user, attributes, self.via).await
    }

    /// The hub's garbage collector and namespace controller. They see only the hub, so their deletions are mistakes.
    /// A client can claim the user agent, but only loses by it.
    fn is_hub_controller(&self) -> bool {
        let account = self.user.name.strip_prefix("system:serviceaccount:kube-system:");
        matches!(account, Some("namespace-controller" | "generic-garbage-collector"))
            || self.user.name == "system:kube-controller-manager"
            || self.header(USER_AGENT).starts_with("kube-controller-manager/")
    }

    async fn admit(&self) -> Result<(), ApiError> {
        let Target { kind, verb, name, .. } = &self.target;
        self.authorize(*verb).await?;
        let why = "fleet objects live on members; the hub's controllers do not clean them up";
        match verb {
            // 405 on both is what lets a namespace finish and leaves its objects alone.
            Verb::List | Verb::DeleteCollection if self.target.scope().is_some() && self.is_hub_controller() => {
                Err(ApiError::MethodNotAllowed(why.to_owned()))
            }
            // The autoscaler is one of the hub's controllers.
            _ if self.target.subresource == Some(Subresource::Scale) => Ok(()),
            _ if !verb.reads() && self.is_hub_controller() => Err(ApiError::forbidden(*kind, name, why)),
            _ => Ok(()),
        }
    }

    async fn dispatch(self, body: Body) -> Result<Response, ApiError> {
        if let Err(refusal) = self.admit().await {
            if !self.target.verb.reads() {
                audit::record(&self, &self.target.name, None, refusal.code(), false);
            }
            return Err(refusal);
        }
        match self.target.verb {
            _ if self.target.connects() => Box::pin(connect::handle(self, body)).await,
            Verb::Get => read::get(&self),
            Verb::List => read::list(&self).await,
            Verb::Watch => read::watch(self).await,
            _ => Box::pin(write::handle(self, body)).await,
        }
    }
}

/// Stands before the server, which exists only once the hub has been read.
#[derive(Default)]
pub struct Front(SetOnce<Arc<Server>>);

impl Front {
    pub fn open(&self, server: Arc<Server>) {
        // It is opened once.
        let _ = self.0.set(server);
    }

    pub async fn handle(&self, peer: &Peer, request: Request) -> Response {
        let started = Instant::now();
        let params = Params::parse(request.uri().query());
        let target = Target::parse(request.method(), request.uri().path(), &params);
        let observed = target.as_ref().and_then(|target| target.as_ref().ok()).cloned();
        let has_body = !http_body::Body::is_end_stream(request.body());
        let answer = match request.uri().path() {
            "/livez" | "/healthz" => Ok(respond::with(200, TEXT, "ok")),
            "/readyz" if self.0.get().is_some_and(|server| server.replicas.is_ready()) => {
                Ok(respond::with(200, TEXT, "ok"))
            }
            "/readyz" => Ok(respond::with(503, TEXT, "starting or stopping")),
            _ => self.answer(peer, request, target, params).await,
        };
        let mut response = answer.unwrap_or_else(|error| respond::failure(&error));
        // An unread body can end the connection. Unless it is told, the hub reuses it for another user's request.
        if has_body && response.status().as_u16() >= 400 {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        if let Some(target) = observed {
            response.headers_mut().entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-cache, private"));
            metrics::observe(&target, response.status().as_u16(), started.elapsed());
        }
        response
    }

    async fn answer(
        &self,
        peer: &Peer,
        mut request: Request,
        target: Option<Result<Target, ApiError>>,
        params: Params,
    ) -> Result<Response, ApiError> {
        let server = match self.0.get() {
            Some(server) => server,
            None => timeout(START_PATIENCE, self.0.wait())
                .await
                .map_err(|_| ApiError::Unavailable("the server is starting".to_owned()))?,
        };
        let encoding_came_last = request.headers().keys().last() == Some(&ACCEPT_ENCODING);
        let (user, via) =
            server.authenticator.authenticate(peer, server.replicas.trust(), request.headers_mut()).await?;
        if via == Via::Hub && encoding_came_last {
            // The hub sorts a client's headers. One after them is its own, and it would only inflate the answer again.
            request.headers_mut().remove(ACCEPT_ENCODING);
        }
        let Some(target) = target.transpose()? else { return Box::pin(other(server, &user, via, request)).await };
        let flow = limits::flow(&server.hub, &user, &target);
        let _permit = server.limits.requests.try_acquire(&flow)?;
        // A standby holds the body of a write before anyone has authorized it.
        let holds_body = !target.verb.reads() && target.subresource != Some(Subresource::Proxy);
        let forwards = holds_body && !server.replicas.is_serving();
        let _forwarding = forwards.then(|| server.limits.forwarded_writes.try_acquire(&flow)).transpose()?;
        match server.replicas.route(request, &user, &target).await? {
            Routed::Elsewhere(response) => Ok(response),
            Routed::Here(request, term, _write_guard) => {
                let (head, body) = request.into_parts();
                Call { server: server.clone(), user, via, flow, target, params, head, term, _write_guard }
                    .dispatch(body)
                    .await
            }
        }
    }
}

/// What every replica answers by itself.
async fn other(server: &Server, user: &Arc<User>, via: Via, request: Request) -> Result<Response, ApiError> {
    let (head, _) = request.into_parts();
    match head.uri.path() {
        _ if head.method != Method::GET && head.method != Method::HEAD => Err(method_not_allowed()),
        "/metrics" => {
            server.authorizer.require(user, Attributes::path("/metrics"), via).await?;
            Ok(respond::with(200, telemetry::metrics::CONTENT_TYPE, telemetry::metrics::render()))
        }
        replicas::LAST_KNOWN_PATH if via == Via::Replica => {
            replicas::last_known(&server.hub, &Params::parse(head.uri.query()))
        }
        // The aggregator asks for these under identities that no review would allow.
        path => meta::respond(path, &head.headers),
    }
}
