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
use crate::hub::members::Link;
use crate::telemetry::chain;
use crate::view::Object;

const TTL: Duration = Duration::from_secs(5);
const MAX_CACHED: u64 = 4096;
const MEMBER_TIMEOUT: Duration = Duration::from_secs(15);

/// A control plane, and the member that runs it.
pub struct Plane {
    pub object: Arc<Object>,
    pub member: Link,
}

impl Plane {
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
        match self.member.broken.run_until_cancelled(timeout(MEMBER_TIMEOUT, request)).await {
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

/// By the UIDs of member and control plane: one member must not be able to answer for another. By its version too,
/// because the status changes after the CAs do.
pub struct Locations(Cache<(Arc<str>, Box<str>, u64), Arc<Location>>);

impl Default for Locations {
    fn default() -> Self {
        Self(Cache::builder().max_capacity(MAX_CACHED).time_to_live(TTL).build())
    }
}

impl Locations {
    pub async fn find(&self, plane: &Plane) -> Result<Arc<Location>, ApiError> {
        let key = (plane.member.uid.clone(), plane.object.uid.clone(), plane.object.member_version);
        let found = self.0.try_get_with(key.clone(), Box::pin(look_up(plane))).await;
        let found = found.map_err(|error| ApiError::clone(&error))?;
        if found.access.is_none() {
            self.0.invalidate(&key).await;
        }
        Ok(found)
    }
}

/// A tenant may be able to write the status, so it is only a hint of where to look.
pub async fn look_up(plane: &Plane) -> Result<Arc<Location>, ApiError> {
    let unprovisioned = || plane.unavailable("has not been provisioned");
    let object = plane.object.value();
    let name = object["status"]["namespace"].as_str().filter(|name| is_dns_label(name)).ok_or_else(unprovisioned)?;
    let namespace = plane.ask_member(Api::<Namespace>::all(plane.member.client()).get_opt(name)).await?;
    if !namespace.is_some_and(|namespace| belongs_to(&namespace, &plane.object.uid)) {
        return Err(unprovisioned());
    }
    let secrets = Api::<Secret>::namespaced(plane.member.client(), name);
    let access = plane.ask_member(secrets.get_opt(ACCESS_SECRET)).await?.as_ref().and_then(Access::from_secret);
    Ok(Arc::new(Location { namespace: name.to_owned(), access }))
}

/// A component's pods, by name.
pub async fn pods(member: &Client, namespace: &str, component: Component) -> kube::Result<Vec<Pod>> {
    let labelled = ListParams::default().labels(&format!("{COMPONENT_LABEL}={}", component.name()));
    Ok(Api::<Pod>::namespaced(member.clone(), namespace).list(&labelled).await?.items)
}
