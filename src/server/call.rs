//! A request for a resource, as the layers hand it to its handler.

use std::sync::Arc;

use http::header::{AsHeaderName, UPGRADE, USER_AGENT};
use http::request::Parts;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::authz::Attributes;
use super::replicas::{Serving, stopped_serving};
use super::request::{MAX_NAME, Params, Target, Verb};
use super::respond;
use super::state::Server;
use super::user::{User, Via};
use crate::api::error::ApiError;
use crate::api::kinds::Subresource;
use crate::fairness::Flow;
use crate::hub::router::WriteReport;
use crate::view::Object;
use crate::view::selector::Selector;

/// How long a deletion keeps its namespace on the hub, so that a lost member does not keep it for ever.
const NAMESPACE_HOLD: SignedDuration = SignedDuration::from_mins(10);

/// What the layer `authenticate` adds to a request.
#[derive(Clone)]
pub struct Authenticated {
    pub server: Arc<Server>,
    pub user: Arc<User>,
    pub via: Via,
}

/// What the layer `observe` adds. A bad path is refused only after authentication.
#[derive(Clone)]
pub struct Parsed(pub Result<Arc<Target>, ApiError>, pub Params);

/// What the layer `audit` adds.
#[derive(Clone, Default)]
pub struct Audited {
    pub report: Arc<WriteReport>,
    /// Cancelled when the client hangs up.
    pub hung_up: CancellationToken,
}

/// An authenticated request for a resource, on the replica that answers it.
pub struct Call {
    pub server: Arc<Server>,
    pub user: Arc<User>,
    pub via: Via,
    pub flow: Flow,
    pub target: Arc<Target>,
    pub params: Params,
    pub head: Parts,
    pub serving: Serving,
    /// What the handler tells the audit log.
    pub report: Arc<WriteReport>,
    hung_up: Option<CancellationToken>,
}

impl Call {
    /// Takes what the layers have added.
    pub fn new(mut head: Parts) -> Option<Self> {
        let extensions = &mut head.extensions;
        let (Authenticated { server, user, via }, Parsed(target, params)) =
            (extensions.remove()?, extensions.remove()?);
        let (flow, serving) = (extensions.remove()?, extensions.remove()?);
        let (report, hung_up) = extensions.remove::<Audited>().map(|it| (it.report, it.hung_up)).unzip();
        let (target, report) = (target.ok()?, report.unwrap_or_default());
        Some(Self { server, user, via, flow, target, params, head, serving, report, hung_up })
    }

    /// A new holder may not have reached the member yet.
    pub async fn until_member_reached(&self) -> Result<(), ApiError> {
        let reached = self.serving.term()?.validity.run(self.server.hub.members.until_reached(self.target.project()));
        self.while_connected(reached).await?.ok_or_else(stopped_serving)
    }

    pub fn is_upgrade(&self) -> bool {
        self.head.headers.contains_key(UPGRADE)
    }

    /// For a wait before anything is changed. It ends when the client hangs up, so that the client's limits still
    /// bound how many wait.
    pub async fn while_connected<T>(&self, wait: impl Future<Output = T>) -> Result<T, ApiError> {
        let Some(hung_up) = &self.hung_up else { return Ok(wait.await) };
        hung_up.run_until_cancelled(wait).await.ok_or_else(|| ApiError::Timeout("the client hung up".to_owned()))
    }

    pub fn header(&self, name: impl AsHeaderName) -> &str {
        respond::header(&self.head.headers, name)
    }

    /// Requires the right to `verb` the target.
    pub async fn authorize(&self, verb: Verb) -> Result<(), ApiError> {
        let mut attributes = Attributes::of(&self.target, verb);
        if attributes.name.is_empty() && verb != Verb::Create {
            // As on the hub, a collection that is narrowed to one name is authorized as that name.
            attributes.name = self.selected_name().unwrap_or_default();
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

    /// Authorizes the request, and refuses the cleanups of the hub's controllers.
    pub async fn admit(&self) -> Result<(), ApiError> {
        let Target { kind, verb, name, .. } = &*self.target;
        self.authorize(*verb).await?;
        let why = "fleet objects live on members; the hub's controllers do not clean them up";
        match verb {
            Verb::List | Verb::DeleteCollection if self.target.scope().is_some() && self.is_hub_controller() => {
                self.require_no_deletion_under_way()?;
                // 405 on both is what lets a namespace finish and leaves its objects alone.
                Err(ApiError::MethodNotAllowed(why.to_owned()))
            }
            // The autoscaler is one of the hub's controllers.
            _ if self.target.subresource == Some(Subresource::Scale) => Ok(()),
            _ if !verb.reads() && self.is_hub_controller() => Err(ApiError::forbidden(*kind, name, why)),
            _ => Ok(()),
        }
    }

    /// Keeps a namespace until what is being deleted in it has gone. Helm's wait stops watching a namespace that has
    /// gone, and would wait for such an object in vain.
    fn require_no_deletion_under_way(&self) -> Result<(), ApiError> {
        let (kind, now) = (self.target.kind, Timestamp::now());
        let is_going = |object: &&Arc<Object>| {
            let since = Timestamp::deserialize(&object.value()["metadata"]["deletionTimestamp"]);
            since.is_ok_and(|since| now.duration_since(since) < NAMESPACE_HOLD)
        };
        let contents = self.server.hub.view.contents(kind, self.target.scope().unwrap_or_default());
        let mut candidates = contents.iter().filter(|object| object.mentions(r#""deletionTimestamp""#));
        candidates.find(is_going).map_or(Ok(()), |object| {
            let (name, why) = (object.key.name().to_owned(), "it is still being deleted".to_owned());
            Err(ApiError::Conflict { kind, name, why })
        })
    }

    /// The one name that the request's field selector allows.
    fn selected_name(&self) -> Option<String> {
        let fields = self.params.get("fieldSelector")?;
        Selector::parse(self.target.kind, "", fields)
            .ok()?
            .name()
            .filter(|name| name.len() <= MAX_NAME)
            .map(str::to_owned)
    }
}
