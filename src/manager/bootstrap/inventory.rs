//! The objects that one config has made in one control plane.
//!
//! It is a ConfigMap inside, so that it is backed up and restored with them.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;

use super::configs::short_hash;
use super::target::{Name, Refusal, Target};
use crate::reconcile::manifest::{named, string_map, to_json};

const NAMESPACE: &str = "kube-system";
/// One line of JSON for each object.
const KEY: &str = "objects";
const MAX_BYTES: usize = 1 << 20;

pub struct Inventory {
    config: String,
    pub made: BTreeSet<Name>,
    stored: BTreeSet<Name>,
}

impl Inventory {
    pub async fn read(target: &mut Target, config: &str) -> Result<Self, Refusal> {
        let stored = target.get(&name(config)).await?.and_then(|json| serde_json::from_slice::<ConfigMap>(&json).ok());
        let text = stored.and_then(|map| map.data?.remove(KEY)).unwrap_or_default();
        let made: BTreeSet<Name> = text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        Ok(Self { config: config.to_owned(), stored: made.clone(), made })
    }

    /// Writes nothing unless it has changed.
    pub async fn store(&mut self, target: &mut Target) -> Result<(), Refusal> {
        let name = name(&self.config);
        let text: String = self.made.iter().map(|object| format!("{}\n", to_json(object))).collect();
        if self.made == self.stored {
            return Ok(());
        } else if self.made.is_empty() {
            target.delete(&name, None).await?;
        } else if text.len() > MAX_BYTES {
            return Err(Refusal::TooManyObjects);
        } else {
            let annotations = Some(string_map([("airfield.dev/bootstrap-config", &self.config)]));
            let metadata = ObjectMeta { annotations, ..named(NAMESPACE, &name.name) };
            let map = ConfigMap { metadata, data: Some(string_map([(KEY, &text)])), ..ConfigMap::default() };
            target.apply(&name, &to_json(&map).to_string()).await?;
        }
        self.stored = self.made.clone();
        Ok(())
    }
}

fn name(config: &str) -> Name {
    let name = format!("airfield-bootstrap-{}", short_hash(&config));
    Name { api_version: "v1".into(), kind: "ConfigMap".into(), namespace: Some(NAMESPACE.into()), name }
}
