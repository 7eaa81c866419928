//! Streams a list in runs of objects.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, VARY};
use http::{HeaderMap, HeaderValue};
use k8s_openapi::apimachinery::pkg::apis::meta;

use super::accept;
use super::encoder::{Encoder, Form, YAML, to_yaml};
use super::gzip::{self, Gzip, RunId};
use crate::api::names::FLEET_API_VERSION;
use crate::reconcile::manifest::to_json;
use crate::server::call::Call;
use crate::server::respond::{self, JSON, Response};
use crate::view::Object;

/// Below this, Kubernetes does not compress either.
const GZIP_FROM: usize = 128 << 10;
const MAX_RUN_BYTES: usize = 128 << 10;
/// A run also ends after one object in this many, chosen by its version. So a change
/// moves few boundaries, and most compressed runs of the last list serve the next.
const RUN_OBJECTS: u64 = 64;
/// Spreads consecutive versions evenly: 2^64 divided by the golden ratio.
const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;
const TAIL: &str = "]}\n";

pub struct ListMeta {
    pub version: u64,
    pub continue_token: Option<String>,
    pub remaining: Option<usize>,
}

fn respond(encoder: Encoder, headers: &HeaderMap, metadata: &ListMeta, items: Vec<Arc<Object>>) -> Response {
    let bytes: usize = items.iter().map(|item| item.json_len()).sum();
    let takes_gzip = || accept::ranges(respond::header(headers, ACCEPT_ENCODING)).iter().any(|it| it.media == "gzip");
    let compress = bytes >= GZIP_FROM && takes_gzip();
    let content_type = if encoder.yaml { YAML } else { JSON };
    let head = head(&encoder, metadata, items.first());
    // Without a length, the hub flushes each piece that it reads, as it would for a watch.
    let length = (matches!(encoder.form, Form::Full) && !encoder.yaml && !compress)
        .then(|| head.len() + items.first().map_or(0, |first| bytes - first.json_len() + items.len() - 1) + TAIL.len());
    let pieces = Pieces { encoder, head: Some(head), items, next: 1, gzip: compress.then(Gzip::new), ended: false };
    let body = match bytes < GZIP_FROM {
        true => Body::from(pieces.collect::<Vec<_>>().concat()),
        false => Body::from_stream(futures::stream::iter(pieces.map(Ok::<_, Infallible>))),
    };
    let mut response = respond::with(200, content_type, body);
    response.headers_mut().extend(length.map(|length| (CONTENT_LENGTH, length.into())));
    if compress {
        response.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        response.headers_mut().insert(VARY, HeaderValue::from_static("Accept-Encoding"));
    }
    response
}

/// Everything up to and with the first item, so that all runs are alike.
fn head(encoder: &Encoder, metadata: &ListMeta, first: Option<&Arc<Object>>) -> String {
    let shown = to_json(&meta::v1::ListMeta {
        resource_version: Some(metadata.version.to_string()),
        // A list of custom resources has the field even when it is empty.
        continue_: metadata.continue_token.clone().or(matches!(encoder.form, Form::Full).then(String::new)),
        remaining_item_count: metadata.remaining.and_then(|count| count.try_into().ok()),
        ..Default::default()
    });
    let open =
        |kind: &str, version: &str| format!(r#"{{"kind":"{kind}List","apiVersion":"{version}","metadata":{shown}"#);
    let (mut out, field) = match &encoder.form {
        Form::Full => (open(encoder.kind.info().kind, FLEET_API_VERSION), "items"),
        Form::Metadata(version) => (open("PartialObjectMetadata", version), "items"),
        Form::Table(table) => {
            let mut out = String::new();
            table.write_head(&mut out, encoder.kind, &shown, true);
            (out, "rows")
        }
    };
    if encoder.yaml {
        out = format!("{}{field}:{}\n", to_yaml(&(out + "}")), if first.is_none() { " []" } else { "" });
    } else {
        out.extend([",\"", field, "\":["]);
    }
    first.into_iter().for_each(|first| write_entry(encoder, &mut out, "", first));
    out
}

fn write_entry(encoder: &Encoder, out: &mut String, separator: &str, object: &Object) {
    if encoder.yaml {
        let mut json = String::new();
        encoder.write_item(&mut json, object);
        for (index, line) in to_yaml(&json).split_inclusive('\n').enumerate() {
            out.extend([if index == 0 { "- " } else { "  " }, line]);
        }
    } else {
        out.push_str(separator);
        encoder.write_item(out, object);
    }
}

struct Pieces {
    encoder: Encoder,
    head: Option<String>,
    items: Vec<Arc<Object>>,
    next: usize,
    gzip: Option<Gzip>,
    ended: bool,
}

impl Iterator for Pieces {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        if let Some(head) = self.head.take() {
            return Some(match &mut self.gzip {
                Some(gzip) => [gzip::HEADER, &gzip.piece(None, || head)].concat().into(),
                None => head.into(),
            });
        }
        let (run, bytes) = first_run(self.items.get(self.next..).unwrap_or_default());
        self.next += run.len();
        if run.is_empty() {
            let tail = if self.encoder.yaml { "" } else { TAIL };
            return (!std::mem::replace(&mut self.ended, true)).then(|| match self.gzip.take() {
                Some(gzip) => gzip.finish(tail),
                None => Bytes::from_static(tail.as_bytes()),
            });
        }
        let text = || {
            let mut out = String::with_capacity(bytes);
            run.iter().for_each(|object| write_entry(&self.encoder, &mut out, ",", object));
            out
        };
        Some(match &mut self.gzip {
            Some(gzip) => gzip.piece(run_id(&self.encoder, run), text),
            None => text().into(),
        })
    }
}

fn first_run(items: &[Arc<Object>]) -> (&[Arc<Object>], usize) {
    let mut bytes = 0;
    let last = items.iter().position(|object| {
        bytes += object.json_len() + 1;
        bytes >= MAX_RUN_BYTES || object.version.wrapping_mul(SCATTER) < u64::MAX / RUN_OBJECTS
    });
    (last.map_or(items, |last| &items[..=last]), bytes)
}

/// A version stands for one state of one object. Tables also depend on the time, so they have no id.
fn run_id(encoder: &Encoder, run: &[Arc<Object>]) -> Option<RunId> {
    let form = match encoder.form {
        _ if encoder.yaml => return None,
        Form::Full => FLEET_API_VERSION,
        Form::Metadata(version) => version,
        Form::Table(_) => return None,
    };
    Some((form, run.iter().map(|object| object.version).collect()))
}

impl Encoder {
    /// Streams the list; nothing but the references is held meanwhile.
    pub fn list(self, call: &Call, metadata: &ListMeta, items: Vec<Arc<Object>>) -> Response {
        respond(self, &call.head.headers, metadata, items)
    }
}
