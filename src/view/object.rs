//! A served object: encoded once, then shared by every list and watcher.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::columns::Cell;
use super::draft::{Draft, Malformed};
use crate::api::kinds::Kind;
use crate::api::names::{FLEET_API_VERSION, MEMBER_LABEL, READ_ONLY, STALE_SINCE};

/// `namespace/name` or `name`. Sorts as the keys of a built-in API do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Arc<str>);

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self(if namespace.is_empty() { name.into() } else { format!("{namespace}/{name}").into() })
    }

    /// The keys of one namespace.
    pub fn all_in(namespace: &str) -> Range<Key> {
        // '0' is the character after '/'.
        Self(format!("{namespace}/").into())..Self(format!("{namespace}0").into())
    }

    pub fn namespace(&self) -> &str {
        self.0.split_once('/').map_or("", |(namespace, _)| namespace)
    }

    pub fn name(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(_, name)| name)
    }

    /// The project that the key belongs to: its namespace, or the name of a Project.
    pub fn project(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(namespace, _)| namespace)
    }

    fn qualified(&self, member: &str) -> Self {
        let project = self.project();
        Self(format!("{project}.{member}{}", &self.0[project.len()..]).into())
    }
}

impl Borrow<str> for Key {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// What the view adds to an object.
#[derive(Clone, Debug, PartialEq)]
pub struct Presentation {
    pub member: Arc<str>,
    /// Why the object is shown under a qualified name.
    pub read_only: Option<Arc<str>>,
    pub stale_since: Option<Timestamp>,
}

impl Presentation {
    pub fn plain(member: Arc<str>) -> Self {
        Self { member, read_only: None, stale_since: None }
    }

    pub(super) fn key(&self, origin: &Key) -> Key {
        if self.read_only.is_some() { origin.qualified(&self.member) } else { origin.clone() }
    }
}

#[derive(Clone, Debug)]
pub struct Object {
    pub kind: Kind,
    pub key: Key,
    /// Namespace and name on the member.
    pub origin: Key,
    pub uid: Box<str>,
    pub version: u64,
    pub member_version: u64,
    pub presentation: Presentation,
    pub spec_version: Box<str>,
    pub cells: Box<[Cell]>,
    /// The member's own owners. They are never served, but a replace must keep them.
    pub owner_references: Option<Box<str>>,
    pub(super) checksum: u32,
    labels: Box<[(Box<str>, Box<str>)]>,
    json: Box<str>,
    metadata_at: Range<usize>,
    version_at: Range<usize>,
}

impl Object {
    /// Version 0 leaves the resourceVersion out, as the answer to a dry-run create does.
    pub fn new(draft: Draft, presentation: Presentation, version: u64) -> Self {
        let Draft { kind, origin, mut labels, mut annotations, mut metadata, body, .. } = draft;
        let key = presentation.key(&origin);
        labels.insert(MEMBER_LABEL.to_owned(), presentation.member.to_string());
        annotations.extend(presentation.read_only.iter().map(|why| (READ_ONLY.to_owned(), why.to_string())));
        annotations.extend(presentation.stale_since.map(|since| (STALE_SINCE.to_owned(), format!("{since:.0}"))));
        let added = [
            ("name", Some(json!(key.name()))),
            ("namespace", kind.info().namespaced.then(|| json!(key.namespace()))),
            ("labels", Some(json!(labels))),
            ("annotations", (!annotations.is_empty()).then(|| json!(annotations))),
            ("resourceVersion", (version != 0).then(|| json!(version.to_string()))),
        ];
        metadata.extend(added.into_iter().filter_map(|(field, value)| Some((field.to_owned(), value?.to_string()))));

        let mut json = format!(r#"{{"apiVersion":"{FLEET_API_VERSION}","kind":"{}","metadata":"#, kind.info().kind);
        json.reserve(
            metadata.iter().map(|(field, value)| field.len() + value.len() + 4).sum::<usize>() + body.len() + 2,
        );
        let metadata_start = json.len();
        let mut version_at = 0..0;
        for (index, (field, value)) in metadata.iter().enumerate() {
            json.extend([if index == 0 { "{" } else { "," }, &json!(field).to_string(), ":", value]);
            if field == "resourceVersion" {
                version_at = json.len() - value.len() + 1..json.len() - 1;
            }
        }
        json.push('}');
        let metadata_at = metadata_start..json.len();
        json.extend([&body, "}"]);
        Self {
            kind,
            key,
            origin,
            uid: draft.uid.into(),
            version,
            member_version: draft.member_version,
            presentation,
            spec_version: draft.spec_version,
            cells: draft.cells,
            owner_references: draft.owner_references,
            checksum: draft.checksum,
            labels: labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect(),
            json: json.as_str().into(),
            metadata_at,
            version_at,
        }
    }

    /// The object without what the view added.
    pub fn draft(&self) -> Result<Draft, Malformed> {
        let (origin, owners) = (self.origin.clone(), self.owner_references.clone());
        Ok(Draft {
            checksum: self.checksum,
            ..Draft::from_served(self.kind, &self.json, origin, self.member_version, owners)?
        })
    }

    /// The same state at another point of the timeline.
    pub fn at_version(&self, version: u64) -> Self {
        let digits = version.to_string();
        let Range { start, end } = self.version_at;
        Self {
            version,
            json: [&self.json[..start], &digits, &self.json[end..]].concat().into(),
            metadata_at: self.metadata_at.start..self.metadata_at.end + digits.len() - (end - start),
            version_at: start..start + digits.len(),
            ..self.clone()
        }
    }

    pub fn json(&self) -> &str {
        &self.json
    }

    pub fn metadata_json(&self) -> &str {
        &self.json[self.metadata_at.clone()]
    }

    /// Null if the object is nested too deeply to parse.
    pub fn value(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.iter().find(|(name, _)| **name == *key).map(|(_, value)| &**value)
    }

    pub fn member(&self) -> &str {
        &self.presentation.member
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = r#"{"apiVersion":"core.airfield.dev/v1alpha1","kind":"LocalControlPlane","metadata":{
        "name":"a","namespace":"shop","uid":"u","resourceVersion":"7","ownerReferences":[{"name":"o"}],
        "managedFields":[{"apiVersion":"core.airfield.dev/v1alpha1"}]},"spec":{"future":12345678901234567890123}}"#;

    fn served(read_only: Option<&str>) -> Object {
        let presentation = Presentation { read_only: read_only.map(Arc::from), ..Presentation::plain("m".into()) };
        Object::new(Draft::parse(Kind::ControlPlane, STORED).unwrap(), presentation, 99)
    }

    #[test]
    fn serves_in_fleet_terms_and_keeps_unknown_fields_to_the_letter() {
        let expected = concat!(
            r#"{"apiVersion":"fleet.airfield.dev/v1alpha1","kind":"ControlPlane","metadata":{"#,
            r#""labels":{"fleet.airfield.dev/member":"m"},"managedFields":[{"apiVersion":"fleet.airfield.dev/v1alpha1"}],"#,
            r#""name":"a","namespace":"shop","resourceVersion":"99","uid":"u"},"spec":{"future":12345678901234567890123}}"#
        );
        assert_eq!(served(None).json(), expected);
    }

    #[test]
    fn a_qualified_object_turns_back_into_the_plain_one() {
        let qualified = served(Some("taken"));
        assert_eq!(qualified.key.to_string(), "shop.m/a");
        let plain = Object::new(qualified.draft().unwrap(), Presentation::plain("m".into()), 99);
        assert_eq!(plain.json(), served(None).json());
        assert_eq!(plain.owner_references.as_deref(), Some(r#"[{"name":"o"}]"#));
    }

    #[test]
    fn a_new_version_may_have_more_digits() {
        let later = served(None).at_version(1000).at_version(123_456);
        assert_eq!(later.json(), served(None).json().replace("\"99\"", "\"123456\""));
        assert_eq!(serde_json::from_str::<Value>(later.metadata_json()).unwrap(), later.value()["metadata"]);
    }

    #[test]
    fn a_member_cannot_spell_another_projects_key() {
        for (kind, namespace, name) in [
            (Kind::ControlPlane, "shop.other", "a"),
            (Kind::ControlPlane, "shop/x", "a"),
            (Kind::ControlPlane, "", "shop"),
            (Kind::Project, "", "shop/a"),
            (Kind::Project, "", "shop.other"),
        ] {
            let json = json!({"metadata": {"namespace": namespace, "name": name}}).to_string();
            assert!(matches!(Draft::parse(kind, &json), Err(Malformed::Name(_))), "{json}");
        }
    }
}
