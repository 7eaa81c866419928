//! Writes objects in the form that a client asked for, from the bytes that the view has already.

pub mod accept;
mod gzip;
mod list;
mod table;

use std::sync::Arc;

use http::header::ACCEPT;
use serde_json::{Value, json};

pub use self::list::ListMeta;
use self::table::Table;
use super::pipeline::Call;
use super::respond::{self, JSON, Response};
use crate::api::error::ApiError;
use crate::api::kinds::Kind;
use crate::api::names::FLEET_API_VERSION;
use crate::view::{Fleet, Object};

const YAML: &str = "application/yaml";

/// What a response holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Payload {
    Object,
    List,
    Events,
}

#[derive(Clone)]
enum Form {
    Full,
    /// With the apiVersion of PartialObjectMetadata.
    Metadata(&'static str),
    Table(Table),
}

#[derive(Clone)]
pub struct Encoder {
    kind: Kind,
    form: Form,
    yaml: bool,
}

impl Encoder {
    pub fn negotiate(call: &Call, payload: Payload) -> Result<Self, ApiError> {
        let wanted_metadata =
            if payload == Payload::List { "PartialObjectMetadataList" } else { "PartialObjectMetadata" };
        for range in accept::ranges(call.header(ACCEPT)) {
            let yaml = range.media == YAML && payload != Payload::Events;
            let version = match (range.parameter("g"), range.parameter("v")) {
                ("meta.k8s.io", "v1") => Some("meta.k8s.io/v1"),
                ("meta.k8s.io", "v1beta1") => Some("meta.k8s.io/v1beta1"),
                _ => None,
            };
            let form = match (range.parameter("as"), version) {
                _ if !yaml && !range.takes_json() => continue,
                ("", _) => Form::Full,
                ("Table", Some(version)) => Form::Table(Table::new(version, call.params.text("includeObject"))?),
                (wanted, Some(version)) if wanted == wanted_metadata => Form::Metadata(version),
                _ => continue,
            };
            let mut encoder = Self { kind: call.target.kind, form, yaml };
            encoder.refresh(&call.server.hub.view.read());
            return Ok(encoder);
        }
        Err(ApiError::NotAcceptable("application/json, application/yaml"))
    }

    /// Takes note of the time and of stale members, which tables show.
    pub fn refresh(&mut self, fleet: &Fleet) {
        if let Form::Table(table) = &mut self.form {
            table.refresh(fleet);
        }
    }

    pub fn object(&self, code: u16, object: &Object) -> Response {
        let mut json = String::with_capacity(object.json_len() + 1);
        self.write_object(&mut json, object, true);
        self.text(code, json)
    }

    /// Something that has only one form, such as a Status or a Scale.
    pub fn value(&self, code: u16, value: &Value) -> Response {
        self.text(code, value.to_string())
    }

    fn text(&self, code: u16, json: String) -> Response {
        if self.yaml { respond::with(code, YAML, to_yaml(&json)) } else { respond::with(code, JSON, json + "\n") }
    }

    /// One object by itself. In a watch, only the first table has `columns`.
    pub fn write_object(&self, out: &mut String, object: &Object, columns: bool) {
        match &self.form {
            Form::Table(table) => {
                table.write_head(out, self.kind, &json!({"resourceVersion": object.version.to_string()}), columns);
                out.push_str(r#","rows":["#);
                table.write_row(out, object);
                out.push_str("]}");
            }
            _ => self.write_item(out, object),
        }
    }

    /// One object as part of a list.
    fn write_item(&self, out: &mut String, object: &Object) {
        match &self.form {
            Form::Full => object.write_json(out),
            Form::Metadata(version) => write_metadata(out, version, |out| object.write_metadata(out)),
            Form::Table(table) => table.write_row(out, object),
        }
    }

    /// The object of a BOOKMARK event.
    pub fn write_bookmark(&self, out: &mut String, version: u64, ends_initial_events: bool) {
        let mut metadata = json!({"resourceVersion": version.to_string()});
        if ends_initial_events {
            metadata["annotations"] = json!({"k8s.io/initial-events-end": "true"});
        }
        match &self.form {
            Form::Full => {
                let bookmark =
                    json!({"apiVersion": FLEET_API_VERSION, "kind": self.kind.info().kind, "metadata": metadata});
                out.push_str(&bookmark.to_string());
            }
            Form::Metadata(api_version) => write_metadata(out, api_version, |out| out.push_str(&metadata.to_string())),
            Form::Table(table) => table.write_bookmark(out, self.kind, &metadata),
        }
    }

    /// Streams the list; nothing but the references is held meanwhile.
    pub fn list(self, call: &Call, metadata: &ListMeta, items: Vec<Arc<Object>>) -> Response {
        list::respond(self, &call.head.headers, metadata, items)
    }
}

fn write_metadata(out: &mut String, api_version: &str, metadata: impl FnOnce(&mut String)) {
    out.extend([r#"{"kind":"PartialObjectMetadata","apiVersion":""#, api_version, r#"","metadata":"#]);
    metadata(out);
    out.push('}');
}

/// JSON is YAML too, so what cannot be converted is still right.
fn to_yaml(json: &str) -> String {
    let converted = serde_json::from_str::<Value>(json).ok().and_then(|value| serde_saphyr::to_string(&value).ok());
    converted.unwrap_or_else(|| format!("{json}\n"))
}
