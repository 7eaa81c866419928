//! The holder's side of a standby's connection.

use std::io;
use std::time::Duration;

use axum::body::Body;
use http::header::{CONNECTION, UPGRADE};
use http::{HeaderValue, StatusCode};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::frames::{self, FromHolder, FromStandby, PROTOCOL, Reader, Writer};
use super::standbys::GRANT;
use super::state::{OwnTerm, Replicas, stopped_serving};
use crate::api::error::ApiError;
use crate::server::request::Params;
use crate::server::respond::{self, Request, Response};
use crate::telemetry::chain;
use crate::view::{Batch, Position, View};

/// A standby joins the set only when it answers this quickly, so that a slow one does not hold up writes again and again.
const PROMPT: Duration = Duration::from_millis(500);

impl Replicas {
    /// Sends the log to the standby `id` for as long as the term lasts.
    pub fn serve_log(&self, id: &str, params: &Params, request: Request) -> Result<Response, ApiError> {
        let from = serde_json::from_str(params.text("from")).ok();
        let from = from.filter(|_| respond::header(request.headers(), UPGRADE) == PROTOCOL);
        let from = from.ok_or_else(|| ApiError::BadRequest(format!("this replica speaks {PROTOCOL}")))?;
        let (term, view, id) = (self.own_term().ok_or_else(stopped_serving)?, self.hub.view.clone(), id.to_owned());
        tokio::spawn(async move {
            let exchange = async {
                let (reader, writer) = frames::split(hyper::upgrade::on(request).await.map_err(io::Error::other)?);
                let (grants, pongs) = mpsc::channel(1);
                tokio::select! {
                    ended = listen(reader, &view, &term, &id, grants) => ended,
                    ended = speak(writer, &view, from, pongs) => ended,
                }
            };
            if let Some(Err(error)) = term.validity.run(exchange).await {
                tracing::info!(standby = id, cause = chain(&error), "a standby has stopped following");
            }
        });
        let mut response = Response::new(Body::empty());
        *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
        let headers = [(CONNECTION, "Upgrade"), (UPGRADE, PROTOCOL)];
        response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        Ok(response)
    }
}

async fn listen(
    mut reader: Reader,
    view: &View,
    term: &OwnTerm,
    id: &str,
    grants: mpsc::Sender<bool>,
) -> io::Result<()> {
    let (standbys, mut last_ping) = (&term.standbys, None);
    loop {
        match reader.next().await? {
            FromStandby::Applied(position) => standbys.applied(id, position),
            FromStandby::Ping(position) => {
                let is_prompt = last_ping.replace(Instant::now()).is_some_and(|last| last.elapsed() < PROMPT);
                let granted = {
                    // Under the view's lock, so that every write is either before the end or waits for the standby.
                    let fleet = view.read();
                    standbys.ping(id, is_prompt.then(|| fleet.log().end()))
                };
                standbys.applied(id, position);
                // So no grant is left when a term lapses, whatever has become of the Lease.
                grants.send(granted && term.validity.lasts(GRANT)).await.map_err(io::Error::other)?;
            }
            FromStandby::Leave => {
                standbys.leave(id);
                return Ok(());
            }
        }
    }
}

async fn speak(
    mut writer: Writer,
    view: &View,
    mut sent: Position,
    mut grants: mpsc::Receiver<bool>,
) -> io::Result<()> {
    let snapshot = {
        let fleet = view.read();
        let is_on_log = fleet.log().after(sent).is_some();
        (!is_on_log).then(|| fleet.snapshot())
    };
    writer.feed(FromHolder::Start { snapshot: snapshot.is_some() }).await?;
    if let Some(snapshot) = snapshot {
        sent = feed(&mut writer, &snapshot).await?;
    }
    loop {
        writer.flush().await?;
        let granted = tokio::select! {
            biased;
            granted = grants.recv() => granted,
            () = view.until(|fleet| (fleet.log().end() != sent).then_some(())) => None,
        };
        let batches: Option<Vec<_>> = view.read().log().after(sent).map(|batches| batches.cloned().collect());
        for batch in batches.ok_or_else(|| io::Error::other("it is further behind than the log goes back"))? {
            sent = feed(&mut writer, &batch).await?;
        }
        if let Some(granted) = granted {
            writer.feed(FromHolder::Pong { granted }).await?;
        }
    }
}

async fn feed(writer: &mut Writer, batch: &Batch) -> io::Result<Position> {
    for entry in &batch.entries {
        writer.feed(FromHolder::Entry(entry.clone())).await?;
    }
    writer.feed(FromHolder::Commit(batch.position)).await.map(|()| batch.position)
}
