//! Lists and watches one kind on one member, as raw JSON.
//!
//! It never asks for a streaming list: members may be too old, and some refuse only inside an HTTP 200.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};
use tokio_util::io::StreamReader;

use super::Failure;
use crate::api::kinds::Kind;
use crate::api::names::CORE_API_VERSION;
use crate::multicluster::Connection;
use crate::telemetry::chain;
use crate::view::{Cursor, Draft, View};

pub const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// Above the size of any ConfigMap.
const MAX_READ_BYTES: usize = 4 << 20;
const PAGE_SIZE: usize = 500;
const PAGE_TIMEOUT: Duration = Duration::from_secs(70);
const MAX_PAGE_BYTES: usize = 1 << 30;
const MAX_EVENT_BYTES: usize = 16 << 20;
const MAX_OBJECTS: usize = 500_000;
/// Short, because only its failure to end on time gives away a watch that has stalled.
const WATCH_FOR: Duration = Duration::from_secs(60);
const WATCH_GRACE: Duration = Duration::from_secs(15);
/// After a CRD changes, its open watches drop the new fields for a second and are then ended, which leads to a list. A watch
/// that is due in that second ends as any other, so the next one repeats the events of this long.
const REPEATED: Duration = Duration::from_secs(3);

pub fn collection(kind: Kind) -> String {
    format!("/apis/{CORE_API_VERSION}/{}", kind.info().backing.map_or("", |backing| backing.plural))
}

pub fn version_of(metadata: &Value) -> u64 {
    metadata["resourceVersion"].as_str().and_then(|version| version.parse().ok()).unwrap_or(0)
}

/// `action` reads like "list projects".
async fn get(connection: &Connection, path: &str, action: &str) -> Result<http::Response<Body>, Failure> {
    let request = http::Request::get(path).header(http::header::ACCEPT, "application/json").body(Body::empty());
    let request = request.map_err(|error| Failure::caused_by(&error))?;
    let response = connection.client().send(request).await.map_err(|error| Failure::caused_by(&error))?;
    match response.status().as_u16() {
        200 => Ok(response),
        code => Err(Failure::refused(code, action)),
    }
}

/// A small answer that must come quickly.
pub async fn read(connection: &Connection, path: &str, action: &str) -> Result<Value, Failure> {
    Ok(read_with_headers(connection, path, action).await?.1)
}

pub async fn read_with_headers<T: DeserializeOwned>(
    connection: &Connection,
    path: &str,
    action: &str,
) -> Result<(http::HeaderMap, T), Failure> {
    let answer = async {
        let (head, body) = get(connection, path, action).await?.into_parts();
        let body = serde_json::from_slice(&collect(body, MAX_READ_BYTES).await?);
        Ok((head.headers, body.map_err(|error| Failure::caused_by(&error))?))
    };
    let silent = |_| Failure::unreachable(format!("no answer within {}s", READ_TIMEOUT.as_secs()));
    timeout(READ_TIMEOUT, answer).await.map_err(silent)?
}

async fn collect(body: Body, limit: usize) -> Result<Bytes, Failure> {
    Ok(Limited::new(body, limit).collect().await.map_err(|error| Failure::caused_by(&*error))?.to_bytes())
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Value,
    #[serde(borrow)]
    items: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    #[serde(rename = "type")]
    change: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// Returns whether the watch can be resumed.
async fn each_event(body: Body, mut apply: impl FnMut(&WatchEvent) -> Result<(), Failure>) -> Result<bool, Failure> {
    let bytes = StreamReader::new(body.into_data_stream().map_err(std::io::Error::other));
    let mut lines =
        FramedRead::new(bytes, AnyDelimiterCodec::new_with_max_length(vec![b'\n'], vec![], MAX_EVENT_BYTES));
    while let Some(line) = lines.next().await {
        let Ok(line) = line else { return Ok(false) };
        let Ok(event) = serde_json::from_slice::<WatchEvent>(&line) else { return Ok(false) };
        if event.change == "ERROR" {
            return Ok(false);
        }
        apply(&event)?;
    }
    Ok(true)
}

pub struct Feed<'a> {
    pub view: &'a View,
    pub member: &'a str,
    pub uid: &'a str,
    pub connection: &'a Connection,
    pub kind: Kind,
}

impl Feed<'_> {
    /// Makes the view equal to a consistent list. What has not changed gives no event.
    pub async fn list(&self) -> Result<(), Failure> {
        let action = format!("list {}", self.kind.info().plural);
        let (mut listed, mut token) = (HashSet::new(), String::new());
        self.interrupt();
        loop {
            let encoded: String = form_urlencoded::byte_serialize(token.as_bytes()).collect();
            let path = format!("{}?limit={PAGE_SIZE}&continue={encoded}", collection(self.kind));
            let body = async { collect(get(self.connection, &path, &action).await?.into_body(), MAX_PAGE_BYTES).await };
            let body = timeout(PAGE_TIMEOUT, body).await.map_err(|error| Failure::caused_by(&error))??;
            let page: Page = serde_json::from_slice(&body).map_err(|error| Failure::caused_by(&error))?;
            // In small steps, so that readers wait neither for the lock nor for this thread.
            for items in page.items.chunks(64) {
                let drafts: Vec<Draft> = items.iter().filter_map(|item| self.parse(item)).collect();
                listed.extend(drafts.iter().map(|draft| draft.origin.clone()));
                self.check_count(listed.len())?;
                self.view.write(|fleet| drafts.into_iter().for_each(|draft| fleet.upsert(self.uid, draft)));
                tokio::task::yield_now().await;
            }
            token = page.metadata["continue"].as_str().unwrap_or_default().to_owned();
            if token.is_empty() {
                self.view.write(|fleet| {
                    fleet.retain(self.uid, self.kind, &listed);
                    let listed = Cursor { position: version_of(&page.metadata), resumable: true, unconfirmed: false };
                    fleet.update_cursor(self.uid, self.kind, |cursor| *cursor = listed);
                });
                return Ok(());
            }
        }
    }

    /// Applies events from the cursor on. Returns when it is time to list again.
    pub async fn watch(&self, accepted: impl Fn(), recount: impl Fn()) -> Result<(), Failure> {
        let action = format!("watch {}", self.kind.info().plural);
        let mut repeat_from = None;
        loop {
            let (seen, seconds) = (self.cursor().position, WATCH_FOR.as_secs());
            let from = repeat_from.take().unwrap_or(seen);
            let query = format!("watch=true&allowWatchBookmarks=true&resourceVersion={from}&timeoutSeconds={seconds}");
            let (path, due) = (format!("{}?{query}", collection(self.kind)), Instant::now() + WATCH_FOR);
            let followed = async {
                let events = get(self.connection, &path, &action).await?.into_body();
                accepted();
                let apply = |event: &WatchEvent| {
                    if event.change != "BOOKMARK" && Instant::now() + REPEATED >= due {
                        repeat_from.get_or_insert_with(|| self.cursor().position);
                    }
                    self.apply(event, from + 1..=seen)?;
                    if matches!(event.change, "ADDED" | "DELETED") {
                        recount();
                    }
                    Ok(())
                };
                each_event(events, apply).await
            };
            // A watch that ends early may mean a restart, and so a restored etcd.
            if !timeout_at(due + WATCH_GRACE, followed).await.unwrap_or(Ok(false))? || Instant::now() < due {
                return Ok(());
            }
        }
    }

    pub fn cursor(&self) -> Cursor {
        self.view.read().member(self.uid).cursor(self.kind)
    }

    /// Notes that only a list can follow, whichever replica goes on.
    pub fn interrupt(&self) {
        self.update_cursor(|cursor| cursor.resumable = false);
    }

    pub fn update_cursor(&self, change: impl FnOnce(&mut Cursor)) {
        self.view.write(|fleet| fleet.update_cursor(self.uid, self.kind, change));
    }

    /// The watch before this one has already delivered the versions that are `repeated`.
    fn apply(&self, event: &WatchEvent, repeated: RangeInclusive<u64>) -> Result<(), Failure> {
        let draft = if event.change == "BOOKMARK" { None } else { self.parse(event.object) };
        let version = match &draft {
            Some(draft) => draft.member_version,
            None => version_of(&serde_json::from_str::<Value>(event.object.get()).unwrap_or_default()["metadata"]),
        };
        self.view.write(|fleet| {
            fleet.update_cursor(self.uid, self.kind, |cursor| cursor.position = cursor.position.max(version));
            match draft {
                Some(draft) if repeated.contains(&version) => fleet.correct(self.uid, draft),
                Some(draft) if event.change == "DELETED" => fleet.remove(self.uid, self.kind, &draft.origin),
                Some(draft) => fleet.upsert(self.uid, draft),
                None => {}
            }
        });
        self.check_count(self.view.read().member(self.uid).count(self.kind))
    }

    fn check_count(&self, count: usize) -> Result<(), Failure> {
        if count > MAX_OBJECTS { Err(Failure::too_many(self.kind.info().plural, MAX_OBJECTS)) } else { Ok(()) }
    }

    fn parse(&self, object: &RawValue) -> Option<Draft> {
        let kind = self.kind.info().kind;
        let skip = |error: &_| tracing::warn!(member = self.member, kind, error = chain(error), "skipping an object");
        Draft::parse(self.kind, object.get()).inspect_err(|error| skip(error)).ok()
    }
}
