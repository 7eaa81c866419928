//! A served object: encoded once, then shared by every list and watcher.

use std::fmt::Write;
use std::ops::{Deref, Range};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::columns::Cells;
use super::draft::{Draft, MANAGED_FIELDS, Malformed};
use super::field_sets::FieldSets;
use super::json::push_json;
use super::key::Key;
use super::labels::Labels;
use crate::api::kinds::Kind;
use crate::api::names::{ACCESS, FLEET_API_VERSION, MEMBER_LABEL, READ_ONLY, STALE_SINCE, STORED_UID};

const VERSION_FIELD: &str = r#","resourceVersion":""#;

/// The bytes that `text` gains when a member stores it. Go's JSON encoder escapes more characters than ours.
pub fn escaping_overhead(text: &str) -> usize {
    text.matches(['<', '>', '&', '\u{2028}', '\u{2029}']).map(|found| r"\u0000".len() - found.len()).sum()
}

/// What the view adds to an object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Presentation {
    pub member: Arc<str>,
    /// Why the object is shown under a qualified name.
    pub read_only: Option<Arc<str>>,
    pub stale_since: Option<Timestamp>,
    /// Only ever of a Project.
    pub suspended: bool,
    /// It is the other copy of a project that moves, so it is known but not in the store.
    pub hidden: bool,
}

impl Presentation {
    pub fn plain(member: Arc<str>) -> Self {
        Self { member, read_only: None, stale_since: None, suspended: false, hidden: false }
    }

    pub(super) fn key(&self, origin: &Key) -> Key {
        if self.read_only.is_some() { origin.qualified(&self.member) } else { origin.clone() }
    }
}

/// One state of an object, at one point of the timeline.
#[derive(Clone, Debug)]
pub struct Object {
    pub version: u64,
    state: Arc<State>,
}

#[derive(Debug)]
pub struct State {
    pub kind: Kind,
    pub key: Key,
    /// Namespace and name on the member.
    pub origin: Key,
    /// The first UID, which is served.
    pub uid: Box<str>,
    /// The UID on the member, if that is another.
    stored_uid: Option<Box<str>>,
    pub member_version: u64,
    pub presentation: Presentation,
    pub spec_version: Box<str>,
    pub cells: Cells,
    /// The member's own owners. They are never served, but a replace must keep them.
    pub owner_references: Option<Box<str>>,
    pub(super) checksum: u32,
    pub(super) labels: Labels,
    /// Without the resourceVersion, which belongs at `version_at`. So a deletion copies no object.
    text: Box<str>,
    /// They belong into `text`, all before the version.
    field_sets: FieldSets,
    /// Of `text` and `field_sets` together.
    length: usize,
    /// Of the annotations. All other free text is kept as the member sent it.
    escaping_overhead: usize,
    metadata_at: Range<usize>,
    version_at: usize,
}

impl Deref for Object {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

impl Object {
    /// Version 0 leaves the resourceVersion out, as the answer to a dry-run create does.
    pub fn new(draft: Draft, presentation: Presentation, version: u64) -> Self {
        let Draft { kind, origin, mut labels, mut annotations, mut metadata, mut field_sets, body, .. } = draft;
        let key = presentation.key(&origin);
        labels.insert(MEMBER_LABEL.to_owned(), presentation.member.to_string());
        annotations.extend(presentation.read_only.iter().map(|why| (READ_ONLY.to_owned(), why.to_string())));
        annotations.extend(presentation.stale_since.map(|since| (STALE_SINCE.to_owned(), format!("{since:.0}"))));
        annotations.extend(presentation.suspended.then(|| (ACCESS.to_owned(), "suspended".to_owned())));
        let stored_uid = (draft.stored_uid != draft.uid).then_some(draft.stored_uid);
        annotations.extend(stored_uid.clone().map(|uid| (STORED_UID.to_owned(), uid)));
        let added = [
            ("name", Some(serde_json::to_string(key.name()))),
            ("namespace", kind.info().namespaced.then(|| serde_json::to_string(key.namespace()))),
            ("labels", Some(serde_json::to_string(&labels))),
            ("annotations", (!annotations.is_empty()).then(|| serde_json::to_string(&annotations))),
        ];
        metadata.extend(added.into_iter().filter_map(|(field, json)| Some((field.to_owned(), json?.ok()?))));

        let head = [r#"{"apiVersion":""#, FLEET_API_VERSION, r#"","kind":""#, kind.info().kind, r#"","metadata":"#];
        let fields = metadata.iter().map(|(field, value)| field.len() + value.len() + r#","":"#.len());
        let mut text =
            String::with_capacity(head.map(str::len).into_iter().chain(fields).sum::<usize>() + body.len() + 2);
        text.extend(head);
        let (metadata_start, mut version_at) = (text.len(), 0);
        for (index, (field, value)) in metadata.iter().enumerate() {
            text.push(if index == 0 { '{' } else { ',' });
            push_json(&mut text, field);
            text.push(':');
            if field == MANAGED_FIELDS {
                field_sets.iter_mut().for_each(|(place, _)| *place += text.len());
            }
            text.push_str(value);
            if field.as_str() < "resourceVersion" {
                version_at = text.len();
            }
        }
        text.push('}');
        let metadata_at = metadata_start..text.len();
        text.extend([&body, "}"]);
        let state = State {
            kind,
            key,
            origin,
            uid: draft.uid.into(),
            stored_uid: stored_uid.map(Box::from),
            member_version: draft.member_version,
            presentation,
            spec_version: draft.spec_version,
            cells: draft.cells,
            owner_references: draft.owner_references,
            checksum: draft.checksum,
            labels: Labels::new(&labels),
            length: text.len() + field_sets.iter().map(|(_, set)| set.len()).sum::<usize>(),
            escaping_overhead: annotations.values().map(|value| escaping_overhead(value)).sum(),
            field_sets,
            text: text.into(),
            metadata_at,
            version_at,
        };
        Self { version, state: Arc::new(state) }
    }

    /// The object without what the view added.
    pub fn draft(&self) -> Result<Draft, Malformed> {
        let (origin, owners) = (self.origin.clone(), self.owner_references.clone());
        Ok(Draft {
            checksum: self.checksum,
            ..Draft::from_served(self.kind, &self.json(), origin, self.member_version, owners)?
        })
    }

    /// The same state at another point of the timeline.
    pub fn at_version(&self, version: u64) -> Self {
        Self { version, ..self.clone() }
    }

    pub fn json(&self) -> String {
        let mut json = String::with_capacity(self.json_len());
        self.write_json(&mut json);
        json
    }

    /// What it counts for in its project's quota. Unlike `json_len`, it is the same at every version.
    pub fn size(&self) -> usize {
        self.length + self.escaping_overhead
    }

    pub fn json_len(&self) -> usize {
        self.length + self.version.checked_ilog10().map_or(0, |log| VERSION_FIELD.len() + log as usize + 2)
    }

    pub fn metadata_len(&self) -> usize {
        self.json_len() - self.text.len() + self.metadata_at.len()
    }

    pub fn write_json(&self, out: &mut String) {
        self.write(out, 0..self.text.len());
    }

    pub fn write_metadata(&self, out: &mut String) {
        self.write(out, self.metadata_at.clone());
    }

    fn write(&self, out: &mut String, part: Range<usize>) {
        let mut written = part.start;
        for (place, set) in &self.field_sets {
            out.extend([&self.text[written..*place], set]);
            written = *place;
        }
        out.push_str(&self.text[written..self.version_at]);
        if self.version != 0 {
            // Writing to a String cannot fail.
            let _ = write!(out, r#"{VERSION_FIELD}{}""#, self.version);
        }
        out.push_str(&self.text[self.version_at..part.end]);
    }

    /// Whether its JSON holds `text`. It saves parsing the many objects that lack some field.
    pub fn mentions(&self, text: &str) -> bool {
        self.text.contains(text)
    }

    /// Null if the object is nested too deeply to parse.
    pub fn value(&self) -> Value {
        serde_json::from_str(&self.json()).unwrap_or_default()
    }

    /// The UID by which its member knows it.
    pub fn stored_uid(&self) -> &str {
        self.stored_uid.as_deref().unwrap_or(&self.uid)
    }

    pub fn is_deleting(&self) -> bool {
        self.mentions(r#""deletionTimestamp""#) && !self.value()["metadata"]["deletionTimestamp"].is_null()
    }

    pub fn member(&self) -> &str {
        &self.presentation.member
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const STORED: &str = r#"{"apiVersion":"core.airfield.dev/v1alpha1","kind":"LocalControlPlane","metadata":{
        "name":"a","namespace":"shop","uid":"u","resourceVersion":"7","ownerReferences":[{"name":"o"}],
        "managedFields":[{"apiVersion":"core.airfield.dev/v1alpha1","fieldsV1":{"f:spec":{}}}]},"spec":{"future":12345678901234567890123}}"#;

    fn served(read_only: Option<&str>) -> Object {
        let presentation = Presentation { read_only: read_only.map(Arc::from), ..Presentation::plain("m".into()) };
        Object::new(Draft::parse(Kind::ControlPlane, STORED).unwrap(), presentation, 99)
    }

    #[test]
    fn serves_in_fleet_terms_and_keeps_unknown_fields_to_the_letter() {
        let expected = concat!(
            r#"{"apiVersion":"fleet.airfield.dev/v1alpha1","kind":"ControlPlane","metadata":{"#,
            r#""labels":{"fleet.airfield.dev/member":"m"},"#,
            r#""managedFields":[{"apiVersion":"fleet.airfield.dev/v1alpha1","fieldsV1":{"f:spec":{}}}],"#,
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
    fn every_form_has_the_version_and_the_length_that_it_says() {
        for version in [0, 9, 10, 123_456, u64::MAX] {
            let (object, mut metadata) = (served(None).at_version(version), String::new());
            object.write_metadata(&mut metadata);
            assert_eq!((object.json().len(), metadata.len()), (object.json_len(), object.metadata_len()));
            let metadata: Value = serde_json::from_str(&metadata).unwrap();
            assert_eq!(metadata, object.value()["metadata"]);
            assert_eq!(metadata["resourceVersion"], json!((version > 0).then(|| version.to_string())));
        }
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
