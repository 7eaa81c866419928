//! One watch per kind, shared by every controller of a process.
//!
//! Unlike kube's shared reflector, it waits for no subscriber and survives an object that does not decode.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource};
use parking_lot::{Mutex, RwLock};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::Decoded;
use super::follow::follow_events;
use super::key::Key;

/// A kind that can be cached.
pub trait Watched: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static {}
impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Watched for K {}

/// `None` stands for an object that exists but does not decode.
type Objects<K> = BTreeMap<Key, Option<Arc<K>>>;
/// Gets an object before and after a change. Returns false once nobody listens.
type Listener<K> = Box<dyn Fn(Option<&K>, Option<&K>) -> bool + Send + Sync>;

/// The objects of one watch. The watch ends with the last clone.
#[derive(Clone)]
pub struct Cache<K> {
    shared: Arc<Shared<K>>,
    _watch: Arc<AbortOnDropHandle<()>>,
}

struct Shared<K> {
    objects: RwLock<Objects<K>>,
    listeners: Mutex<Vec<Listener<K>>>,
    synced: CancellationToken,
}

impl<K: Watched> Cache<K> {
    /// Starts watching: `Cache::watch(Api::all(client), watcher::Config::default())`.
    pub fn watch(api: Api<Decoded<K>>, config: watcher::Config) -> Self {
        let shared = Arc::new(Shared::new());
        let watch = tokio::spawn(shared.clone().follow(api, config));
        Self { shared, _watch: Arc::new(AbortOnDropHandle::new(watch)) }
    }

    /// Waits for the first full list.
    pub async fn synced(&self) {
        self.shared.synced.cancelled().await;
    }

    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.shared.objects.read().get(key).cloned().flatten()
    }

    /// Also true of an object that does not decode. Ask this before cleaning up after one that seems gone.
    pub fn contains(&self, key: &Key) -> bool {
        self.shared.objects.read().contains_key(key)
    }

    pub fn all(&self) -> Vec<Arc<K>> {
        self.filter(|_| true)
    }

    pub fn filter(&self, keep: impl Fn(&K) -> bool) -> Vec<Arc<K>> {
        self.shared.objects.read().values().flatten().filter(|object| keep(object)).cloned().collect()
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<K>> {
        self.select(namespace, |_, object| object.cloned())
    }

    /// The names of the objects that [`Self::in_namespace`] leaves out.
    pub fn undecodable_in(&self, namespace: &str) -> Vec<String> {
        self.select(namespace, |key, object| object.is_none().then(|| key.name.clone()))
    }

    fn select<T>(&self, namespace: &str, pick: impl Fn(&Key, Option<&Arc<K>>) -> Option<T>) -> Vec<T> {
        let objects = self.shared.objects.read();
        let within = objects.range(Key::new(namespace, "")..).take_while(|(key, _)| key.namespace == namespace);
        within.filter_map(|(key, object)| pick(key, object.as_ref())).collect()
    }

    /// Calls `listener` with every present object, then with every change.
    pub(super) fn listen(&self, listener: Listener<K>) {
        let mut listeners = self.shared.listeners.lock();
        if self.all().iter().all(|object| listener(None, Some(object))) {
            listeners.push(listener);
        }
    }
}

impl<K: Watched> Shared<K> {
    fn new() -> Self {
        Self { objects: RwLock::default(), listeners: Mutex::default(), synced: CancellationToken::new() }
    }

    async fn follow(self: Arc<Self>, api: Api<Decoded<K>>, config: watcher::Config) {
        let mut listing = Objects::new();
        follow_events(api, config, |event| self.apply(event, &mut listing)).await;
    }

    fn apply(&self, event: Event<Decoded<K>>, listing: &mut Objects<K>) {
        let mut changes: Vec<[Option<Arc<K>>; 2]> = match event {
            Event::Init => return listing.clear(),
            Event::InitApply(object) => return listing.extend([decode(object)]),
            Event::InitDone => {
                let mut before = std::mem::replace(&mut *self.objects.write(), listing.clone());
                self.synced.cancel();
                let listed = std::mem::take(listing).into_iter();
                let mut changes: Vec<_> = listed.map(|(key, after)| [before.remove(&key).flatten(), after]).collect();
                changes.extend(before.into_values().map(|gone| [gone, None]));
                changes
            }
            Event::Apply(object) => {
                let (key, after) = decode(object);
                let before = self.objects.write().insert(key, after.clone());
                vec![[before.flatten(), after]]
            }
            Event::Delete(object) => vec![[self.objects.write().remove(&Key::of(&object)).flatten(), None]],
        };
        changes.retain(|sides| sides.iter().any(Option::is_some));
        let tell = |listener: &Listener<K>| {
            changes.iter().all(|[before, after]| listener(before.as_deref(), after.as_deref()))
        };
        self.listeners.lock().retain(tell);
    }
}

fn decode<K: Watched>(object: Decoded<K>) -> (Key, Option<Arc<K>>) {
    let key = Key::of(&object);
    if let Err(invalid) = &object.object {
        tracing::warn!(kind = %K::kind(&()), object = %key, error = invalid.error, "skipping an unreadable object");
    }
    let mut object = object.object.ok();
    // They can take more memory than the rest, and only those of Airfield's own kinds are read.
    if let Some(object) = object.as_mut().filter(|_| K::group(&()).is_empty()) {
        object.meta_mut().managed_fields = None;
    }
    (key, object.map(Arc::new))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::{Value, json};

    use super::*;

    fn config_map(name: &str, data: Value) -> Decoded<ConfigMap> {
        serde_json::from_value(json!({"metadata": {"namespace": "n", "name": name}, "data": data})).unwrap()
    }

    #[tokio::test]
    async fn keeps_going_past_an_unreadable_object_and_reports_what_a_relist_dropped() {
        let watch = Arc::new(AbortOnDropHandle::new(tokio::spawn(async {})));
        let cache = Cache::<ConfigMap> { shared: Arc::new(Shared::new()), _watch: watch };
        let mut listing = Objects::new();
        let mut feed = |events: Vec<_>| events.into_iter().for_each(|event| cache.shared.apply(event, &mut listing));
        let (good, bad) = (config_map("good", json!({})), config_map("bad", json!(7)));
        feed(vec![Event::Init, Event::InitApply(bad), Event::InitApply(good), Event::InitDone]);
        assert_eq!(cache.in_namespace("n").len(), 1);
        assert!(cache.contains(&Key::new("n", "bad")) && cache.get(&Key::new("n", "bad")).is_none());

        let (sender, heard) = std::sync::mpsc::channel();
        cache.listen(Box::new(move |before, after| sender.send((before.is_some(), after.is_some())).is_ok()));
        feed(vec![Event::Init, Event::InitDone]);
        assert_eq!(heard.try_iter().collect::<Vec<_>>(), [(false, true), (true, false)]);
        assert!(cache.all().is_empty());
    }
}
