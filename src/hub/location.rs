//! Finds a control plane's own namespace on its member, and what the operator left there for the hub.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Namespace, Pod, Secret};
use kube::api::ListParams;
use kube::{Api, Client};
use moka::future::Cache;
use tokio::time::timeout;

use crate::api::error::ApiError;
use crate::api::hosting::{ACCESS_SECRET, Access, COMPONENT_LABEL, Component, belongs_to};
use crate::api::names::is_dns_label;
use crate::hub::members::{Home, Link};
use crate::telemetry::chain;
use crate::view::Object;

const TTL: Duration = Duration::from_secs(5);
const MAX_CACHED: u64 = 4096;
/// How many control planes can be entered while their members are down.
const MAX_REMEMBERED: u64 = 20_000;
/// How long a member gets to answer, if what it last said would do.
const PATIENCE: Duration = Duration::from_secs(2);
const MEMBER_TIMEOUT: Duration = Duration::from_secs(15);

/// A control plane, and the member that runs it.
#[derive(Clone)]
pub struct Plane {
    pub object: Arc<Object>,
    pub member: Home,
}

impl Plane {
    pub fn link(&self) -> Result<&Link, ApiError> {
        self.member.link.as_ref().map_err(Clone::clone)
    }

    pub fn unavailable(&self, why: &str) -> ApiError {
        ApiError::Unavailable(format!("control plane {} {why}", self.object.key))
    }

    /// The cause goes to the log only, as it may hold the member's address.
    pub fn unreachable(&self, why: &str, cause: &dyn std::error::Error) -> ApiError {
        let (member, control_plane) = (&*self.member.name, &self.object.key);
        tracing::warn!(member, %control_plane, error = chain(cause), "a control plane {why}");
        self.unavailable(why)
    }

    pub async fn ask_member<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
        let why = "cannot be looked up on its member";
        match self.link()?.broken.run_until_cancelled(timeout(MEMBER_TIMEOUT, request)).await {
            Some(Ok(Ok(answer))) => Ok(answer),
            Some(Ok(Err(error))) => Err(self.unreachable(why, &error)),
            Some(Err(elapsed)) => Err(self.unreachable(why, &elapsed)),
            None => Err(self.unavailable(why)),
        }
    }
}

pub struct Location {
    pub namespace: String,
    /// Missing until the operator has an endpoint.
    pub access: Option<Access>,
}

impl Location {
    pub fn access(&self, plane: &Plane) -> Result<&Access, ApiError> {
        self.access.as_ref().ok_or_else(|| plane.unavailable("has no endpoint yet"))
    }
}

/// The UIDs of member and control plane: one member must not be able to answer for another.
type Uids = (Arc<str>, Box<str>);

pub struct Locations {
    /// By the control plane's version too, because the status changes after the CAs do.
    fresh: Cache<(Uids, u64), Arc<Location>>,
    /// Those that are reached without their member's API server.
    last_known: Cache<Uids, Arc<Location>>,
}

impl Default for Locations {
    fn default() -> Self {
        Self {
            fresh: Cache::builder().max_capacity(MAX_CACHED).time_to_live(TTL).build(),
            last_known: Cache::new(MAX_REMEMBERED),
        }
    }
}

impl Locations {
    pub async fn find(&self, plane: &Plane) -> Result<Arc<Location>, ApiError> {
        let uids = (plane.member.uid.clone(), plane.object.stored_uid().into());
        let key = (uids.clone(), plane.object.member_version);
        let found = self.fresh.try_get_with(key.clone(), Box::pin(self.read(plane, uids))).await;
        let found = found.map_err(|error| ApiError::clone(&error))?;
        if found.access.is_none() {
            self.fresh.invalidate(&key).await;
        }
        Ok(found)
    }

    async fn read(&self, plane: &Plane, uids: Uids) -> Result<Arc<Location>, ApiError> {
        let last = self.last_known.get(&uids).await;
        let (asked, last_known) = (plane.clone(), self.last_known.clone());
        // A task, so that a slow member's answer is remembered too.
        let mut answer = tokio::spawn(async move {
            let found = ask(&asked).await?;
            match found.as_ref().filter(|it| it.access.as_ref().is_some_and(|access| !access.internal)) {
                Some(location) => last_known.insert(uids, location.clone()).await,
                None => last_known.invalidate(&uids).await,
            }
            Ok::<_, ApiError>(found)
        });
        let found = match last {
            None => answer.await.map_err(|error| plane.unreachable("cannot be looked up", &error))??,
            Some(last) => match timeout(PATIENCE, &mut answer).await {
                Ok(Ok(Ok(found))) => found,
                _ => return Ok(last),
            },
        };
        found.ok_or_else(|| unprovisioned(plane))
    }
}

pub async fn look_up(plane: &Plane) -> Result<Arc<Location>, ApiError> {
    ask(plane).await?.ok_or_else(|| unprovisioned(plane))
}

fn unprovisioned(plane: &Plane) -> ApiError {
    plane.unavailable("has not been provisioned")
}

/// A tenant may be able to write the status, so it is only a hint of where to look.
async fn ask(plane: &Plane) -> Result<Option<Arc<Location>>, ApiError> {
    let (member, object) = (plane.link()?.client(), plane.object.value());
    let Some(name) = object["status"]["namespace"].as_str().filter(|name| is_dns_label(name)) else { return Ok(None) };
    let namespace = plane.ask_member(Api::<Namespace>::all(member.clone()).get_opt(name)).await?;
    let uids = [plane.object.stored_uid(), &plane.object.uid];
    if !namespace.is_some_and(|namespace| uids.iter().any(|uid| belongs_to(&namespace, uid))) {
        return Ok(None);
    }
    let secrets = Api::<Secret>::namespaced(member, name);
    let access = plane.ask_member(secrets.get_opt(ACCESS_SECRET)).await?.as_ref().and_then(Access::from_secret);
    Ok(Some(Arc::new(Location { namespace: name.to_owned(), access })))
}

/// A component's pods, by name.
pub async fn pods(member: &Client, namespace: &str, component: Component) -> kube::Result<Vec<Pod>> {
    let labelled = ListParams::default().labels(&format!("{COMPONENT_LABEL}={}", component.name()));
    Ok(Api::<Pod>::namespaced(member.clone(), namespace).list(&labelled).await?.items)
}
