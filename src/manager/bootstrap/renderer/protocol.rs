//! What the manager and its renderer say to each other: one line of JSON each way.
//!
//! The first line holds the templates' variables, and each later one a [`Request`]. A reply is a `Result`.

use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::api::bootstrap::Compression;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Answered with a list of [`Object`]s, or null for an empty file. It may expand to `limit` bytes.
    Manifest { source: Source, limit: usize },
    /// Answered with a `JobSpec`. The template is JSON text.
    Job { template: String, name: String, user: Option<u32> },
}

/// One file of a manifest.
#[derive(Serialize, Deserialize)]
pub struct Source {
    pub bytes: ByteString,
    pub compression: Option<Compression>,
    pub template: bool,
    /// If so, a problem is not named, only its place.
    pub secret: bool,
}

/// Why a text cannot be used.
#[derive(Serialize, Deserialize)]
pub struct Refusal(pub String);

/// One object to apply.
#[derive(Serialize, Deserialize)]
pub struct Object {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
    /// The kind that a CustomResourceDefinition defines.
    pub defines: Option<String>,
    /// Which document of its manifest it came from.
    pub document: usize,
    pub body: Box<RawValue>,
}
