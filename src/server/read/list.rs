//! Lists: one page of one snapshot.

use std::sync::Arc;

use super::options::{self, At, ListOptions};
use super::token::Token;
use super::warnings::warn_of;
use crate::api::error::ApiError;
use crate::hub::router::unsynced;
use crate::server::authz::Rights;
use crate::server::call::Call;
use crate::server::encode::{Encoder, ListMeta, Payload};
use crate::server::respond::Response;
use crate::view::query::Query;
use crate::view::{Fleet, Gap, Key, Object, Snapshot};

/// A state of the view, and what one caller may see of it.
pub struct Reading {
    pub query: Query,
    pub rights: Rights,
    pub snapshot: Snapshot,
    pub gaps: Vec<Gap>,
}

impl Reading {
    /// `take` chooses the state.
    pub async fn new(
        call: &Call,
        take: impl Fn(&Fleet, &Query, &[Gap]) -> Result<Snapshot, ApiError>,
    ) -> Result<Self, ApiError> {
        let (server, target) = (&call.server, &call.target);
        let selector = options::selector(target, &call.params)?;
        loop {
            let rights = server.authorizer.rights(&call.user, target.kind, target.scope()).await?;
            let query = Query {
                selector: selector.clone(),
                visible: rights.visible.clone(),
                ..Query::everything(target.kind, target.scope())
            };
            let fleet = server.hub.view.read();
            if !rights.is_superseded(&fleet) {
                let gaps = query.gaps(&fleet);
                return Ok(Self { snapshot: take(&fleet, &query, &gaps)?, query, rights, gaps });
            }
        }
    }
}

/// The present state, for a client that has seen `seen`. One that has seen any would take missing objects for deleted.
pub fn present(fleet: &Fleet, query: &Query, gaps: &[Gap], seen: u64) -> Result<Snapshot, ApiError> {
    let current = fleet.store().version();
    if let Some(member) = query.unconfirmed_member(fleet, seen).filter(|_| seen > 0) {
        return Err(ApiError::Unavailable(format!("member {member} has not been read since a server replica failed")));
    }
    match gaps.iter().find(|gap| gap.freshness.is_unsynced() && seen > 0) {
        Some(gap) => Err(unsynced(&gap.member)),
        None if seen > current => Err(ApiError::VersionTooLarge { asked: seen, current }),
        None => Ok(fleet.store().snapshot(query.kind)),
    }
}

fn snapshot(fleet: &Fleet, query: &Query, gaps: &[Gap], at: &At) -> Result<Snapshot, ApiError> {
    let earlier = |version| query.snapshot_at(fleet.store(), version);
    match at {
        At::NotOlderThan(version) => present(fleet, query, gaps, *version),
        // 503 comes before 410, after which an informer would list as if for the first time.
        At::Exactly(version) => present(fleet, query, gaps, *version)
            .and_then(|_| earlier(*version).map_err(|expired| ApiError::Expired(expired.to_string()))),
        At::Continuing(Token { version: None, .. }) => present(fleet, query, gaps, 0),
        At::Continuing(token @ Token { version: Some(version), .. }) => earlier(*version).map_err(|_| {
            if let Err(unsynced) = present(fleet, query, gaps, (*version).max(1)) {
                return unsynced;
            }
            let problem = "The provided continue parameter is too old to display a consistent list result. Start a new \
                list without it, or go on inconsistently with the continue token in this response.";
            let mut status = ApiError::Expired(problem.to_owned()).status();
            status["metadata"]["continue"] = Token { version: None, remaining: None, ..token.clone() }.encode().into();
            ApiError::Relayed(status)
        }),
    }
}

pub async fn list(call: &Call) -> Result<Response, ApiError> {
    let encoder = Encoder::negotiate(call, Payload::List)?;
    let options = ListOptions::parse(&call.params)?;
    let reading = Reading::new(call, |fleet, query, gaps| snapshot(fleet, query, gaps, &options.at)).await?;
    let (items, metadata) = page(&reading.query, &reading.snapshot, options);
    let mut response = encoder.list(call, &metadata, items);
    warn_of(&mut response, &reading.gaps);
    Ok(response)
}

/// For deleting a collection: the page that the request selects, and what the caller may see of it.
pub async fn select(call: &Call) -> Result<(Vec<Arc<Object>>, ListMeta, Query), ApiError> {
    let options = ListOptions::parse(&call.params)?;
    let everything = Query::everything(call.target.kind, call.target.scope());
    let Reading { query, snapshot, .. } =
        Reading::new(call, |fleet, _, _| snapshot(fleet, &everything, &[], &options.at)).await?;
    let unfiltered = Query { selector: query.selector.clone(), ..everything };
    if let Some(gap) = unfiltered.gaps(&call.server.hub.view.read()).iter().find(|gap| gap.freshness.is_unsynced()) {
        return Err(unsynced(&gap.member));
    }
    let (items, metadata) = page(&unfiltered, &snapshot, options);
    Ok((items, metadata, query))
}

fn page(query: &Query, snapshot: &Snapshot, ListOptions { at, limit }: ListOptions) -> (Vec<Arc<Object>>, ListMeta) {
    let token = if let At::Continuing(token) = at { Some(token) } else { None };
    let after = token.as_ref().map(|token| Key::new(&token.after.0, &token.after.1));

    let mut matching = query.select(snapshot, after.as_ref()).peekable();
    let items: Vec<Arc<Object>> = matching.by_ref().take(limit.unwrap_or(usize::MAX)).cloned().collect();
    let next = items.last().filter(|_| matching.peek().is_some()).map(|last| Token {
        version: Some(snapshot.version),
        after: (last.key.namespace().to_owned(), last.key.name().to_owned()),
        remaining: query.selector.is_empty().then(|| {
            token.and_then(|token| token.remaining?.checked_sub(items.len())).unwrap_or_else(|| matching.count())
        }),
    });
    let metadata = ListMeta {
        version: snapshot.version,
        continue_token: next.as_ref().map(Token::encode),
        remaining: next.and_then(|next| next.remaining),
    };
    (items, metadata)
}
