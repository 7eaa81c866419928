//! What matters of an object inside a control plane. A tenant chooses its size, so its content is not parsed.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::configs::FIELD_MANAGER;

/// Annotation of an object: `"true"` lets it be deleted though it holds data, and `"false"` keeps it.
const PRUNE: &str = "airfield.dev/prune";
/// Annotation of an object whose maker has dropped it while other configs apply it. It is theirs to delete from then on.
pub const HANDED_OVER: &str = "airfield.dev/bootstrap-handed-over";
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
    /// Whether the write that answered with it has created it.
    #[serde(skip)]
    pub is_new: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    manager: String,
    time: Option<String>,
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

    /// Whether the config with this field manager made it. `noted` is its entry in that config's inventory.
    pub fn is_own(&self, manager: &str, noted: Option<&Option<String>>) -> bool {
        let wrote_first = |entry: &Entry| entry.manager == manager && entry.time == self.creation_timestamp;
        self.is_new
            || self.annotations.contains_key(HANDED_OVER)
            || match noted {
                Some(Some(uid)) => *uid == self.uid,
                // The manager stopped before it could note the UID.
                Some(None) => self.managed_fields.iter().any(wrote_first),
                // An object that was made without fields has no manager, so the managers alone prove nothing.
                None => false,
            }
    }

    pub fn is_applied_by_another_config(&self, manager: &str) -> bool {
        self.managed_fields.iter().any(|entry| entry.manager.starts_with(FIELD_MANAGER) && entry.manager != manager)
    }

    pub fn may_be_pruned(&self, kind: &str) -> bool {
        self.annotations.get(PRUNE).map_or(!HOLDS_DATA.contains(&kind), |value| value == "true")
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
    fn an_object_is_a_configs_own_only_by_its_uid_or_its_first_write() {
        let (noted, other, about_to) = (Some(Some("u".to_owned())), Some(Some("earlier".to_owned())), Some(None));
        for (managers, noted, expected) in [
            (&[][..], &noted, true),
            (&["own"], &other, false),
            (&["own", "kubectl"], &about_to, true),
            (&["kubectl"], &about_to, false),
            (&["own"], &None, false),
        ] {
            let found = live(managers, json!({"metadata": {"uid": "u"}}));
            assert_eq!(found.is_own("own", noted.as_ref()), expected, "{managers:?} {noted:?}");
        }
    }

    #[test]
    fn what_holds_data_is_pruned_only_if_it_asks() {
        let pruned =
            |(kind, asked)| live(&[], json!({"metadata": {"annotations": {PRUNE: asked}}})).may_be_pruned(kind);
        let cases = [("Role", None), ("Role", Some("false")), ("Namespace", None), ("Namespace", Some("true"))];
        assert_eq!(cases.map(pruned), [true, false, false, true]);
    }

    #[test]
    fn a_new_status_is_no_change() {
        let content = |more| live(&[], more).content;
        assert_eq!(content(json!({})), content(json!({"status": {"a": 1}, "metadata": {"resourceVersion": "2"}})));
        assert_ne!(content(json!({})), content(json!({"data": {"a": "2"}})));
        assert_ne!(content(json!({})), content(json!({"metadata": {"labels": {"a": "b"}}})));
    }
}
