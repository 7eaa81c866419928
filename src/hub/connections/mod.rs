//! Keeps Secrets with short-lived credentials for control planes: those that `spec.connectionSecret` asks for in a
//! project's namespace, and those in Argo CD's.

mod secret;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::api::DynamicObject;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use self::secret::Wanted;
use super::changes;
use super::location::{Plane, look_up};
use super::members::Link;
use super::secrets::{self, ON_HUB};
use super::state::Hub;
use crate::api::control_plane::ConnectionSecret;
use crate::api::error::ApiError;
use crate::api::kinds::Kind;
use crate::api::reason::Reason;
use crate::api::sources::{CONNECTION_LABEL, Source};
use crate::reconcile::renewal::{RESYNC, way_in};
use crate::reconcile::{Key, Next, Queue, SourceWatches};
use crate::telemetry::chain;
use crate::view::Object;

const WORKERS: usize = 8;
const AFTER_REFUSAL: Duration = Duration::from_secs(30);
const RECHECK: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("a request to the hub failed")]
    Hub(#[from] kube::Error),
    #[error(transparent)]
    Member(#[from] ApiError),
    #[error("cannot issue a credential")]
    Pki(#[from] crate::pki::Error),
}

struct Connections<'a> {
    hub: &'a Hub,
    queue: Arc<Queue>,
    watches: SourceWatches,
    /// The projects that may have such Secrets. The others cost no request.
    served: Mutex<HashSet<String>>,
}

pub async fn keep(hub: &Hub) {
    let queue = hub.connections.open("connection-secrets");
    let watches = SourceWatches::new(hub.client.clone(), Queue::clone(&queue));
    let this = Connections { hub, queue, watches, served: Mutex::default() };
    let follow = changes::of_objects(&hub.view, Kind::ControlPlane, |before, after| {
        let [before_it, after_it] = [before, after].map(|side| side.filter(|plane| this.may_want(plane)).map(bearing));
        if let Some(plane) = after.or(before).filter(|_| before_it != after_it) {
            this.queue.push(Key::cluster(plane.key.namespace()));
        }
    });
    tokio::join!(follow, this.queue_earlier_secrets(), this.queue.run(WORKERS, |key| this.reconcile(key)));
}

/// The parts of a control plane that its Secrets depend on.
fn bearing(plane: &Object) -> Value {
    let plane = plane.value();
    json!([plane["metadata"]["labels"], plane["spec"]["connectionSecret"], way_in(&plane["status"])])
}

impl Connections<'_> {
    fn api(&self, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.hub.client.clone(), namespace, &Source::Secret.resource())
    }

    fn may_want(&self, plane: &Object) -> bool {
        self.hub.argo_cd.is_some() || plane.mentions(r#""connectionSecret""#)
    }

    /// A control plane that went while no server ran has left its Secrets behind.
    async fn queue_earlier_secrets(&self) {
        let find = || async {
            let mut projects = ON_HUB.namespaces(&self.hub.client).await?;
            if let Some(argo) = &self.hub.argo_cd {
                let registered = secrets::written(&self.api(&argo.namespace), CONNECTION_LABEL).await?;
                projects.extend(registered.iter().filter_map(|secret| secret.labels().get(CONNECTION_LABEL).cloned()));
            }
            Ok(projects)
        };
        for project in super::retry::retry_forever("find the connection Secrets", find).await {
            self.served.lock().insert(project.clone());
            self.queue.push(Key::cluster(&project));
        }
    }

    async fn reconcile(&self, key: Key) -> Result<Next, Error> {
        let (hub, project) = (self.hub, key.name.as_str());
        let claim = hub.view.read().names().claim(project).cloned();
        let is_open = claim.as_ref().is_some_and(|claim| !claim.suspended);
        let mut planes = hub.view.contents(Kind::ControlPlane, project);
        planes.retain(|plane| is_open && self.may_want(plane));
        let mut places = vec![(project, planes.iter().filter_map(asked_for).collect::<Vec<_>>())];
        if let Some(argo) = &hub.argo_cd {
            let is_selected = |plane: &&Arc<Object>| {
                let labels = BTreeMap::deserialize(&plane.value()["metadata"]["labels"]).unwrap_or_default();
                argo.selector.matches(&labels)
                    && hub.namespaces.project_matches(project, |it| argo.project_selector.matches(it))
            };
            places.push((&argo.namespace, planes.iter().filter(is_selected).map(Wanted::by_argo_cd).collect()));
        }
        let is_idle = places.iter().all(|(_, wanted)| wanted.is_empty());
        if is_idle && !self.served.lock().contains(project) {
            return Ok(Next::OnChange);
        }
        self.served.lock().insert(project.to_owned());
        // While the member is away, nothing can be renewed, and a control plane's absence is not known.
        let Ok(member) = claim.filter(|_| is_open).map(|claim| hub.members.link(&claim.member_uid)).transpose() else {
            return Ok(Next::After(RECHECK));
        };
        if !places[0].1.is_empty() {
            ON_HUB.bind(&hub.client, project).await?;
        }
        let mut next = RESYNC;
        for (namespace, wanted) in &places {
            self.watches.set(&key, namespace, &wanted.iter().map(|it| (Source::Secret, it.name.clone())).collect());
            next = next.min(self.sync(project, namespace, wanted, member.as_ref()).await?);
        }
        if is_idle {
            self.served.lock().remove(project);
            return Ok(Next::OnChange);
        }
        Ok(Next::After(next))
    }

    /// Returns when to look again.
    async fn sync(
        &self,
        project: &str,
        namespace: &str,
        wanted: &[Wanted],
        member: Option<&Link>,
    ) -> Result<Duration, Error> {
        let (api, mut next) = (self.api(namespace), RESYNC);
        let present = secrets::written(&api, &format!("{CONNECTION_LABEL}={project}")).await?;
        for unwanted in present.iter().filter(|secret| !wanted.iter().any(|wanted| wanted.owns(secret))) {
            secrets::remove(&api, unwanted).await?;
        }
        for (wanted, member) in wanted.iter().filter(|wanted| wanted.has_endpoint()).zip(member.into_iter().cycle()) {
            let ours = present.iter().find(|secret| wanted.owns(secret));
            if ours.is_some_and(|secret| wanted.is_met_by(secret, Timestamp::now())) {
                continue;
            }
            // One control plane's trouble must not let the others' credentials expire.
            match self.write(&api, wanted, ours, member).await {
                Ok(()) => {}
                Err(Error::Hub(kube::Error::Api(status))) if status.is_forbidden() => {
                    let message = format!("The hub refuses Secret {namespace}/{}: {}", wanted.name, status.message);
                    self.hub
                        .events
                        .warning_about_any(&secrets::reference(&wanted.plane), Reason::SecretRefused, &message)
                        .await;
                    next = next.min(AFTER_REFUSAL);
                }
                Err(error) => {
                    tracing::warn!(control_plane = %wanted.plane.key, error = chain(&error), "cannot write a connection Secret");
                    next = RECHECK;
                }
            }
        }
        Ok(next)
    }

    async fn write(
        &self,
        api: &Api<DynamicObject>,
        wanted: &Wanted,
        ours: Option<&DynamicObject>,
        member: &Link,
    ) -> Result<(), Error> {
        let plane = Plane { object: wanted.plane.clone(), member: member.clone().into() };
        let location = look_up(&plane).await?;
        let (access, name) = (location.access(&plane)?, &wanted.name);
        let is_remote = *self.hub.view.read().names().hub_uid() != *member.uid;
        let (reason, message) = match secrets::put(api, wanted.render(access, Timestamp::now())?, ours).await? {
            false => (
                Reason::SecretTaken,
                format!("Secret {name} on the hub is someone else's, so no credential is put there"),
            ),
            true if access.internal && is_remote => {
                (Reason::EndpointInternal, format!("The address in Secret {name} works only inside {}", member.name))
            }
            true => return Ok(()),
        };
        self.hub.events.warning_about_any(&secrets::reference(&wanted.plane), reason, &message).await;
        Ok(())
    }
}

fn asked_for(plane: &Arc<Object>) -> Option<Wanted> {
    let ConnectionSecret { name, format } =
        ConnectionSecret::deserialize(&plane.value()["spec"]["connectionSecret"]).ok()?;
    let user = format!("connection-secret:{}", name.0);
    Some(Wanted { plane: plane.clone(), name: name.0, format: format.unwrap_or_default(), user })
}
