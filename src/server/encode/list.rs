//! Streams a list in runs of objects.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use axum::body::Body;
use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, VARY};
use http::{HeaderMap, HeaderValue};
use k8s_openapi::apimachinery::pkg::apis::meta;
use tokio::task::JoinError;

use super::accept;
use super::encoder::{Encoder, Form, YAML, to_yaml};
use super::gzip::{Gzip, Piece, RunId};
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
/// How many runs of one list are compressed at once.
const COMPRESSING: usize = 4;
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
    let (tail, list) = (if encoder.yaml { "" } else { TAIL }, Arc::new(List { encoder, items }));
    // Without a length, the hub flushes each piece that it reads, as it would for a watch.
    let is_plain_stream = bytes >= GZIP_FROM && !compress && !list.encoder.yaml;
    let length = is_plain_stream.then(|| head.len() + list.runs_len() + tail.len());
    let body = if compress {
        Body::from_stream(list.compressed(head, tail))
    } else {
        let runs = list.clone().runs().map(move |run| list.text(run));
        let texts = [head].into_iter().chain(runs).chain([tail.to_owned()]);
        match bytes < GZIP_FROM {
            true => Body::from(texts.collect::<String>()),
            false => Body::from_stream(stream::iter(texts.map(Ok::<_, Infallible>))),
        }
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

/// Its runs hold every item but the first.
struct List {
    encoder: Encoder,
    items: Vec<Arc<Object>>,
}

impl List {
    fn runs(self: Arc<Self>) -> impl Iterator<Item = Range<usize>> {
        let mut start = 1;
        std::iter::from_fn(move || {
            let (rest, mut bytes) = (self.items.get(start..).filter(|rest| !rest.is_empty())?, 0);
            let last = rest.iter().position(|object| {
                bytes += object.json_len() + 1;
                bytes >= MAX_RUN_BYTES || object.version.wrapping_mul(SCATTER) < u64::MAX / RUN_OBJECTS
            });
            let end = start + last.map_or(rest.len(), |last| last + 1);
            Some(std::mem::replace(&mut start, end)..end)
        })
    }

    /// Of all runs as JSON.
    fn runs_len(&self) -> usize {
        let mut scratch = String::new();
        self.items.iter().skip(1).map(|object| 1 + self.encoder.item_len(object, &mut scratch)).sum()
    }

    fn text(&self, run: Range<usize>) -> String {
        let mut out = String::with_capacity(self.items[run.clone()].iter().map(|object| object.json_len() + 1).sum());
        self.items[run].iter().for_each(|object| write_entry(&self.encoder, &mut out, ",", object));
        out
    }

    fn compressed(self: Arc<Self>, head: String, tail: &str) -> impl Stream<Item = Result<Bytes, JoinError>> + use<> {
        let runs = stream::iter(self.clone().runs()).map(move |run| {
            let list = self.clone();
            tokio::spawn(async move { Piece::of(run_id(&list.encoder, &list.items[run.clone()]), || list.text(run)) })
        });
        let [head, tail] = [head, tail.to_owned()].map(|text| stream::iter([Ok(Piece::of(None, || text))]));
        let pieces = head.chain(runs.buffered(COMPRESSING)).chain(tail).map(|piece| piece.map(Some));
        let mut gzip = Gzip::default();
        pieces.chain(stream::iter([Ok(None)])).map(move |piece| piece.map(|piece| gzip.next(piece)))
    }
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
