//! One request to a member, and the wait for the view to show its result.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT, WARNING};
use http::{Method, Request};
use http_body_util::{BodyExt, Limited};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::quota::Reservation;
use super::{Body, MAX_QUEUE_WAIT, Reply, Route, outbound};
use crate::api::error::ApiError;
use crate::api::kinds::Subresource;
use crate::api::names::CORE_API_VERSION;
use crate::hub::members::Link;
use crate::hub::router::verb::Verb;
use crate::telemetry::chain;
use crate::view::{Draft, Fleet, Key, Object, Presentation};

/// What the member is given. With the wait for the view, it stays under the hub's own 60 seconds.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
const VIEW_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a refusal is held back when it shows that the view is behind, so that a retry reads anew.
const CATCH_UP: Duration = Duration::from_secs(1);
const MAX_ANSWER: usize = 16 << 20;

pub struct Answer<'a> {
    code: u16,
    pub body: Bytes,
    reservation: Option<Reservation<'a>>,
}

impl<'a> Route<'a> {
    fn url(&self, named: bool, dry_run: bool) -> String {
        let plural = self.kind.info().backing.map_or("", |backing| backing.plural);
        let segments = [
            self.kind.info().namespaced.then_some("namespaces"),
            self.kind.info().namespaced.then_some(self.namespace),
            Some(plural),
            named.then_some(self.name),
            self.subresource.map(Subresource::name),
        ];
        let path: String = segments
            .into_iter()
            .flatten()
            .map(|it| format!("/{}", utf8_percent_encode(it, NON_ALPHANUMERIC)))
            .collect();
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(&self.caller.options).extend_pairs(dry_run.then_some(("dryRun", "All")));
        // The member would indent its answer for a caller that it takes for a browser or curl.
        format!("/apis/{CORE_API_VERSION}{path}?pretty=false&timeout={}s&{}", WRITE_TIMEOUT.as_secs(), query.finish())
    }

    /// `force_dry_run` makes it a dry run whatever the caller asked for.
    pub(super) async fn send(
        &self,
        member: &Link,
        verb: &Verb,
        body: &Value,
        force_dry_run: bool,
    ) -> Result<Answer<'a>, ApiError> {
        *self.report.member.lock() = Some(member.name.clone());
        let body = body.to_string();
        if force_dry_run {
            return self.exchange(member, verb, body, true).await;
        }
        let mut reservation = Box::pin(self.reserve(member, verb, &body)).await?;
        let answer = self.exchange(member, verb, body, false).await;
        if !self.caller.dry_run && answer.as_ref().is_err_and(|error| error.code() >= 500) {
            reservation.charge_estimate();
        }
        Ok(Answer { reservation: Some(reservation), ..answer? })
    }

    /// Waits for the caller's turn at the member, and sends. It does not count against the project's quota.
    pub(super) async fn exchange(
        &self,
        member: &Link,
        verb: &Verb,
        body: String,
        force_dry_run: bool,
    ) -> Result<Answer<'a>, ApiError> {
        let name = &member.name;
        let turn = member.broken.run_until_cancelled(member.writes.acquire(&self.caller.flow, MAX_QUEUE_WAIT)).await;
        let turn = turn.filter(|_| !member.broken.is_cancelled());
        let _permit = turn.ok_or_else(|| ApiError::Unavailable(format!("member {name} is unavailable")))??;
        let mut request = Request::builder().method(&verb.0).uri(self.url(verb.0 != Method::POST, force_dry_run));
        request = request.header(CONTENT_TYPE, verb.1).header(ACCEPT, "application/json");
        if let Some(agent) = &self.caller.user_agent {
            request = request.header(USER_AGENT, agent);
        }
        let request = request.body(body.into_bytes().into());
        let request = request.map_err(|error| ApiError::BadRequest(chain(&error)))?;
        let exchange = async {
            let (head, body) = member.client().send(request).await?.into_parts();
            Ok::<_, tower::BoxError>((head, Limited::new(body, MAX_ANSWER).collect().await?.to_bytes()))
        };
        let unknown = |what: &str| format!("member {name} {what}; the write may or may not have been applied");
        let (head, body) = match timeout(WRITE_TIMEOUT + CATCH_UP, member.broken.run_until_cancelled(exchange)).await {
            Ok(Some(Ok(answer))) => answer,
            Ok(Some(Err(error))) => {
                tracing::warn!(member = &**name, error = chain(&*error), "a write was not answered");
                return Err(ApiError::Unavailable(unknown("could not be reached")));
            }
            Ok(None) => return Err(ApiError::Unavailable(unknown("became unavailable"))),
            Err(_) => return Err(ApiError::Timeout(unknown("did not answer in time"))),
        };
        let warnings = head.headers.get_all(WARNING).iter().filter_map(|header| outbound::warning(header.as_bytes()));
        warnings.for_each(|warning| self.report.warn(warning));
        match head.status.as_u16() {
            code @ 200..300 => Ok(Answer { code, body, reservation: None }),
            code => Err(outbound::refusal(self.kind, name, code, &body)),
        }
    }

    /// Sends a change to `current`. `pinned` says that the body names its version.
    pub(super) async fn change(
        &self,
        (current, member): (&Object, &Link),
        verb: &Verb,
        body: &Value,
        pinned: bool,
    ) -> Result<Reply, ApiError> {
        match self.send(member, verb, body, false).await {
            Ok(answer) => self.reply(member, answer, Some(current)).await,
            Err(error) => Err(self.after_catching_up(error, Some(current), pinned).await),
        }
    }

    /// Holds back a refusal which shows that the view is behind.
    pub(super) async fn after_catching_up(&self, error: ApiError, current: Option<&Object>, pinned: bool) -> ApiError {
        if let Some(current) = current.filter(|_| error.code() == 404 || (pinned && is_outdated(&error))) {
            let same = |fleet: &Fleet| {
                fleet.store().get(self.kind, &current.key).is_some_and(|it| it.version == current.version)
            };
            self.catch_up(|fleet| !same(fleet)).await;
        }
        error
    }

    pub(super) async fn catch_up(&self, caught_up: impl Fn(&Fleet) -> bool) {
        let _ = timeout(CATCH_UP, self.hub.view.until(|fleet| caught_up(fleet).then_some(()))).await;
    }

    /// The member's answer in fleet terms, once any read would show it.
    pub(super) async fn reply(
        &self,
        member: &Link,
        mut answer: Answer<'_>,
        before: Option<&Object>,
    ) -> Result<Reply, ApiError> {
        let unreadable = |error: &dyn std::error::Error| {
            ApiError::Internal(format!("member {} answered: {}", member.name, chain(error)))
        };
        let text = std::str::from_utf8(&answer.body).map_err(|error| unreadable(&error))?;
        let head: Head = serde_json::from_str(text).map_err(|error| unreadable(&error))?;
        let written = Written::of(&head, self.namespace, before);
        let unchanged = before.is_some_and(|before| before.member_version == written.member_version);
        if let Some(reservation) = &mut answer.reservation
            && !(self.caller.dry_run || unchanged || head.kind == "Status")
        {
            reservation.written_bytes = before.filter(|_| head.kind == "Scale").map_or(text.len(), Object::size);
        }
        let version = match self.caller.dry_run {
            true => before.map_or(0, |before| before.version),
            false => self.shown(member, &written, before).await?,
        };
        let body = if head.kind == "Status" {
            let status = outbound::status_in_fleet_terms(self.kind, serde_json::from_str(text).unwrap_or_default());
            Body::Other(outbound::with_first_identity(status, before))
        } else if head.kind == "Scale" {
            let mut scale: Value = serde_json::from_str(text).unwrap_or_default();
            super::inbound::metadata(&mut scale)
                .map(|it| it.insert("resourceVersion".into(), version.to_string().into()));
            Body::Other(outbound::with_first_identity(scale, before))
        } else if let Some(shown) = self.as_written(&written) {
            Body::Object(shown.at_version(version))
        } else {
            let draft = Draft::parse(self.kind, text).map_err(|error| unreadable(&error))?;
            Body::Object(Object::new(draft, Presentation::plain(member.name.clone()), version))
        };
        Ok(Reply { code: answer.code, body })
    }

    /// The view's object, if it is the very state that was written. It saves encoding the answer.
    fn as_written(&self, written: &Written) -> Option<Arc<Object>> {
        let shown = self.hub.view.read().store().get(self.kind, &written.key).cloned()?;
        let same = shown.stored_uid() == written.stored_uid && shown.member_version == written.member_version;
        (same && !written.gone && !self.caller.dry_run).then_some(shown)
    }

    /// Waits for the view, and returns the version that it gave to the write.
    async fn shown(&self, member: &Link, written: &Written, before: Option<&Object>) -> Result<u64, ApiError> {
        let shown = self.hub.view.until(|fleet| {
            let store = fleet.store();
            let present = store.get(self.kind, &written.key).filter(|object| object.stored_uid() == written.stored_uid);
            if written.gone {
                return present.is_none().then(|| before.map_or(store.version(), |before| before.version));
            }
            let seen = present.is_some_and(|object| object.member_version >= written.member_version);
            (seen || fleet.member(&member.uid).cursor(self.kind).position >= written.member_version).then(|| {
                // A list may have skipped this state. It then gets a version that matches no later one.
                let skipped = || present.map_or(store.version(), |later| later.version - 1);
                store
                    .version_of(self.kind, &written.key, &written.stored_uid, written.member_version)
                    .unwrap_or_else(skipped)
            })
        });
        let late = |_| {
            member.request_relist();
            ApiError::Timeout(format!("member {} applied the write, but has not reported it yet", member.name))
        };
        let acknowledged = Instant::now();
        let version = timeout(VIEW_TIMEOUT, shown).await.map_err(late);
        member.lag.set(acknowledged.elapsed().as_secs_f64());
        version
    }
}

/// Whether the member refused because the object is not at the version that was named.
pub fn is_outdated(error: &ApiError) -> bool {
    error.reason() == "Conflict" && error.to_string().starts_with("Operation cannot be fulfilled")
}

#[derive(serde::Deserialize)]
struct Head {
    kind: String,
    #[serde(default)]
    metadata: HeadMetadata,
}

#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HeadMetadata {
    name: String,
    uid: String,
    resource_version: String,
    deletion_timestamp: Option<String>,
    finalizers: Vec<String>,
}

/// The state that a write left on the member.
struct Written {
    key: Key,
    stored_uid: String,
    member_version: u64,
    gone: bool,
}

impl Written {
    fn of(head: &Head, namespace: &str, before: Option<&Object>) -> Self {
        let metadata = &head.metadata;
        match before {
            Some(before) if head.kind == "Status" => Self {
                key: before.key.clone(),
                stored_uid: before.stored_uid().to_owned(),
                member_version: 0,
                gone: true,
            },
            _ => Self {
                key: Key::new(namespace, &metadata.name),
                stored_uid: metadata.uid.clone(),
                member_version: metadata.resource_version.parse().unwrap_or(0),
                // Removing the last finalizer deletes the object instead of storing it.
                gone: metadata.deletion_timestamp.is_some() && metadata.finalizers.is_empty(),
            },
        }
    }
}
