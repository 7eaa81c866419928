//! The Table form: the name, the member, then the kind's printer columns.

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use serde_json::Value;

use super::partial::{self, write_metadata};
use crate::api::error::ApiError;
use crate::api::kinds::Kind;
use crate::reconcile::manifest::to_json;
use crate::view::{Fleet, Object, columns, push_json};

#[derive(Clone, Copy)]
enum Include {
    None,
    Metadata,
    Object,
}

#[derive(Clone)]
pub struct Table {
    api_version: &'static str,
    include: Include,
    now: Timestamp,
    stale_members: Vec<Arc<str>>,
}

static DEFINITIONS: LazyLock<[String; Kind::ALL.len()]> =
    LazyLock::new(|| Kind::ALL.map(|kind| definitions(kind).to_string()));

#[derive(serde::Serialize)]
struct Column<'a> {
    name: &'a str,
    #[serde(rename = "type")]
    type_: &'a str,
    format: &'a str,
    description: &'a str,
    priority: i32,
}

/// The metadata of a table of one row.
pub fn metadata(version: u64) -> Value {
    to_json(&ListMeta { resource_version: Some(version.to_string()), ..ListMeta::default() })
}

fn definitions(kind: Kind) -> Value {
    let column =
        |name, type_, format, description, priority| to_json(&Column { name, type_, format, description, priority });
    let name = column("Name", "string", "name", "The object's name, unique within its namespace.", 0);
    let member = column("Member", "string", "", "The member that holds the object; stale while it is unreachable.", 0);
    let own = columns::of(kind).iter().map(|it| {
        let description = it.description.as_deref().unwrap_or(&it.json_path);
        column(&it.name, &it.type_, it.format.as_deref().unwrap_or_default(), description, it.priority.unwrap_or(0))
    });
    [name].into_iter().chain((kind != Kind::Member).then_some(member)).chain(own).collect()
}

impl Table {
    pub fn new(api_version: &'static str, include: &str) -> Result<Self, ApiError> {
        let include = match include {
            "None" => Include::None,
            "" | "Metadata" => Include::Metadata,
            "Object" => Include::Object,
            other => {
                let problem =
                    format!("includeObject: Invalid value: {other:?}: must be 'Metadata', 'Object', 'None', or empty");
                return Err(ApiError::BadRequest(format!("Unable to convert to Table as requested: {problem}")));
            }
        };
        Ok(Self { api_version, include, now: Timestamp::now(), stale_members: Vec::new() })
    }

    pub fn refresh(&mut self, fleet: &Fleet) {
        self.now = Timestamp::now();
        self.stale_members = fleet.gaps().map(|gap| gap.member).collect();
    }

    /// Everything before the rows, with the object left open.
    pub fn write_head(&self, out: &mut String, kind: Kind, metadata: &Value, columns: bool) {
        let definitions = if columns { &DEFINITIONS[kind as usize] } else { "null" };
        let api_version = self.api_version;
        out.push_str(&format!(
            r#"{{"kind":"Table","apiVersion":"{api_version}","metadata":{metadata},"columnDefinitions":{definitions}"#
        ));
    }

    pub fn write_row(&self, out: &mut String, object: &Object) {
        self.write_cells(out, object);
        match self.include {
            Include::None => out.push_str("null"),
            Include::Metadata => write_metadata(out, self.api_version, |out| object.write_metadata(out)),
            Include::Object => object.write_json(out),
        }
        out.push('}');
    }

    /// `scratch` must be empty.
    pub fn row_len(&self, object: &Object, scratch: &mut String) -> usize {
        self.write_cells(scratch, object);
        let included = match self.include {
            Include::None => "null".len(),
            Include::Metadata => partial::len(self.api_version, object),
            Include::Object => object.json_len(),
        };
        scratch.len() + included + 1
    }

    /// A row up to its object.
    fn write_cells(&self, out: &mut String, object: &Object) {
        out.push_str(r#"{"cells":["#);
        push_json(out, object.key.name());
        if object.kind != Kind::Member {
            // A member's name is a DNS name, so it needs no escaping.
            let stale =
                object.presentation.stale_since.is_some() || self.stale_members.contains(&object.presentation.member);
            out.extend([",\"", object.member(), if stale { " (stale)\"" } else { "\"" }]);
        }
        let first = out.len() + 1;
        object.cells.write(out, self.now);
        if object.presentation.suspended {
            // A Project's first cell is Ready, and no value of that has a comma.
            let length = out[first..].find(',').unwrap_or_default();
            out.replace_range(first..first + length, r#""Suspended""#);
        }
        out.push_str(r#"],"object":"#);
    }

    pub fn write_bookmark(&self, out: &mut String, kind: Kind, version: u64, metadata: &Value) {
        self.write_head(out, kind, &self::metadata(version), false);
        out.push_str(r#","rows":[{"cells":[],"object":"#);
        write_metadata(out, self.api_version, |out| out.push_str(&metadata.to_string()));
        out.push_str("}]}");
    }
}
