//! A starting replica takes the objects of members that do not answer from the replica that serves.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;
use tower::BoxError;

use super::election::Replicas;
use super::forward::End;
use crate::api::error::ApiError;
use crate::api::kinds::Kind;
use crate::hub::Hub;
use crate::hub::router::unsynced;
use crate::reconcile::manifest::to_json;
use crate::server::request::Params;
use crate::server::respond::{self, Response};
use crate::server::user::User;
use crate::telemetry::chain;
use crate::view::{Draft, Fleet, Foreign, ForeignObjects, Gap, Key};

pub const PATH: &str = "/replicas/last-known";
/// How long it takes to learn from the hub who serves, and how to ask them.
const PEERS_TIMEOUT: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(30);

const LAST_CHANGES: http::HeaderName = http::HeaderName::from_static("x-airfield-last-changes");
/// The kinds whose foreign objects the serving replica lacks too.
const UNSYNCED: http::HeaderName = http::HeaderName::from_static("x-airfield-unsynced");

/// One line of the answer. The last is `null`, so that a cut answer is not taken for the whole.
#[derive(Serialize, Deserialize)]
struct Line<'a> {
    resource: &'a str,
    namespace: String,
    name: String,
    member_version: u64,
    owner_references: Option<Box<str>>,
    #[serde(borrow)]
    served: &'a RawValue,
    /// For another tool's object, this says all.
    foreign: Option<Foreign>,
}

pub fn respond(hub: &Hub, params: &Params) -> Result<Response, ApiError> {
    let (fleet, member) = (hub.view.read(), params.text("member"));
    if let Some(gap) = fleet.gap(member).filter(|gap| gap.freshness.is_unsynced()) {
        return Err(unsynced(&gap.member));
    }
    let objects: Vec<_> =
        Kind::STORED.into_iter().flat_map(|kind| fleet.member(member).objects(kind)).cloned().collect();
    let last_changes = to_json(&Kind::STORED.map(|kind| fleet.member(member).cursor(kind).last_change)).to_string();
    let lines = objects.into_iter().filter_map(|object| {
        let json = object.json();
        let line = Line {
            resource: object.kind.info().plural,
            namespace: object.origin.namespace().to_owned(),
            name: object.origin.name().to_owned(),
            member_version: object.member_version,
            owner_references: object.owner_references.clone(),
            served: serde_json::from_str(&json).ok()?,
            foreign: None,
        };
        serde_json::to_string(&line).ok()
    });
    let foreign = fleet.member(member).foreign().clone().into_iter().filter_map(|((kind, origin), foreign)| {
        let line = Line {
            resource: kind.info().plural,
            namespace: origin.namespace().to_owned(),
            name: origin.name().to_owned(),
            member_version: 0,
            owner_references: None,
            served: RawValue::NULL,
            foreign: Some(foreign),
        };
        serde_json::to_string(&line).ok()
    });
    let lines = lines.chain(foreign).chain(["null".to_owned()]).map(|line| Ok::<_, Infallible>(line + "\n"));
    let mut response = respond::with(200, "application/jsonl", Body::from_stream(futures::stream::iter(lines)));
    response.headers_mut().extend(last_changes.parse().ok().map(|value| (LAST_CHANGES, value)));
    let unsynced: Vec<_> = fleet.member(member).unsynced_foreign().iter().map(|kind| kind.info().plural).collect();
    response.headers_mut().extend(unsynced.join(",").parse().ok().map(|value| (UNSYNCED, value)));
    Ok(response)
}

/// The members that are unsynced, and those of which only other tools' objects are missing.
fn missing(fleet: &Fleet) -> Vec<Gap> {
    let foreign = Kind::STORED.into_iter().flat_map(|kind| fleet.foreign_gaps(kind));
    let gaps = foreign
        .map(|gap| Gap { freshness: gap.freshness.synced(), ..gap })
        .chain(fleet.gaps().filter(|gap| gap.freshness.is_unsynced()));
    gaps.map(|gap| (gap.member_uid.clone(), gap)).collect::<HashMap<_, _>>().into_values().collect()
}

impl Replicas {
    pub(super) async fn fetch_last_known(&self) {
        let missing = missing(&self.hub.view.read());
        if missing.is_empty() {
            return;
        }
        let _ = tokio::time::timeout(PEERS_TIMEOUT, async { tokio::join!(self.elector.observed(), self.links.made()) })
            .await;
        let fetch_all = futures::stream::iter(missing).for_each_concurrent(4, |gap| async move {
            if let Err(error) = self.fetch_member(&gap).await {
                tracing::info!(member = &*gap.member, cause = chain(&*error), "no last known objects to take over");
            }
        });
        let _ = tokio::time::timeout(TIMEOUT, fetch_all).await;
    }

    async fn fetch_member(&self, gap: &Gap) -> Result<(), BoxError> {
        let holder = self.other_holder().ok_or("no other replica serves")?;
        let query = form_urlencoded::Serializer::new(String::new()).append_pair("member", &gap.member_uid).finish();
        let (mut head, ()) = http::Request::get(format!("{PATH}?{query}")).body(())?.into_parts();
        User { name: self.identity.clone(), ..User::default() }.write_header(&mut head.headers);
        let response = self
            .send(holder, head, Body::empty(), End::Own)
            .await
            .map_err(|_| "the serving replica does not answer")?;
        if !response.status().is_success() {
            return Err("the serving replica has none either".into());
        }
        let last_changes: Vec<u64> = serde_json::from_str(respond::header(response.headers(), LAST_CHANGES))?;
        let unsynced: Vec<_> =
            respond::header(response.headers(), UNSYNCED).split(',').filter_map(Kind::from_plural).collect();
        let bytes = StreamReader::new(response.into_body().into_data_stream().map_err(std::io::Error::other));
        let (mut lines, mut drafts) = (FramedRead::new(bytes, LinesCodec::new()), Vec::new());
        let mut foreign = ForeignObjects::new();
        while let Some(line) = serde_json::from_str::<Option<Line>>(&lines.next().await.ok_or("the answer was cut")??)?
        {
            // A newer replica may serve kinds that this one does not.
            let Some(kind) = Kind::from_plural(line.resource) else { continue };
            let origin = Key::new(&line.namespace, &line.name);
            if let Some(object) = line.foreign {
                foreign.insert((kind, origin), object);
                continue;
            }
            drafts.push(Draft::from_served(
                kind,
                line.served.get(),
                origin,
                line.member_version,
                line.owner_references,
            )?);
        }
        self.hub.view.write(|fleet| fleet.take_over_foreign(&gap.member_uid, foreign, &unsynced));
        if !gap.freshness.is_unsynced() {
            return Ok(());
        }
        self.hub.view.write(|fleet| fleet.take_over(&gap.member_uid, drafts));
        self.hub.members.unless_ready(&gap.member_uid, |fleet| {
            for (kind, version) in Kind::STORED.into_iter().zip(last_changes) {
                // A kind that this replica has listed itself was not taken over.
                if fleet.member(&gap.member_uid).cursor(kind).position == 0 {
                    fleet.update_cursor(&gap.member_uid, kind, |cursor| cursor.last_change = version);
                }
            }
        });
        Ok(())
    }
}
