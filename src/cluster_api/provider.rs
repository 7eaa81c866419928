//! The provider's watches and its work queue.

use std::sync::Arc;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use kube::runtime::watcher;
use kube::{Api, Client, Config, Resource, ResourceExt};

use super::NAME;
use super::cluster::Cluster;
use super::hub::Hub;
use super::ownership::cluster_name;
use super::reconcile::{Context, reconcile};
use super::secrets::MANAGED_BY;
use crate::api::cluster_api::AirfieldControlPlane;
use crate::reconcile::{Cache, EventRecorder, Key, Next, Queue, Watched};

/// Its name in the metrics.
pub const CONTROLLER: &str = "cluster-api";
const WATCH_FILTER_LABEL: &str = "cluster.x-k8s.io/watch-filter";
const WORKERS: usize = 16;

/// Which objects this process looks after.
pub struct Scope {
    pub namespace: Option<String>,
    pub watch_filter: Option<String>,
}

impl Scope {
    fn watch<K: Watched + Resource<Scope = NamespaceResourceScope>>(&self, client: &Client, labels: &str) -> Cache<K> {
        let api = match &self.namespace {
            Some(namespace) => Api::namespaced(client.clone(), namespace),
            None => Api::all(client.clone()),
        };
        Cache::watch(api, watcher::Config::default().labels(labels))
    }
}

/// What a replica keeps whether it leads or not.
#[derive(Clone)]
pub struct Provider {
    client: Client,
    hub: Config,
    objects: Cache<AirfieldControlPlane>,
    /// Only to hear of changes. It never syncs while Cluster API is not installed.
    clusters: Cache<Cluster>,
    secrets: Cache<Secret>,
}

impl Provider {
    pub fn new(client: Client, hub: Config, scope: &Scope) -> Self {
        let filter = scope.watch_filter.as_ref().map(|value| format!("{WATCH_FILTER_LABEL}={value}"));
        let (objects, clusters) = (scope.watch(&client, &filter.unwrap_or_default()), scope.watch(&client, ""));
        let secrets = scope.watch(&client, &format!("{}={}", MANAGED_BY.0, MANAGED_BY.1));
        Self { client, hub, objects, clusters, secrets }
    }

    pub async fn synced(&self) {
        tokio::join!(self.objects.synced(), self.secrets.synced());
    }

    /// Runs for ever, and acts only while it is polled.
    pub async fn run(self) {
        let queue = Queue::new(CONTROLLER);
        let beside = |object: &ObjectMeta, name: &str| Key::new(object.namespace.as_deref().unwrap_or_default(), name);
        queue
            .on_changed(&self.objects, differ_only_in_status, |object| [Key::of(object)])
            .on_changed(&self.clusters, Cluster::asks_the_same, move |cluster| {
                cluster.control_plane().map(|name| beside(&cluster.metadata, name))
            })
            .on(&self.secrets, move |it| {
                Vec::from_iter(it.owner_references().iter().map(|owner| beside(&it.metadata, &owner.name)))
            });
        let (objects, inbox) = (self.objects.clone(), queue.clone());
        let listener = move |namespace: &str, changed: &Key| {
            let names = |object: &AirfieldControlPlane| {
                let project = &object.spec.project;
                *changed == Key::cluster(project)
                    || cluster_name(object).is_some_and(|it| *changed == Key::new(project, it))
            };
            objects.in_namespace(namespace).iter().filter(|it| names(it)).for_each(|it| inbox.push(Key::of(&**it)));
        };
        let (hub, events) =
            (Hub::new(self.hub.clone(), Arc::new(listener)), EventRecorder::new(self.client.clone(), NAME));
        let cx = Context { client: self.client.clone(), hub, events, secrets: self.secrets.clone() };
        queue.run(WORKERS, |key| self.look_at(&cx, key)).await;
    }

    async fn look_at(&self, cx: &Context, key: Key) -> kube::Result<Next> {
        if self.objects.contains(&key) {
            return reconcile(cx, key).await;
        }
        if self.objects.in_namespace(&key.namespace).is_empty() {
            cx.hub.forget(&key.namespace);
        }
        Ok(Next::OnChange)
    }
}

/// The status quotes the hub, whose words may differ each time, so a write of it must not lead to the next.
fn differ_only_in_status(one: &AirfieldControlPlane, other: &AirfieldControlPlane) -> bool {
    let bare = |it: &ObjectMeta| ObjectMeta { resource_version: None, managed_fields: None, ..it.clone() };
    bare(&one.metadata) == bare(&other.metadata)
}
