//! What matters of an object inside a control plane. A tenant chooses its size, so its content is not parsed.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::configs::FIELD_MANAGER;

/// Annotation of an object: `"true"` lets it be deleted though it holds data, and `"false"` keeps it.
const PRUNE: &str = "airfield.dev/prune";
/// Deleting these destroys other objects, or data.
const HOLDS_DATA: [&str; 4] = ["Namespace", "CustomResourceDefinition", "PersistentVolumeClaim", "PersistentVolume"];

/// Keyed, so that a tenant cannot make a changed object look the same.
pub static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Live {
    pub uid: String,
    pub deletion_timestamp: Option<String>,
    creation_timestamp: Option<String>,
    annotations: BTreeMap<String, String>,
    managed_fields: Vec<Entry>,
    /// A hash of all but the status and what changes with it.
    #[serde(skip)]
    pub content: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    manager: String,
    time: Option<String>,
    subresource: String,
}

impl Live {
    pub fn parse(json: &[u8]) -> serde_json::Result<Self> {
        type Fields<'a> = BTreeMap<String, &'a RawValue>;
        let fields: Fields = serde_json::from_slice(json)?;
        let metadata = fields.get("metadata").map_or("{}", |raw| raw.get());
        let content = |fields: Fields, left_out: &[&str]| {
            let kept = fields.iter().filter(|(name, _)| !left_out.contains(&name.as_str()));
            HASHER.hash_one(Vec::from_iter(kept.map(|(name, raw)| (name, raw.get()))))
        };
        let of_metadata = content(serde_json::from_str(metadata)?, &["resourceVersion", "managedFields", "generation"]);
        let content = HASHER.hash_one((of_metadata, content(fields, &["metadata", "status"])));
        Ok(Self { content, ..serde_json::from_str(metadata)? })
    }

    /// Whether `manager` created it, as far as the object alone shows.
    pub fn was_made_by(&self, manager: &str) -> bool {
        let writers: Vec<_> = self.managed_fields.iter().filter(|entry| entry.subresource.is_empty()).collect();
        matches!(writers[..], [only] if only.manager == manager && only.time == self.creation_timestamp)
    }

    /// Whether the config with this field manager may delete it, given that it once made an object of this name.
    pub fn may_be_pruned(&self, kind: &str, manager: &str) -> bool {
        let configs = self.managed_fields.iter().filter(|entry| entry.manager.starts_with(FIELD_MANAGER));
        let (own, others): (Vec<_>, Vec<_>) = configs.partition(|entry| entry.manager == manager);
        let asked = self.annotations.get(PRUNE).map(|value| value == "true");
        !own.is_empty() && others.is_empty() && asked.unwrap_or(!HOLDS_DATA.contains(&kind))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn live(managers: &[&str], more: Value) -> Live {
        let entries: Vec<_> = managers.iter().map(|name| json!({"manager": name, "time": "t"})).collect();
        let mut object = json!({"metadata": {"creationTimestamp": "t", "managedFields": entries}, "data": {"a": "1"}});
        json_patch::merge(&mut object, &more);
        Live::parse(object.to_string().as_bytes()).unwrap()
    }

    #[test]
    fn only_what_is_this_configs_alone_and_holds_no_data_is_pruned() {
        let (own, other) = ("airfield-bootstrap:shop/a", "airfield-bootstrap:shop/b");
        for (kind, managers, asked, expected) in [
            ("Role", &[own, "kubectl"][..], None, true),
            ("Role", &[own], Some("false"), false),
            ("Role", &["kubectl"], Some("true"), false),
            ("Role", &[own, other], None, false),
            ("Namespace", &[own], None, false),
            ("Namespace", &[own], Some("true"), true),
        ] {
            let found = live(managers, json!({"metadata": {"annotations": {PRUNE: asked}}}));
            assert_eq!(found.may_be_pruned(kind, own), expected, "{kind} {managers:?} {asked:?}");
        }
    }

    #[test]
    fn a_new_status_is_no_change() {
        let content = |more| live(&[], more).content;
        assert_eq!(content(json!({})), content(json!({"status": {"a": 1}, "metadata": {"resourceVersion": "2"}})));
        assert_ne!(content(json!({})), content(json!({"data": {"a": "2"}})));
        assert_ne!(content(json!({})), content(json!({"metadata": {"labels": {"a": "b"}}})));
    }
}
