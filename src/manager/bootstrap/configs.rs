//! Which configs apply to a control plane, and what each waits for.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use kube::ResourceExt;
use serde::Serialize;

use crate::api::bootstrap::LocalBootstrapConfig;
use crate::api::control_plane::LocalControlPlane;
use crate::api::names::SYSTEM_NAMESPACE;
use crate::reconcile::{Cache, Key, is_deleting};

/// Configs by `namespace/name`.
pub type Configs = BTreeMap<String, Arc<LocalBootstrapConfig>>;

/// The configs that can select a control plane in `namespace`: those beside it, and the member's.
pub fn visible(cache: &Cache<LocalBootstrapConfig>, namespace: &str) -> Configs {
    let configs = [namespace, SYSTEM_NAMESPACE].into_iter().flat_map(|namespace| cache.in_namespace(namespace));
    configs.filter(|config| !is_deleting(&**config)).map(|config| (id(&config), config)).collect()
}

pub fn id(config: &LocalBootstrapConfig) -> String {
    Key::of(config).to_string()
}

pub fn selects(config: &LocalBootstrapConfig, plane: &LocalControlPlane) -> bool {
    !config.spec.selector.is_empty() && config.spec.selector.matches(plane.labels())
}

pub fn dependencies(config: &LocalBootstrapConfig) -> impl Iterator<Item = String> {
    let namespace = config.namespace().unwrap_or_default();
    let qualified = move |name: &String| if name.contains('/') { name.clone() } else { format!("{namespace}/{name}") };
    config.spec.depends_on.iter().map(qualified)
}

/// The shortest way from `start` back to itself, in words. A config that is `done` waits for nothing.
pub fn cycle(start: &str, configs: &Configs, done: impl Fn(&str) -> bool) -> Option<String> {
    let (mut paths, mut seen) = (VecDeque::from([vec![start.to_owned()]]), BTreeSet::new());
    while let Some(path) = paths.pop_front() {
        let last = path.last().and_then(|id| configs.get(id));
        for next in last.into_iter().flat_map(|config| dependencies(config)).filter(|next| !done(next)) {
            if next == start {
                return Some(format!("dependsOn has a cycle: {} -> {start}", path.join(" -> ")));
            } else if seen.insert(next.clone()) {
                paths.push_back(path.iter().cloned().chain([next]).collect());
            }
        }
    }
    None
}

/// Changes when what the config does is edited, but not with its selector or order.
pub fn actions_digest(config: &LocalBootstrapConfig) -> String {
    short_hash(&(&config.spec.manifests, &config.spec.job_template))
}

pub fn short_hash(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).unwrap_or_default();
    hex::encode(&digest(&SHA256, &json).as_ref()[..8])
}
