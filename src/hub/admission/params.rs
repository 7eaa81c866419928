//! Reads a policy's parameters from the hub. They are read for each write, so that no kind needs a watch.

use std::time::Duration;

use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, TypeMeta};
use kube::discovery::{Scope, pinned_kind};
use kube::{Api, Client, ResourceExt};
use moka::future::Cache;
use tokio::time::timeout;

use super::cel::{Value, from_json};
use super::policy::{Action, ParamRef};
use crate::reconcile::manifest::to_json;
use crate::telemetry::chain;

const TIMEOUT: Duration = Duration::from_secs(10);
const KINDS_TTL: Duration = Duration::from_secs(60);
const MAX_KINDS: u64 = 256;
/// Of the kind in one namespace, where a selector chooses among them.
const MAX_LISTED: u32 = 500;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("failed to find resource referenced by paramKind: {0}")]
    NoSuchKind(String),
    #[error("cannot use namespaced paramRef in policy binding that matches cluster-scoped resources")]
    NoNamespace,
    #[error("paramRef.namespace must not be provided for a cluster-scoped `paramKind`")]
    NotNamespaced,
    #[error("no params found for policy binding with `Deny` parameterNotFoundAction")]
    NotFound,
    #[error("there are more than {MAX_LISTED} objects among which to select params")]
    TooMany,
    #[error("Airfield may not read {0} on the hub; see the ClusterRole airfield-policy-parameters")]
    Forbidden(String),
    #[error("the params cannot be read from the hub")]
    Unavailable,
}

pub struct Params {
    hub: Client,
    kinds: Cache<GroupVersionKind, (ApiResource, Scope)>,
}

impl Params {
    pub fn new(hub: Client) -> Self {
        Self { hub, kinds: Cache::builder().max_capacity(MAX_KINDS).time_to_live(KINDS_TTL).build() }
    }

    /// The values of `params` with which a policy must pass. `namespace` is the request's.
    pub async fn read(&self, kind: &TypeMeta, reference: &ParamRef, namespace: &str) -> Result<Vec<Value>, Error> {
        let found = timeout(TIMEOUT, self.find(kind, reference, namespace)).await.map_err(|_| Error::Unavailable)??;
        if found.is_empty() && reference.parameter_not_found_action == Some(Action::Deny) {
            return Err(Error::NotFound);
        }
        // The items of a list do not name their kind.
        let typed = |object| from_json(&to_json(&DynamicObject { types: Some(kind.clone()), ..object }));
        Ok(found.into_iter().map(typed).collect())
    }

    async fn find(&self, kind: &TypeMeta, reference: &ParamRef, namespace: &str) -> Result<Vec<DynamicObject>, Error> {
        let no_such_kind = || Error::NoSuchKind(format!("{} in {}", kind.kind, kind.api_version));
        let name = GroupVersionKind::try_from(kind).map_err(|_| no_such_kind())?;
        let discover =
            async { pinned_kind(&self.hub, &name).await.map(|(resource, offered)| (resource, offered.scope)) };
        let (resource, scope) =
            self.kinds.try_get_with(name.clone(), Box::pin(discover)).await.map_err(|error| match &*error {
                kube::Error::Api(status) if status.code == 404 => no_such_kind(),
                kube::Error::Discovery(_) => no_such_kind(),
                _ => Error::Unavailable,
            })?;
        let api: Api<DynamicObject> = match (scope, reference.namespace.as_str(), namespace) {
            (Scope::Cluster, "", _) => Api::all_with(self.hub.clone(), &resource),
            (Scope::Cluster, ..) => return Err(Error::NotNamespaced),
            (Scope::Namespaced, "", "") => return Err(Error::NoNamespace),
            (Scope::Namespaced, "", namespace) | (Scope::Namespaced, namespace, _) => {
                Api::namespaced_with(self.hub.clone(), namespace, &resource)
            }
        };
        let failed = |error| match error {
            kube::Error::Api(status) if status.is_forbidden() => Error::Forbidden(resource.plural.clone()),
            other => {
                tracing::warn!(error = chain(&other), "cannot read a policy's params");
                Error::Unavailable
            }
        };
        if !reference.name.is_empty() {
            return Ok(Vec::from_iter(api.get_opt(&reference.name).await.map_err(failed)?));
        }
        let exact = reference.selector.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let narrowed = ListParams::default().labels(&Vec::from_iter(exact).join(",")).limit(MAX_LISTED);
        let list = api.list(&narrowed).await.map_err(failed)?;
        if list.metadata.continue_.is_some_and(|more| !more.is_empty()) {
            return Err(Error::TooMany);
        }
        Ok(list.items.into_iter().filter(|object| reference.selector.matches(object.labels())).collect())
    }
}
