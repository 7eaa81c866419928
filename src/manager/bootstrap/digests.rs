//! The digest by which a run is known to be of a config as it stands. A Continuous config's covers its sources.

use std::collections::HashMap;
use std::time::Duration;

use kube::api::DynamicObject;
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;

use super::configs::{actions_digest, short_hash};
use super::sources::sources_named_by;
use crate::api::bootstrap::LocalBootstrapConfig;
use crate::api::names::SYSTEM_NAMESPACE;
use crate::api::sources::{Source, Sources};
use crate::reconcile::{Key, Next, Queue, SourceWatches};

/// The Secrets of the system namespace are granted by name, for `get` alone, so they cannot be watched.
const POLL: Duration = Duration::from_secs(2);
/// In case a watch is refused.
const RESYNC: Duration = Duration::from_secs(60);

pub struct Digests {
    client: Client,
    watches: SourceWatches,
    /// For each Continuous config, the digest of its actions, and that of them with their sources.
    known: Mutex<HashMap<Key, (String, String)>>,
}

impl Digests {
    /// A config is put in `queue` when one of its sources changes.
    pub fn new(client: Client, queue: Queue) -> Self {
        Self { watches: SourceWatches::new(client.clone(), queue), client, known: Mutex::default() }
    }

    /// `None` until the sources have been looked at.
    pub fn of(&self, config: &LocalBootstrapConfig) -> Option<String> {
        let actions = actions_digest(config);
        if !config.spec.is_continuous() {
            return Some(actions);
        }
        self.known.lock().get(&Key::of(config)).filter(|(of, _)| *of == actions).map(|(_, digest)| digest.clone())
    }

    pub fn forget(&self, config: &Key) {
        self.watches.set(config, &config.namespace, &Sources::new());
        self.known.lock().remove(config);
    }

    /// Looks at a Continuous config's sources. Returns whether its digest has changed.
    pub async fn refresh(&self, config: &LocalBootstrapConfig) -> kube::Result<(bool, Next)> {
        let (key, sources) = (Key::of(config), sources_named_by(&config.spec));
        let is_polled = |kind: Source| kind == Source::Secret && key.namespace == SYSTEM_NAMESPACE;
        self.watches.set(&key, &key.namespace, &sources.iter().filter(|it| !is_polled(it.0)).cloned().collect());
        // Versions, because a digest of the content would let a viewer of the status test guesses at a Secret.
        let mut versions = Vec::new();
        for (kind, name) in &sources {
            let api = Api::<DynamicObject>::namespaced_with(self.client.clone(), &key.namespace, &kind.resource());
            versions.push(match api.get_metadata_opt(name).await {
                // The run says so.
                Err(kube::Error::Api(status)) if status.is_forbidden() => None,
                found => found?.map(|source| (source.uid(), source.resource_version())),
            });
        }
        let next = Next::After(if sources.iter().any(|it| is_polled(it.0)) { POLL } else { RESYNC });
        let actions = actions_digest(config);
        let entry = (actions.clone(), short_hash(&(actions, versions)));
        Ok((self.known.lock().insert(key, entry.clone()) != Some(entry), next))
    }
}
