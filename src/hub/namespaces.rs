//! The metadata of the hub's Namespaces, whose labels select projects for policies and baselines.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use kube::api::ObjectMeta;
use parking_lot::RwLock;
use tokio::sync::watch;

use crate::api::claim::CLAIM_LABEL;
use crate::reconcile::manifest::{named, string_map};

#[derive(Default)]
pub struct Namespaces {
    all: RwLock<HashMap<String, Arc<ObjectMeta>>>,
    changed: watch::Sender<()>,
}

impl Namespaces {
    pub fn get(&self, name: &str) -> Option<Arc<ObjectMeta>> {
        self.all.read().get(name).cloned()
    }

    /// A project's Namespace. One that has yet to be made is given as it will be.
    pub fn of_project(&self, name: &str) -> Arc<ObjectMeta> {
        self.get(name).unwrap_or_else(|| {
            let labels = Some(string_map([("kubernetes.io/metadata.name", name), (CLAIM_LABEL, "true")]));
            Arc::new(ObjectMeta { labels, ..named("", name) })
        })
    }

    pub fn project_matches(&self, name: &str, matches: impl Fn(&BTreeMap<String, String>) -> bool) -> bool {
        self.of_project(name).labels.as_ref().is_some_and(matches)
    }

    pub fn names(&self) -> Vec<String> {
        self.all.read().keys().cloned().collect()
    }

    pub fn set(&self, name: &str, metadata: Option<ObjectMeta>) {
        match metadata {
            Some(it) => self.all.write().insert(name.to_owned(), ObjectMeta { managed_fields: None, ..it }.into()),
            None => self.all.write().remove(name),
        };
    }

    pub fn clear(&self) {
        self.all.write().clear();
    }

    pub fn announce(&self) {
        self.changed.send_replace(());
    }

    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }
}
