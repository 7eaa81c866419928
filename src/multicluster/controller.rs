//! One reconciler across all engaged clusters.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, TryStreamExt};
use kube::runtime::controller::{self, Action};
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::task::{AbortHandle, JoinSet};
use tracing::Instrument;

use super::cache::{Cache, ClusterCache, Indexer};
use super::{Clusters, Connection};
use crate::backoff::Backoff;
use crate::telemetry::chain;

const RECONCILES_PER_CLUSTER: u16 = 16;
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(300));

/// An object to reconcile, and where it lives.
#[non_exhaustive]
pub struct Request<K> {
    /// The cluster's name.
    pub cluster: String,
    /// A client of that cluster.
    pub client: Client,
    /// The object, as last seen.
    pub object: Arc<K>,
}

type Customizer<K> = Box<dyn Fn(controller::Controller<K>, &Client) -> controller::Controller<K> + Send + Sync>;

/// Runs one reconciler for the objects of kind `K` in every engaged cluster.
///
/// - Each cluster has its own watch and queue, so one that hangs delays no other.
/// - An object is reconciled by one call at a time, and a cluster by at most 16.
/// - When a cluster is disengaged, its running reconciles are dropped at their next `await`. When it is engaged
///   again, all of its objects are reconciled again.
/// - A failed reconcile is logged and retried after a pause that doubles from 250 ms to 5 minutes.
/// - As with kube's own controller, a deleted object is not reconciled: use a finalizer.
pub struct Controller<K: Resource<DynamicType = ()> + Clone + Debug + 'static> {
    clusters: Clusters,
    watch: watcher::Config,
    indexers: Vec<(String, Indexer<K>)>,
    customize: Customizer<K>,
    cache: Cache<K>,
}

impl<K> Controller<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    /// A controller for the objects that `watch` selects, in all namespaces.
    pub fn new(clusters: Clusters, watch: watcher::Config) -> Self {
        let cache = Cache { clusters: Arc::default() };
        Self { clusters, watch, indexers: Vec::new(), customize: Box::new(|controller, _| controller), cache }
    }

    /// Adds an index for [`Cache::by_index`]. It applies to every cluster, whenever it is engaged.
    #[must_use]
    pub fn index(mut self, name: &str, values: impl Fn(&K) -> Vec<String> + Send + Sync + 'static) -> Self {
        self.indexers.push((name.to_owned(), Arc::new(values)));
        self
    }

    /// Adjusts each cluster's own kube controller as it starts, for instance with `owns` or `watches`.
    #[must_use]
    pub fn customize(
        mut self,
        adjust: impl Fn(controller::Controller<K>, &Client) -> controller::Controller<K> + Send + Sync + 'static,
    ) -> Self {
        let earlier = self.customize;
        self.customize = Box::new(move |controller, client| adjust(earlier(controller, client), client));
        self
    }

    /// A reader of the watched objects.
    pub fn cache(&self) -> Cache<K> {
        self.cache.clone()
    }

    /// Runs until the future is dropped, which stops all of its work.
    ///
    /// # Panics
    ///
    /// If `reconcile` does.
    pub async fn run<F, Fut, E>(self, reconcile: F)
    where
        F: Fn(Request<K>) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Action, E>> + Send + 'static,
        E: std::error::Error + Send + 'static,
    {
        let reconcile = Arc::new(reconcile);
        let mut inventory = self.clusters.subscribe();
        let mut running = HashMap::<String, (Connection, AbortHandle)>::new();
        let mut tasks = JoinSet::new();
        loop {
            let current = inventory.borrow_and_update().clone();
            let is_engaged = |name: &str, connection: &Connection| {
                current.get(name).is_some_and(|now| now.connection() == Ok(connection))
            };
            for (name, (_, task)) in running.extract_if(|name, (connection, _)| !is_engaged(name, connection)) {
                task.abort();
                self.cache.clusters.write().remove(&name);
                tracing::info!(cluster = name, "disengaged");
            }
            for cluster in current.iter() {
                let (name, Ok(connection)) = (cluster.name(), cluster.connection()) else { continue };
                running.entry(name.to_owned()).or_insert_with(|| {
                    tracing::info!(cluster = name, "engaged");
                    let work = self.engage(name.to_owned(), connection.client(), reconcile.clone());
                    (connection.clone(), tasks.spawn(work.instrument(tracing::info_span!("cluster", name))))
                });
            }
            tokio::select! {
                changed = inventory.changed() => if changed.is_err() { return },
                Some(Err(ended)) = tasks.join_next() => if let Ok(panic) = ended.try_into_panic() {
                    std::panic::resume_unwind(panic);
                },
            }
        }
    }

    fn engage<F, Fut, E>(
        &self,
        cluster: String,
        client: Client,
        reconcile: Arc<F>,
    ) -> impl Future<Output = ()> + use<K, F, Fut, E>
    where
        F: Fn(Request<K>) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Action, E>> + Send + 'static,
        E: std::error::Error + Send + 'static,
    {
        let writer = Writer::default();
        let store = writer.as_reader();
        let cache = Arc::new(ClusterCache::new(store.clone(), self.indexers.clone()));
        self.cache.clusters.write().insert(cluster.clone(), cache.clone());
        let changes = changes(watcher::watcher(Api::all(client.clone()), self.watch.clone()), writer, cache);
        let controller = controller::Controller::for_stream(changes, store.clone())
            .with_config(controller::Config::default().concurrency(RECONCILES_PER_CLUSTER));
        let controller = (self.customize)(controller, &client);
        let retries = Arc::new(Retries { store, failures: Mutex::default() });
        let attempt = move |object: Arc<K>, retries: Arc<Retries<K>>| {
            let key = ObjectRef::from_obj(&*object);
            let outcome = reconcile(Request { cluster: cluster.clone(), client: client.clone(), object });
            async move { outcome.await.inspect(|_| retries.succeeded(&key)) }
        };
        controller.run(attempt, |object, error, retries| retries.failed(&object, error), retries).for_each(|outcome| {
            if let Err(controller::Error::QueueError(error)) = outcome {
                tracing::warn!(error = chain(&error), "cannot watch; retrying");
            }
            std::future::ready(())
        })
    }
}

/// The objects to reconcile, each only once the store and the indexes show it.
fn changes<K: Resource<DynamicType = ()> + Clone + 'static>(
    events: impl Stream<Item = watcher::Result<Event<K>>>,
    mut writer: Writer<K>,
    cache: Arc<ClusterCache<K>>,
) -> impl Stream<Item = watcher::Result<K>> {
    let apply = move |event| {
        writer.apply_watcher_event(&event);
        let changed = match event {
            Event::Apply(object) => {
                cache.index(&object);
                vec![object]
            }
            Event::Delete(object) => {
                cache.unindex(&object);
                Vec::new()
            }
            Event::InitDone => {
                cache.reindex();
                cache.store.state().into_iter().map(Arc::unwrap_or_clone).collect()
            }
            Event::Init | Event::InitApply(_) => Vec::new(),
        };
        futures::stream::iter(changed).map(Ok)
    };
    events.map_ok(apply).try_flatten()
}

/// How often in a row each object of one cluster has failed.
struct Retries<K: Resource<DynamicType = ()> + 'static> {
    store: Store<K>,
    failures: Mutex<HashMap<ObjectRef<K>, u32>>,
}

impl<K: Resource<DynamicType = ()> + Clone> Retries<K> {
    fn succeeded(&self, object: &ObjectRef<K>) {
        self.failures.lock().remove(object);
    }

    fn failed(&self, object: &K, error: &dyn std::error::Error) -> Action {
        let object = ObjectRef::from_obj(object);
        tracing::warn!(%object, error = chain(error), "cannot reconcile; retrying");
        let mut failures = self.failures.lock();
        if failures.len() > self.store.len() {
            failures.retain(|object, _| self.store.get(object).is_some());
        }
        let earlier = failures.entry(object).and_modify(|count| *count = count.saturating_add(1)).or_insert(0);
        Action::requeue(BACKOFF.delay(*earlier))
    }
}
