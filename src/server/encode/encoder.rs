//! Chooses the form of an answer, and writes single objects in it.

use http::header::ACCEPT;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use super::partial::{self, write_metadata};
use super::table::Table;
use super::{accept, table};
use crate::api::error::ApiError;
use crate::api::kinds::Kind;
use crate::api::names::FLEET_API_VERSION;
use crate::reconcile::manifest::{string_map, to_json};
use crate::server::call::Call;
use crate::server::respond;
use crate::server::respond::{JSON, Response};
use crate::view::{Fleet, Object};

pub(super) const YAML: &str = "application/yaml";
/// What a response holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Payload {
    Object,
    List,
    Events,
}

#[derive(Clone)]
pub(super) enum Form {
    Full,
    /// With the apiVersion of PartialObjectMetadata.
    Metadata(&'static str),
    Table(Table),
}

#[derive(Clone)]
pub struct Encoder {
    pub(super) kind: Kind,
    pub(super) form: Form,
    pub(super) yaml: bool,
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

    pub(super) fn text(&self, code: u16, json: String) -> Response {
        if self.yaml { respond::with(code, YAML, to_yaml(&json)) } else { respond::with(code, JSON, json + "\n") }
    }

    /// One object by itself. In a watch, only the first table has `columns`.
    pub fn write_object(&self, out: &mut String, object: &Object, columns: bool) {
        match &self.form {
            Form::Table(table) => {
                table.write_head(out, self.kind, &table::metadata(object.version), columns);
                out.push_str(r#","rows":["#);
                table.write_row(out, object);
                out.push_str("]}");
            }
            _ => self.write_item(out, object),
        }
    }

    /// One object as part of a list.
    pub(super) fn write_item(&self, out: &mut String, object: &Object) {
        match &self.form {
            Form::Full => object.write_json(out),
            Form::Metadata(version) => write_metadata(out, version, |out| object.write_metadata(out)),
            Form::Table(table) => table.write_row(out, object),
        }
    }

    /// The length of what [`Self::write_item`] writes, without copying the object.
    pub(super) fn item_len(&self, object: &Object, scratch: &mut String) -> usize {
        scratch.clear();
        match &self.form {
            Form::Full => object.json_len(),
            Form::Metadata(version) => partial::len(version, object),
            Form::Table(table) => table.row_len(object, scratch),
        }
    }

    /// The object of a BOOKMARK event.
    pub fn write_bookmark(&self, out: &mut String, version: u64, ends_initial_events: bool) {
        let annotations = ends_initial_events.then(|| string_map([("k8s.io/initial-events-end", "true")]));
        let metadata =
            to_json(&ObjectMeta { resource_version: Some(version.to_string()), annotations, ..Default::default() });
        match &self.form {
            Form::Full => {
                let kind = self.kind.info().kind;
                out.push_str(&format!(
                    r#"{{"apiVersion":"{FLEET_API_VERSION}","kind":"{kind}","metadata":{metadata}}}"#
                ));
            }
            Form::Metadata(api_version) => write_metadata(out, api_version, |out| out.push_str(&metadata.to_string())),
            Form::Table(table) => table.write_bookmark(out, self.kind, version, &metadata),
        }
    }
}

/// JSON is YAML too, so what cannot be converted is still right.
pub(super) fn to_yaml(json: &str) -> String {
    let converted = serde_json::from_str::<Value>(json).ok().and_then(|value| serde_saphyr::to_string(&value).ok());
    converted.unwrap_or_else(|| format!("{json}\n"))
}
