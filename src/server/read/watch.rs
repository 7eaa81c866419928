//! Watches. Each is a cursor into the view's one log, so a slow one costs no memory: it falls off and gets 410.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use tokio::sync::watch;
use tokio::time::{Instant, Sleep, sleep_until};
use tokio_util::sync::WaitForCancellationFutureOwned;

use super::list::{Reading, present};
use super::options::WatchOptions;
use super::warnings::warn_of;
use crate::api::error::ApiError;
use crate::fairness::Permit;
use crate::server::authz::Rights;
use crate::server::call::Call;
use crate::server::encode::{Encoder, Payload};
use crate::server::metrics::OpenWatch;
use crate::server::respond::{self, JSON, Response};
use crate::server::state::Server;
use crate::server::user::User;
use crate::view::query::Query;
use crate::view::{Change, Expired, Object};

/// Without a timeout of its own, a watch lasts between one and two of these.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1800);
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
const BOOKMARK_EVERY: Duration = Duration::from_secs(30);
const EVENTS_PER_TURN: usize = 256;
const FRAME_BYTES: usize = 32 << 10;

enum Frame {
    Event(Change, Arc<Object>),
    Bookmark { version: u64, ends_initial_events: bool },
    Error(ApiError),
}

pub async fn watch(call: Call) -> Result<Response, ApiError> {
    let encoder = Encoder::negotiate(&call, Payload::Events)?;
    let options = WatchOptions::parse(&call.params)?;
    let (hub, permit) = (&call.server.hub, call.server.limits.watches.try_acquire(&call.flow)?);
    let (logged, rbac_changed) = (hub.view.subscribe(call.target.kind), hub.rbac.subscribe());
    let seen = if options.initial_events { options.from } else { 0 };
    let Reading { query, rights, snapshot, gaps } =
        Reading::new(&call, |fleet, query, gaps| present(fleet, query, gaps, seen)).await?;

    let cursor = if options.initial_events || options.from == 0 { snapshot.version } else { options.from };
    let mut pending = VecDeque::new();
    if options.initial_events {
        pending.extend(query.select(&snapshot, None).map(|object| Frame::Event(Change::Added, object.clone())));
        pending
            .extend(options.streaming_list.then_some(Frame::Bookmark { version: cursor, ends_initial_events: true }));
    } else if cursor < rights.since {
        pending.push_back(expired(&Expired { asked: cursor, oldest: rights.since }));
    }
    let now = Instant::now();
    let timeout = options.timeout.unwrap_or_else(|| DEFAULT_TIMEOUT.mul_f64(rand::random_range(1.0..2.0)));
    let watcher = Watcher {
        _counted: (permit, OpenWatch::new(query.kind)),
        outdated: Box::pin(call.serving.outdated.clone().cancelled_owned()),
        server: call.server,
        user: call.user,
        alarm: Box::pin(sleep_until(now)),
        deadline: now + timeout.min(MAX_TIMEOUT),
        next_bookmark: options.bookmarks.then(|| now + BOOKMARK_EVERY),
        encoder,
        query,
        rights,
        cursor,
        pending,
        logged,
        rbac_changed,
        columns_sent: false,
        ending: false,
    };
    let frames = futures::stream::unfold(Box::new(watcher), |mut watcher| async move {
        watcher.next().await.map(|bytes| (Ok::<_, Infallible>(bytes), watcher))
    });
    let mut response = respond::with(200, JSON, Body::from_stream(frames));
    warn_of(&mut response, &gaps);
    Ok(response)
}

fn expired(expired: &Expired) -> Frame {
    Frame::Error(ApiError::Expired(expired.to_string()))
}

struct Watcher {
    server: Arc<Server>,
    user: Arc<User>,
    encoder: Encoder,
    query: Query,
    rights: Rights,
    /// Every event up to this version has been queued or passed over.
    cursor: u64,
    pending: VecDeque<Frame>,
    logged: watch::Receiver<u64>,
    rbac_changed: watch::Receiver<usize>,
    // These two outlive each wait, so that an event costs no timer and no shared lock.
    alarm: Pin<Box<Sleep>>,
    outdated: Pin<Box<WaitForCancellationFutureOwned>>,
    deadline: Instant,
    next_bookmark: Option<Instant>,
    columns_sent: bool,
    ending: bool,
    _counted: (Permit, OpenWatch),
}

impl Watcher {
    async fn next(&mut self) -> Option<Bytes> {
        loop {
            if !self.pending.is_empty() {
                return Some(self.encode());
            } else if self.ending {
                return None;
            }
            let now = Instant::now();
            // Both at once, so that no event passes under rights that had changed by then.
            let (horizon, is_superseded) = {
                let fleet = self.server.hub.view.read();
                (fleet.store().version(), self.rights.is_superseded(&fleet))
            };
            if now >= self.rights.expires || is_superseded || self.rbac_touched_caller() {
                Box::pin(self.review_rights()).await;
            }
            let caught_up = self.pull(horizon);
            self.ending = now >= self.deadline;
            if self.next_bookmark.is_some_and(|due| self.ending || now >= due) {
                self.next_bookmark = Some(now + BOOKMARK_EVERY);
                self.pending.push_back(Frame::Bookmark { version: self.cursor, ends_initial_events: false });
            }
            match caught_up {
                _ if self.ending || !self.pending.is_empty() => {}
                true => self.wait().await,
                false => tokio::task::yield_now().await,
            }
        }
    }

    fn rbac_touched_caller(&mut self) -> bool {
        self.rbac_changed.borrow_and_update().has_changed() && self.server.authorizer.has_changed(&self.rights)
    }

    async fn wait(&mut self) {
        let due = self.deadline.min(self.rights.expires).min(self.next_bookmark.unwrap_or(self.deadline));
        if self.alarm.deadline() != due {
            self.alarm.as_mut().reset(due);
        }
        tokio::select! {
            biased;
            // It ends as if it had timed out. Without a last bookmark, client-go would take a short watch for a failure.
            () = &mut self.outdated => self.deadline = Instant::now(),
            _ = self.logged.changed() => {}
            _ = self.rbac_changed.changed() => self.rbac_changed.mark_changed(),
            () = &mut self.alarm => {}
        }
    }

    /// A grant becomes ADDED and a revocation DELETED. Without an answer from the hub, the watch ends.
    async fn review_rights(&mut self) {
        let (kind, namespace) = (self.query.kind, self.query.namespace.as_deref());
        match self.server.authorizer.rights(&self.user, kind, namespace).await {
            Ok(rights) => self.rights = rights,
            Err(error) => return self.pending.push_back(Frame::Error(error)),
        }
        if self.rights.visible != self.query.visible {
            let next = Query { visible: self.rights.visible.clone(), ..self.query.clone() };
            // The snapshot must be right for what is lost and for what is gained.
            let fleet = self.server.hub.view.read();
            let lost = self.query.events_after(fleet.store(), self.cursor).map(drop);
            let snapshot = lost.and_then(|()| next.snapshot_at(fleet.store(), self.cursor));
            drop(fleet);
            match snapshot {
                Ok(snapshot) => {
                    let changes = self.query.difference(&next, &snapshot);
                    self.pending.extend(changes.into_iter().map(|(change, object)| Frame::Event(change, object)));
                }
                Err(too_old) => self.pending.push_back(expired(&too_old)),
            }
            self.query = next;
            // Those events carry old versions. A bookmark soon after lets the client resume without a new list.
            self.next_bookmark = self.next_bookmark.map(|_| Instant::now() + Duration::from_millis(100));
        }
    }

    /// Queues events up to `horizon`, a bounded number at a time. Returns whether the log has no more.
    fn pull(&mut self, horizon: u64) -> bool {
        let fleet = self.server.hub.view.read();
        self.encoder.refresh(&fleet);
        let events = match self.query.events_after(fleet.store(), self.cursor) {
            Ok(events) => events,
            Err(too_old) => {
                self.pending.push_back(expired(&too_old));
                return true;
            }
        };
        for (taken, event) in events.enumerate() {
            if taken == EVENTS_PER_TURN || event.object.version > horizon {
                return false;
            }
            self.cursor = event.object.version;
            self.pending.extend(self.query.sees(event).map(|(change, object)| Frame::Event(change, object)));
        }
        self.cursor = self.cursor.max(horizon);
        true
    }

    fn encode(&mut self) -> Bytes {
        let mut out = String::new();
        while out.len() < FRAME_BYTES
            && let Some(frame) = self.pending.pop_front()
        {
            let open = |out: &mut String, change| out.extend([r#"{"type":""#, change, r#"","object":"#]);
            match frame {
                Frame::Event(change, object) => {
                    out.reserve(object.json_len() + 32);
                    open(&mut out, change.name());
                    self.encoder.write_object(&mut out, &object, !std::mem::replace(&mut self.columns_sent, true));
                }
                Frame::Bookmark { version, ends_initial_events } => {
                    open(&mut out, "BOOKMARK");
                    self.encoder.write_bookmark(&mut out, version, ends_initial_events);
                }
                Frame::Error(error) => {
                    open(&mut out, "ERROR");
                    out.push_str(&error.status().to_string());
                    self.ending = true;
                    self.pending.clear();
                }
            }
            out.push_str("}\n");
        }
        if self.pending.is_empty() {
            self.pending.shrink_to(8);
        }
        out.into()
    }
}
