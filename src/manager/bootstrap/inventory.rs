//! The objects that one config has made in one control plane.
//!
//! It is a ConfigMap inside, so that it is backed up and restored with them.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::ConfigMap;

use super::configs::{self, short_hash};
use super::target::{Name, Refusal, Target};
use crate::api::bootstrap::LocalBootstrapConfig;
use crate::api::identity::first_uid;
use crate::reconcile::manifest::{named, string_map, to_json};

const NAMESPACE: &str = "kube-system";
/// The keys: the config's name and UID, and one line of JSON for each object.
const CONFIG: &str = "config";
const CONFIG_UID: &str = "configUID";
const OBJECTS: &str = "objects";
const MAX_BYTES: usize = 1 << 20;

/// Each object's UID. It has none while it is about to be made.
type Made = BTreeMap<Name, Option<String>>;

pub struct Inventory {
    config: String,
    config_uid: String,
    pub made: Made,
    /// `None` if the ConfigMap is an earlier config's.
    stored: Option<Made>,
}

impl Inventory {
    /// Of what an earlier config of this name left behind, only the objects that are `wanted` become this one's.
    pub async fn read(
        target: &mut Target,
        config: &LocalBootstrapConfig,
        wanted: &BTreeSet<Name>,
    ) -> Result<Self, Refusal> {
        let (config_uid, config) = (first_uid(config), configs::id(config));
        let stored = target.get(&name(&config)).await?.and_then(|json| serde_json::from_slice::<ConfigMap>(&json).ok());
        let data = stored.and_then(|map| map.data).unwrap_or_default();
        let lines = data.get(OBJECTS).into_iter().flat_map(|text| text.lines());
        let mut made: Made = lines.filter_map(|line| serde_json::from_str(line).ok()).collect();
        let is_own = data.get(CONFIG_UID).is_none_or(|uid| *uid == config_uid);
        made.retain(|object, _| is_own || wanted.contains(object));
        Ok(Self { config, config_uid, stored: is_own.then(|| made.clone()), made })
    }

    /// Writes nothing unless it has changed.
    pub async fn store(&mut self, target: &mut Target) -> Result<(), Refusal> {
        if self.stored.as_ref() == Some(&self.made) {
            return Ok(());
        }
        let (name, text) =
            (name(&self.config), String::from_iter(self.made.iter().map(|it| format!("{}\n", to_json(&it)))));
        if text.is_empty() {
            target.delete(&name, None).await?;
        } else if text.len() > MAX_BYTES {
            return Err(Refusal::TooManyObjects);
        } else {
            let data = Some(string_map([(CONFIG, &self.config), (CONFIG_UID, &self.config_uid), (OBJECTS, &text)]));
            let map = ConfigMap { metadata: named(NAMESPACE, &name.name), data, ..ConfigMap::default() };
            target.apply(&name, &to_json(&map).to_string()).await?;
        }
        self.stored = Some(self.made.clone());
        Ok(())
    }
}

fn name(config: &str) -> Name {
    let name = format!("airfield-bootstrap-{}", short_hash(&config));
    Name { api_version: "v1".into(), kind: "ConfigMap".into(), namespace: Some(NAMESPACE.into()), name }
}
