//! Which configs apply to a control plane, and what each waits for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use aws_lc_rs::digest::{SHA256, digest};
use kube::ResourceExt;
use moka::policy::EvictionPolicy;
use serde::Serialize;

use crate::api::bootstrap::LocalBootstrapConfig;
use crate::api::control_plane::LocalControlPlane;
use crate::api::names::{FLEET_NAMESPACE, MEMBER_WIDE};
use crate::reconcile::{Cache, Key, is_deleting};

pub const FIELD_MANAGER: &str = "airfield-bootstrap";
/// How many dependencies one search for a cycle follows. The configs of a longer cycle just wait.
const CYCLE_STEPS: usize = 256;
const REMEMBERED_DIGESTS: u64 = 10_000;

/// By a config's UID and resourceVersion.
type Digests = moka::sync::Cache<(String, String), String>;

/// Configs by `namespace/name`.
pub type Configs = BTreeMap<String, Arc<LocalBootstrapConfig>>;

/// The configs that can select a control plane in `namespace`: those beside it, the member's and the fleet's.
pub fn near(cache: &Cache<LocalBootstrapConfig>, namespace: &str) -> Vec<Arc<LocalBootstrapConfig>> {
    let configs = [namespace].into_iter().chain(MEMBER_WIDE).flat_map(|namespace| cache.in_namespace(namespace));
    configs.filter(|config| !is_deleting(&**config)).collect()
}

pub fn visible(cache: &Cache<LocalBootstrapConfig>, namespace: &str) -> Configs {
    near(cache, namespace).into_iter().map(|config| (id(&config), config)).collect()
}

pub fn id(config: &LocalBootstrapConfig) -> String {
    Key::of(config).to_string()
}

pub fn selects(config: &LocalBootstrapConfig, plane: &LocalControlPlane) -> bool {
    let is_listed = |projects: &Vec<String>| plane.metadata.namespace.as_ref().is_some_and(|it| projects.contains(it));
    !selects_nothing(config)
        && config.spec.selector.matches(plane.labels())
        && config.spec.projects.as_ref().is_none_or(is_listed)
}

/// Only for the fleet's configs does an empty selector mean all.
pub fn selects_nothing(config: &LocalBootstrapConfig) -> bool {
    config.spec.selector.is_empty() && config.metadata.namespace.as_deref() != Some(FLEET_NAMESPACE)
}

pub fn dependencies(config: &LocalBootstrapConfig) -> impl Iterator<Item = String> {
    let namespace = config.namespace().unwrap_or_default();
    let qualified = move |name: &String| if name.contains('/') { name.clone() } else { format!("{namespace}/{name}") };
    config.spec.depends_on.iter().map(qualified)
}

/// The shortest way from `start` back to itself, in words. A config that is `done` waits for nothing.
pub fn cycle(start: &str, configs: &Configs, done: impl Fn(&str) -> bool) -> Option<String> {
    // Each config that was reached, and the index of the one that led to it.
    let mut reached: Vec<(String, Option<usize>)> = vec![(start.to_owned(), None)];
    let mut seen: BTreeSet<String> = BTreeSet::new();
    let (mut index, mut steps): (usize, usize) = (0, 0);
    while index < reached.len() && steps < CYCLE_STEPS {
        let config = configs.get(&reached[index].0);
        for next in config.into_iter().flat_map(|config| dependencies(config)).filter(|next| !done(next)) {
            steps += 1;
            if next == start {
                let way_back = std::iter::successors(Some(index), |at| reached[*at].1);
                let mut path: Vec<&str> = way_back.map(|at| reached[at].0.as_str()).collect();
                path.reverse();
                return Some(format!("dependsOn has a cycle: {} -> {start}", path.join(" -> ")));
            } else if seen.insert(next.clone()) {
                reached.push((next, Some(index)));
            }
        }
        index += 1;
    }
    None
}

/// Changes when what the config does is edited, but not with its selector or order.
pub fn actions_digest(config: &LocalBootstrapConfig) -> String {
    // A config can be a megabyte, and is asked for this once for each control plane that it selects.
    static KNOWN: LazyLock<Digests> = LazyLock::new(|| {
        Digests::builder().max_capacity(REMEMBERED_DIGESTS).eviction_policy(EvictionPolicy::lru()).build()
    });
    let compute = || short_hash(&(&config.spec.manifests, &config.spec.job_template));
    config.uid().zip(config.resource_version()).map_or_else(compute, |version| KNOWN.get_with(version, compute))
}

pub fn short_hash(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).unwrap_or_default();
    hex::encode(&digest(&SHA256, &json).as_ref()[..8])
}

/// The control planes that a config in its namespace can select.
pub fn in_reach(planes: &Cache<LocalControlPlane>, config: &LocalBootstrapConfig) -> Vec<Arc<LocalControlPlane>> {
    match config.metadata.namespace.as_deref().unwrap_or_default() {
        namespace if MEMBER_WIDE.contains(&namespace) => planes.all(),
        project => planes.in_namespace(project),
    }
}

pub fn selected(planes: &Cache<LocalControlPlane>, config: &LocalBootstrapConfig) -> Vec<Arc<LocalControlPlane>> {
    in_reach(planes, config).into_iter().filter(|plane| selects(config, plane)).collect()
}
