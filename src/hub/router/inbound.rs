//! Puts what a client sent into the member's terms. What the view adds is taken out again.

use serde_json::{Map, Value};

use crate::api::error::ApiError;
use crate::api::kinds::Kind;
use crate::api::names::{
    CLAIM_OUTCOME, CORE_API_VERSION, CORE_GROUP, CREATOR, FLEET_API_VERSION, FLEET_GROUP, LAST_APPLIED, MEMBER_LABEL,
    VIEW_ANNOTATIONS,
};
use crate::api::project_move::PROTECTED;
use crate::api::release::canonicalize;
use crate::view::Object;

pub const MODIFIED: &str =
    "the object has been modified; please apply your changes to the latest version and try again";

/// What a document is: an object, an apply configuration or a merge patch.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Whole,
    Applied,
    Patch,
}

/// Translates an object, an apply configuration or a merge patch.
pub fn translate(kind: Kind, name: &str, document: &mut Value) -> Result<(), ApiError> {
    let backing = kind.info().backing.map_or("", |backing| backing.kind);
    for (field, label, fleet, member) in [
        ("apiVersion", "API version", FLEET_API_VERSION, CORE_API_VERSION),
        ("kind", "kind", kind.info().kind, backing),
    ] {
        match document.get_mut(field) {
            Some(value) if value == fleet => *value = member.into(),
            // Any other wrong value gets the member's own answer.
            Some(value) if value == member => {
                let problem =
                    format!("the {label} in the data ({member}) does not match the expected {label} ({fleet})");
                return Err(ApiError::BadRequest(problem));
            }
            _ => {}
        }
    }
    if let Some(version) =
        document["apiVersion"].as_str().and_then(|it| it.strip_prefix(FLEET_GROUP)?.strip_prefix('/'))
    {
        document["apiVersion"] = format!("{CORE_GROUP}/{version}").into();
    }
    if let Some(version) = version_pointer(kind).and_then(|pointer| document.pointer_mut(pointer)) {
        canonicalize(version);
    }
    let Some(metadata) = metadata(document) else { return Ok(()) };
    remove_from(metadata, "labels", &[MEMBER_LABEL]);
    remove_from(metadata, "annotations", &VIEW_ANNOTATIONS);
    remove_from(metadata, "annotations", &PROTECTED);
    if let Some(Value::String(applied)) = metadata.get_mut("annotations").and_then(|it| it.get_mut(LAST_APPLIED)) {
        let [fleet, member] = kind.last_applied_heads();
        if applied.starts_with(&fleet) {
            applied.replace_range(..fleet.len(), &member);
        }
    }
    if metadata.remove("ownerReferences").is_some_and(|owners| !owners.is_null() && owners != Value::Array(Vec::new()))
    {
        let why = "the object lives on a member, whose garbage collector would delete it for lack of its owner";
        return Err(ApiError::invalid(kind, name, "metadata.ownerReferences", why));
    }
    let entries = metadata.get_mut("managedFields").and_then(Value::as_array_mut).into_iter().flatten();
    for version in entries.filter_map(|entry| entry.get_mut("apiVersion")).filter(|it| *it == FLEET_API_VERSION) {
        *version = CORE_API_VERSION.into();
    }
    Ok(())
}

/// Where an object of `kind` asks for a Kubernetes version.
pub fn version_pointer(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::Project => Some("/spec/controlPlane/version"),
        Kind::ControlPlane => Some("/spec/version"),
        Kind::BootstrapConfig | Kind::Backup | Kind::Member => None,
    }
}

/// Turns a resourceVersion that matches the view into the member's version and UID. Any other is a conflict.
/// Returns whether there was one. The first UID becomes the member's too.
pub fn translate_precondition(holder: Option<&mut Map<String, Value>>, current: &Object) -> Result<bool, ApiError> {
    let Some(holder) = holder else { return Ok(false) };
    if let Some(uid) = holder.get_mut("uid").filter(|uid| **uid == *current.uid) {
        *uid = current.stored_uid().into();
    }
    match holder.get("resourceVersion").and_then(Value::as_str) {
        None | Some("" | "0") => Ok(false),
        Some(version) if version == current.version.to_string() => {
            holder.insert("resourceVersion".to_owned(), current.member_version.to_string().into());
            fill(holder, "uid", current.stored_uid());
            Ok(true)
        }
        Some(_) => Err(ApiError::conflict(current.kind, current.key.name(), MODIFIED)),
    }
}

/// Names the version of `current`, unless the client has named one. Returns whether it did.
pub fn pin(holder: Option<&mut Map<String, Value>>, current: &Object) -> bool {
    let is_unpinned =
        |it: &&mut Map<_, Value>| matches!(it.get("resourceVersion").and_then(Value::as_str), None | Some("" | "0"));
    holder
        .filter(is_unpinned)
        .map(|it| it.insert("resourceVersion".to_owned(), current.version.to_string().into()))
        .is_some()
}

/// A whole object replaces the member's, so it must carry the owners that the view hides.
pub fn restore_owners(document: &mut Value, current: &Object) {
    let owners = current.owner_references.as_deref().and_then(|owners| serde_json::from_str(owners).ok());
    if let Some((metadata, owners)) = metadata(document).zip(owners) {
        metadata.insert("ownerReferences".to_owned(), owners);
    }
}

/// Keeps what Airfield wrote into a project when the user's file, which lacks it, is applied again.
/// `at_stake` says whether leaving out the field of that path would remove it.
pub fn keep_recorded(document: &mut Value, current: &Value, at_stake: impl Fn(&[&str]) -> bool) {
    for key in [CREATOR, CLAIM_OUTCOME] {
        if let Some(value) = current["metadata"]["annotations"][key].as_str()
            && at_stake(&["metadata", "annotations", key])
            && let Some(annotations) = section(document, &["metadata", "annotations"])
        {
            annotations.entry(key).or_insert(value.into());
        }
    }
    if let Some(member) = current["spec"]["member"].as_str()
        && at_stake(&["spec", "member"])
        && let Some(spec) = section(document, &["spec"])
    {
        fill(spec, "member", member);
    }
}

/// The same for the patch of a client-side apply. After a server-side one, kubectl takes these for the user's own.
pub fn spare_recorded(patch: &mut Value, current: &Value) {
    // A file that no longer has a spec.
    if let Some(spec) = patch.get_mut("spec").filter(|spec| spec.is_null()) {
        let fields = current["spec"].as_object().into_iter().flat_map(Map::keys);
        *spec = fields.filter(|field| *field != "member").map(|field| (field.clone(), Value::Null)).collect();
    }
    if patch["metadata"]["annotations"][LAST_APPLIED].is_string() {
        for (path, keys) in [("/metadata/annotations", &[CREATOR, CLAIM_OUTCOME][..]), ("/spec", &["member"])] {
            if let Some(Value::Object(fields)) = patch.pointer_mut(path) {
                fields.retain(|key, value| !value.is_null() || !keys.contains(&key.as_str()));
            }
        }
    }
}

/// The fields that `manager` owns through server-side apply, as `fieldsV1`.
pub fn applied_by<'a>(object: &'a Value, manager: &str) -> &'a Value {
    let mut entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    entries.find(|entry| is_applied_by(entry, manager)).map_or(&Value::Null, |entry| &entry["fieldsV1"])
}

pub fn is_applied_by(entry: &Value, manager: &str) -> bool {
    entry["manager"] == manager && entry["operation"] == "Apply" && entry["subresource"].is_null()
}

pub fn metadata(document: &mut Value) -> Option<&mut Map<String, Value>> {
    document.get_mut("metadata")?.as_object_mut()
}

/// The map at `path`, made if it is missing. None where the client put something else, for the member to refuse.
pub fn section<'a>(mut document: &'a mut Value, path: &[&str]) -> Option<&'a mut Map<String, Value>> {
    for field in path {
        document = document.as_object_mut()?.entry(*field).or_insert(Value::Null);
        if document.is_null() {
            *document = Value::Object(Default::default());
        }
    }
    document.as_object_mut()
}

/// Sets a field that is absent or empty.
pub fn fill(map: &mut Map<String, Value>, field: &str, value: &str) {
    if map.get(field).is_none_or(|found| found.is_null() || found == "") {
        map.insert(field.to_owned(), value.into());
    }
}

/// A map that held nothing else goes too, or an apply would own it.
fn remove_from(metadata: &mut Map<String, Value>, field: &str, keys: &[&str]) {
    if let Some(Value::Object(map)) = metadata.get_mut(field)
        && keys.iter().filter(|key| map.remove(**key).is_some()).count() > 0
        && map.is_empty()
    {
        metadata.remove(field);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::view::{Draft, Presentation};

    #[test]
    fn what_was_read_turns_back_into_what_is_stored() {
        let stored = json!({
            "apiVersion": CORE_API_VERSION, "kind": "LocalProject", "spec": {"future": [1]},
            "metadata": {"name": "shop", "uid": "u", "resourceVersion": "7", "ownerReferences": [{"name": "o"}],
                "managedFields": [{"apiVersion": CORE_API_VERSION}]},
        });
        let stale = Presentation { stale_since: Some(jiff::Timestamp::UNIX_EPOCH), ..Presentation::plain("m".into()) };
        let served = Object::new(Draft::parse(Kind::Project, &stored.to_string()).unwrap(), stale, 99);
        let mut written = served.value();
        translate(Kind::Project, "shop", &mut written).unwrap();
        assert!(translate_precondition(metadata(&mut written), &served).unwrap());
        restore_owners(&mut written, &served);
        assert_eq!(written, stored);
        // The member's own version means nothing to the fleet API.
        assert_eq!(translate_precondition(metadata(&mut written), &served).unwrap_err().code(), 409);
    }
}
