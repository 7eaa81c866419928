//! Takes out of an answer what two servers cannot agree on, and the differences listed in docs/reference/differences.md.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use crate::api::objects::{MEMBER_LABEL, text};
use crate::harness::Response;

const PROJECT_ANNOTATIONS: [&str; 2] = ["fleet.airfield.dev/creator", "fleet.airfield.dev/claim"];

/// Replaces what a server makes up by its order of appearance, so that equal values stay equal and others do not.
#[derive(Default)]
pub struct Normalizer {
    made_up: Vec<String>,
    /// The object at its newest version.
    latest: Value,
    /// Each version in which only a time in `managedFields` changed, and the place of the version before it.
    restamped: HashMap<String, usize>,
}

impl Normalizer {
    /// kube-apiserver notes the second of a write even if it drops the change, as it does with labels sent to status.
    /// So a repeat can make a version if the clock has ticked, which two servers cannot agree on.
    pub fn note_restamp(&mut self, object: &Value) {
        let version = |object: &Value| text(&object["metadata"]["resourceVersion"]);
        if !object["metadata"]["uid"].is_string() || self.order(&version(object)).is_some() {
            return;
        }
        let before = std::mem::replace(&mut self.latest, object.clone());
        let [old, new] = [&before, object].map(|it| Self::default().body(it.clone()));
        if old == new
            && before["metadata"]["uid"] == object["metadata"]["uid"]
            && before["metadata"]["managedFields"] != object["metadata"]["managedFields"]
        {
            self.restamped.extend(self.order(&version(&before)).map(|order| (version(object), order)));
        }
    }

    pub fn is_restamp(&self, object: &Value) -> bool {
        self.restamped.contains_key(&text(&object["metadata"]["resourceVersion"]))
    }

    pub fn reply(&mut self, reply: &Response) -> Value {
        let content_type = reply.header("content-type");
        let body = match content_type.as_str() {
            "application/yaml" => serde_saphyr::from_str(&reply.text).unwrap(),
            _ if reply.json.is_null() => json!(reply.text),
            _ => reply.json.clone(),
        };
        json!({"code": reply.code, "type": content_type, "warnings": reply.header("warning"), "body": self.body(body)})
    }

    pub fn body(&mut self, mut body: Value) -> Value {
        let is_status = body["kind"] == "Status";
        if body["kind"] == "PartialObjectMetadataList" && body["items"].is_null() {
            body["items"] = json!([]);
        }
        if let Some(Value::Array(items)) = body.get_mut("items") {
            *items = items.drain(..).map(|item| self.body(item)).collect();
            // A list's version counts changes to other objects too.
            blank(&mut body["metadata"], &["resourceVersion", "continue"]);
        } else if is_status {
            self.status(&mut body);
        } else if let Some(Value::Object(metadata)) = body.get_mut("metadata") {
            self.metadata(metadata);
        }
        body
    }

    fn metadata(&mut self, metadata: &mut Map<String, Value>) {
        let generated = metadata.contains_key("generateName");
        for (field, value) in metadata.iter_mut() {
            match field.as_str() {
                "uid" | "resourceVersion" => self.rename(value),
                "name" if generated => self.rename(value),
                "creationTimestamp" | "deletionTimestamp" => *value = json!("*"),
                "managedFields" => {
                    // The server orders them by time, in whole seconds.
                    let entries = value.as_array_mut().unwrap();
                    for entry in entries.iter_mut() {
                        blank(entry, &["time"]);
                        disown_project_annotations(&mut entry["fieldsV1"]);
                    }
                    entries.sort_by_key(|entry| ["manager", "operation", "subresource"].map(|key| text(&entry[key])));
                }
                _ => {}
            }
        }
        remove(metadata, "labels", &[MEMBER_LABEL]);
        remove(metadata, "annotations", &PROJECT_ANNOTATIONS);
    }

    fn status(&mut self, status: &mut Value) {
        if let Some(uid) = status.pointer_mut("/details/uid") {
            self.rename(uid);
        }
        if let Some(Value::String(message)) = status.get_mut("message") {
            *message = self.message(message);
        }
        if let Some(Value::Array(causes)) = status.pointer_mut("/details/causes") {
            causes.iter_mut().for_each(|cause| cause["message"] = self.message(&text(&cause["message"])).into());
            causes.sort_by_key(Value::to_string);
            if causes.len() > 1 {
                // The message repeats the causes, in the order of a Go map.
                let mut letters: Vec<char> = text(&status["message"]).chars().collect();
                letters.sort();
                status["message"] = String::from_iter(letters).into();
            }
        }
    }

    fn message(&self, message: &str) -> String {
        let is_boundary = |letter: char| !letter.is_ascii_alphanumeric() && letter != '-';
        let words = message.split_inclusive(is_boundary).map(|piece| {
            let word = piece.trim_end_matches(is_boundary);
            match self.order(word) {
                Some(order) => format!("#{order}{}", &piece[word.len()..]),
                None => piece.to_owned(),
            }
        });
        words.collect()
    }

    fn order(&self, value: &str) -> Option<usize> {
        self.restamped.get(value).copied().or_else(|| self.made_up.iter().position(|seen| seen == value))
    }

    fn rename(&mut self, value: &mut Value) {
        let seen = text(value);
        let order = self.order(&seen).unwrap_or_else(|| {
            self.made_up.push(seen);
            self.made_up.len() - 1
        });
        *value = json!(format!("#{order}"));
    }
}

/// A normalized refusal without the words of its messages.
pub fn without_wording(mut reply: Value) -> Value {
    blank(&mut reply["body"], &["message"]);
    if let Some(Value::Array(causes)) = reply.pointer_mut("/body/details/causes") {
        causes.iter_mut().for_each(|cause| blank(cause, &["message"]));
    }
    reply
}

pub fn without_owners(mut reply: Value) -> Value {
    blank(&mut reply["body"]["metadata"], &["managedFields", "resourceVersion"]);
    reply
}

fn blank(object: &mut Value, fields: &[&str]) {
    for field in fields {
        if let Some(value) = object.get_mut(field).filter(|value| **value != "") {
            *value = json!("*");
        }
    }
}

fn disown_project_annotations(fields: &mut Value) {
    let owned = PROJECT_ANNOTATIONS.map(|key| format!("f:{key}"));
    if let Some(Value::Object(metadata)) = fields.get_mut("f:metadata")
        && metadata
            .get("f:annotations")
            .is_some_and(|annotations| owned.iter().any(|key| annotations.get(key).is_some()))
    {
        remove(metadata, "f:annotations", &[".", &owned[0], &owned[1]]);
    }
}

fn remove(metadata: &mut Map<String, Value>, field: &str, keys: &[&str]) {
    if let Some(Value::Object(map)) = metadata.get_mut(field) {
        map.retain(|key, _| !keys.contains(&key.as_str()));
        if map.is_empty() {
            metadata.remove(field);
        }
    }
}

/// Each place where two values differ.
pub fn differences(path: &str, fleet: &Value, plain: &Value) -> Vec<String> {
    let absent = json!("(absent)");
    match (fleet, plain) {
        _ if fleet == plain => Vec::new(),
        (Value::Object(ours), Value::Object(theirs)) => {
            let keys = ours.keys().chain(theirs.keys().filter(|key| !ours.contains_key(*key)));
            let compare = |key: &String| {
                differences(
                    &format!("{path}.{key}"),
                    ours.get(key).unwrap_or(&absent),
                    theirs.get(key).unwrap_or(&absent),
                )
            };
            keys.flat_map(compare).collect()
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            let pairs = ours.iter().zip(theirs).enumerate();
            pairs.flat_map(|(index, (ours, theirs))| differences(&format!("{path}[{index}]"), ours, theirs)).collect()
        }
        _ => vec![format!(
            "    {path}\n      fleet: {:.500}\n      plain: {:.500}",
            fleet.to_string(),
            plain.to_string()
        )],
    }
}
