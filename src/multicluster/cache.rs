//! The watched objects of every engaged cluster, and their indexes.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use kube::runtime::reflector::{ObjectRef, Store};
use kube::{Resource, ResourceExt};
use parking_lot::{Mutex, RwLock};

/// Gives the values under which an object is indexed.
pub(super) type Indexer<K> = Arc<dyn Fn(&K) -> Vec<String> + Send + Sync>;

/// Reads the objects that a [`Controller`](super::Controller) watches, from memory.
///
/// A cluster that is not engaged, or has not been listed yet, has no objects.
#[derive(Clone)]
pub struct Cache<K: Resource<DynamicType = ()> + 'static> {
    pub(super) clusters: Arc<RwLock<HashMap<String, Arc<ClusterCache<K>>>>>,
}

impl<K: Resource<DynamicType = ()> + Clone> Cache<K> {
    /// One object of a cluster.
    pub fn get(&self, cluster: &str, object: &ObjectRef<K>) -> Option<Arc<K>> {
        self.clusters.read().get(cluster)?.store.get(object)
    }

    /// All objects of a cluster, in no order.
    pub fn list(&self, cluster: &str) -> Vec<Arc<K>> {
        self.clusters.read().get(cluster).map(|cache| cache.store.state()).unwrap_or_default()
    }

    /// The objects of a cluster to which the index gives `value`, by namespace and name. An unknown index has none.
    pub fn by_index(&self, cluster: &str, index: &str, value: &str) -> Vec<Arc<K>> {
        self.clusters.read().get(cluster).map(|cache| cache.by_index(index, value)).unwrap_or_default()
    }
}

/// Namespace and name.
type Key = (Option<String>, String);
/// An index's name and a value in it.
type Term = (String, String);

pub(super) struct ClusterCache<K: Resource<DynamicType = ()> + 'static> {
    pub store: Store<K>,
    indexers: Vec<(String, Indexer<K>)>,
    postings: Mutex<Postings>,
}

#[derive(Default)]
struct Postings {
    keys: HashMap<Term, BTreeSet<Key>>,
    terms: HashMap<Key, Vec<Term>>,
}

impl<K: Resource<DynamicType = ()> + Clone> ClusterCache<K> {
    pub fn new(store: Store<K>, indexers: Vec<(String, Indexer<K>)>) -> Self {
        Self { store, indexers, postings: Mutex::default() }
    }

    pub fn index(&self, object: &K) {
        let terms = self.terms(object);
        self.postings.lock().set(key(object), terms);
    }

    pub fn unindex(&self, object: &K) {
        self.postings.lock().set(key(object), Vec::new());
    }

    pub fn reindex(&self) {
        let mut postings = Postings::default();
        for object in self.store.state() {
            postings.set(key(&*object), self.terms(&object));
        }
        *self.postings.lock() = postings;
    }

    fn terms(&self, object: &K) -> Vec<Term> {
        let indexers = self.indexers.iter();
        indexers.flat_map(|(name, values)| values(object).into_iter().map(|value| (name.clone(), value))).collect()
    }

    fn by_index(&self, index: &str, value: &str) -> Vec<Arc<K>> {
        let keys = self.postings.lock().keys.get(&(index.to_owned(), value.to_owned())).cloned();
        let find = |(namespace, name): Key| {
            let mut reference = ObjectRef::new(&name);
            reference.namespace = namespace;
            self.store.get(&reference)
        };
        keys.into_iter().flatten().filter_map(find).collect()
    }
}

impl Postings {
    fn set(&mut self, key: Key, terms: Vec<Term>) {
        for term in self.terms.remove(&key).unwrap_or_default() {
            if self.keys.get_mut(&term).is_some_and(|keys| keys.remove(&key) && keys.is_empty()) {
                self.keys.remove(&term);
            }
        }
        for term in &terms {
            self.keys.entry(term.clone()).or_default().insert(key.clone());
        }
        if !terms.is_empty() {
            self.terms.insert(key, terms);
        }
    }
}

fn key(object: &impl Resource) -> Key {
    (object.namespace(), object.name_any())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_is_posted_only_under_its_latest_values() {
        let (key, term) = ((None, "a".to_owned()), |value: &str| ("team".to_owned(), value.to_owned()));
        let mut postings = Postings::default();
        postings.set(key.clone(), vec![term("red"), term("red"), term("blue")]);
        postings.set(key.clone(), vec![term("blue")]);
        assert_eq!(postings.keys, HashMap::from([(term("blue"), BTreeSet::from([key.clone()]))]));
        postings.set(key, Vec::new());
        assert!(postings.keys.is_empty() && postings.terms.is_empty());
    }
}
