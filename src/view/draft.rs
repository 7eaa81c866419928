//! An object as its member holds it, taken apart just enough to be served.
//!
//! Everything outside `metadata` stays raw JSON, so fields that this build does not know survive.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::columns::Cells;
use super::field_sets::{self, FieldSets};
use super::key::Key;
use crate::api::control_plane::OWN_PROVIDER;
use crate::api::identity::Identity;
use crate::api::kinds::Kind;
use crate::api::names::{
    CORE_API_VERSION, FLEET_API_VERSION, LAST_APPLIED, MEMBER_LABEL, STORED_UID, VIEW_ANNOTATIONS, is_dns_label,
};
use crate::api::release::canonicalize;

pub(super) const MANAGED_FIELDS: &str = "managedFields";

#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("not a Kubernetes object")]
    Json(#[from] serde_json::Error),
    #[error("{0:?} is not a name that can be served")]
    Name(String),
}

pub struct Draft {
    pub kind: Kind,
    /// Namespace and name on the member.
    pub origin: Key,
    /// The first UID, which is served.
    pub uid: String,
    /// The UID on the member. It differs once the object has moved.
    pub stored_uid: String,
    /// The member's resourceVersion, or 0 if there is none.
    pub member_version: u64,
    /// Tells two states apart when a restored member reuses a version.
    pub(super) checksum: u32,
    pub(super) labels: BTreeMap<String, String>,
    pub(super) annotations: BTreeMap<String, String>,
    pub(super) owner_references: Option<Box<str>>,
    /// The other fields of `metadata`, as JSON.
    pub(super) metadata: BTreeMap<String, String>,
    /// What was cut out of `managedFields` there.
    pub(super) field_sets: FieldSets,
    /// The fields after `metadata`, each with its leading comma.
    pub(super) body: String,
    pub(super) cells: Cells,
    pub(super) spec_version: Box<str>,
}

type Fields<'a> = BTreeMap<String, &'a RawValue>;

impl Draft {
    pub fn parse(kind: Kind, json: &str) -> Result<Self, Malformed> {
        Self::parse_as(kind, json, None)
    }

    /// Undoes what the view did to an object, given what the served form does not show.
    pub fn from_served(
        kind: Kind,
        json: &str,
        origin: Key,
        member_version: u64,
        owner_references: Option<Box<str>>,
    ) -> Result<Self, Malformed> {
        Ok(Self { member_version, owner_references, ..Self::parse_as(kind, json, Some(origin))? })
    }

    /// `origin` replaces the names in `json`, which may be qualified.
    fn parse_as(kind: Kind, json: &str, origin: Option<Key>) -> Result<Self, Malformed> {
        let mut fields: Fields = serde_json::from_str(json)?;
        let mut metadata: Fields = take(&mut fields, "metadata")?;
        let (namespace, name): (String, String) = (take(&mut metadata, "namespace")?, take(&mut metadata, "name")?);
        let is_served = origin.is_some();
        let origin = origin.map_or_else(|| checked_key(kind, &namespace, &name), Ok)?;
        let member_version = take::<String>(&mut metadata, "resourceVersion")?.parse().unwrap_or(0);
        let mut labels: BTreeMap<String, String> = take(&mut metadata, "labels")?;
        let mut annotations: BTreeMap<String, String> = take(&mut metadata, "annotations")?;
        labels.remove(MEMBER_LABEL);
        let stored_uid = annotations.remove(STORED_UID).filter(|_| is_served);
        annotations.retain(|key, _| !VIEW_ANNOTATIONS.contains(&key.as_str()));
        if let Some(applied) = annotations.get_mut(LAST_APPLIED) {
            let [fleet, member] = kind.last_applied_heads();
            if applied.starts_with(&member) {
                applied.replace_range(..member.len(), &fleet);
            }
        }
        let owner_references = metadata.remove("ownerReferences").map(|raw| raw.get().into());
        let managed = metadata.remove(MANAGED_FIELDS).map(|raw| field_sets::cut_out(raw.get(), in_fleet_terms));
        let (managed, field_sets) = managed.unzip();
        let mut uid = metadata.get("uid").map_or(Ok(String::new()), |raw| serde_json::from_str(raw.get()))?;
        let stored_uid = stored_uid.unwrap_or_else(|| uid.clone());
        let metadata = metadata.into_iter().map(|(field, raw)| (field, raw.get().to_owned()));
        let mut metadata: BTreeMap<_, _> =
            metadata.chain(managed.map(|json| (MANAGED_FIELDS.to_owned(), json))).collect();
        if let Some(first) = Identity::carried(&annotations).filter(|first| !first.uid.is_empty()) {
            metadata.insert("uid".to_owned(), Value::from(first.uid.as_str()).to_string());
            metadata.insert("creationTimestamp".to_owned(), format!(r#""{:.0}""#, first.created));
            uid = first.uid;
        }

        let created = metadata.get("creationTimestamp").and_then(|json| serde_json::from_str::<Value>(json).ok());
        let age = Value::from_iter([("creationTimestamp", created)]);
        let mut shown = Map::from_iter([("metadata".to_owned(), age)]);
        let mut body = String::new();
        for (field, raw) in fields.into_iter().filter(|(field, _)| field != "apiVersion" && field != "kind") {
            body.extend([",", &Value::from(field.as_str()).to_string(), ":", raw.get()]);
            // A value nested too deeply to parse is still served, with empty cells.
            shown.insert(field, serde_json::from_str(raw.get()).unwrap_or_default());
        }
        let shown = Value::Object(shown);
        Ok(Self {
            kind,
            origin,
            uid,
            stored_uid,
            member_version,
            checksum: crc32fast::hash(json.as_bytes()),
            labels,
            annotations,
            owner_references,
            metadata,
            field_sets: field_sets.unwrap_or_default(),
            body,
            cells: Cells::of(kind, &shown),
            spec_version: selectable_version(&shown),
        })
    }
}

/// A control plane may be stored with a version such as `1.33.4`, which a selector finds as `v1.33.4`.
/// Other tools' versions keep their own spelling.
fn selectable_version(object: &Value) -> Box<str> {
    let mut version = object["spec"]["version"].clone();
    if object["status"]["provider"].as_str().is_none_or(|provider| provider == OWN_PROVIDER) {
        canonicalize(&mut version);
    }
    version.as_str().unwrap_or_default().into()
}

fn take<'a, T: Default + serde::Deserialize<'a>>(fields: &mut Fields<'a>, field: &str) -> serde_json::Result<T> {
    let value = fields.remove(field).map(|raw| serde_json::from_str::<Option<T>>(raw.get())).transpose()?;
    Ok(value.flatten().unwrap_or_default())
}

/// A member must not be able to spell a key that belongs to another project.
fn checked_key(kind: Kind, namespace: &str, name: &str) -> Result<Key, Malformed> {
    let key = Key::new(namespace, name);
    let servable = !name.is_empty()
        && !name.contains('/')
        && kind.info().namespaced != namespace.is_empty()
        && (kind == Kind::Member || is_dns_label(key.project()))
        && !namespace.contains('/');
    if servable { Ok(key) } else { Err(Malformed::Name(key.to_string())) }
}

fn in_fleet_terms(managed_fields: &str) -> String {
    // Inside a JSON string the quotes would be escaped, so this matches only the entries' own field.
    static ENTRIES: LazyLock<[String; 2]> =
        LazyLock::new(|| [CORE_API_VERSION, FLEET_API_VERSION].map(|version| format!(r#""apiVersion":"{version}""#)));
    managed_fields.replace(&ENTRIES[0], &ENTRIES[1])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_version_that_was_stored_without_its_v_is_selected_with_it() {
        let selected = |version, provider| {
            selectable_version(&json!({"spec": {"version": version}, "status": {"provider": provider}}))
        };
        assert_eq!(&*selected("1.33.4", OWN_PROVIDER), "v1.33.4");
        assert_eq!(&*selected("4.19.1", "hypershift"), "4.19.1");
    }
}
