//! Queues keys when the Secrets and ConfigMaps that they name change.
//!
//! Airfield may read Secrets only in some namespaces, so it has one watch of metadata for each namespace and kind that
//! something names.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::PartialObjectMeta;
use kube::runtime::watcher::Event;
use kube::{Api, Client, Resource, ResourceExt};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::follow::follow_events;
use super::{Key, Queue, Watched};
use crate::api::sources::{Source, Sources};

/// The names that each key waits for.
type Interests = Arc<Mutex<HashMap<Key, BTreeSet<String>>>>;

struct Watch {
    interests: Interests,
    _task: AbortOnDropHandle<()>,
}

pub struct SourceWatches {
    client: Client,
    queue: Queue,
    open: Mutex<HashMap<(String, Source), Watch>>,
}

impl SourceWatches {
    pub fn new(client: Client, queue: Queue) -> Self {
        Self { client, queue, open: Mutex::default() }
    }

    /// Replaces what `key` names in `namespace`. Call it before reading those objects, so that no change is missed.
    pub fn set(&self, key: &Key, namespace: &str, named: &Sources) {
        let mut open = self.open.lock();
        for kind in Source::ALL {
            let place = (namespace.to_owned(), kind);
            let names: BTreeSet<_> = named.iter().filter(|it| it.0 == kind).map(|(_, name)| name.clone()).collect();
            if !names.is_empty() {
                let watch = open.entry(place).or_insert_with(|| self.start(namespace, kind));
                watch.interests.lock().insert(key.clone(), names);
            } else if let Some(interests) = open.get(&place).map(|watch| watch.interests.clone()) {
                let mut interests = interests.lock();
                interests.remove(key);
                if interests.is_empty() {
                    open.remove(&place);
                }
            }
        }
    }

    fn start(&self, namespace: &str, kind: Source) -> Watch {
        let interests = Interests::default();
        let task = match kind {
            Source::Secret => self.follow::<Secret>(namespace, interests.clone()),
            Source::ConfigMap => self.follow::<ConfigMap>(namespace, interests.clone()),
        };
        Watch { interests, _task: task }
    }

    fn follow<K>(&self, namespace: &str, interests: Interests) -> AbortOnDropHandle<()>
    where
        K: Watched + Resource<Scope = NamespaceResourceScope>,
    {
        let (api, queue) =
            (Api::<PartialObjectMeta<K>>::namespaced(self.client.clone(), namespace), self.queue.clone());
        AbortOnDropHandle::new(tokio::spawn(follow_events(api, Default::default(), move |event| {
            let changed = match event {
                Event::Init | Event::InitApply(_) => return,
                Event::InitDone => None,
                Event::Apply(object) | Event::Delete(object) => Some(object.name_any()),
            };
            for (key, names) in interests.lock().iter() {
                if changed.as_ref().is_none_or(|name| names.contains(name)) {
                    queue.push(key.clone());
                }
            }
        })))
    }
}
