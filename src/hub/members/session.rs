//! One source's connection: learn which cluster it is, follow it, and notice when it stops answering.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{try_join_all, try_join3};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::feed::{self, Feed};
use super::{Members, Trouble};
use crate::api::kinds::Kind;
use crate::api::names::{MEMBER_INFO, MEMBER_INFO_VERSIONS, SYSTEM_NAMESPACE};
use crate::multicluster::Connection;

const PROBE_EVERY: Duration = Duration::from_secs(3);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const PROBES_PER_DETAILS: u32 = 10;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(2);
const MAX_SMALL_ANSWER: usize = 1 << 20;
const MAX_OFFERED_VERSIONS: usize = 64;

/// Facts that are only shown.
#[derive(Clone, Default)]
pub struct Details {
    pub version: Option<String>,
    pub offered_versions: Vec<String>,
}

pub async fn run(members: Arc<Members>, name: String, connection: Connection) {
    let mut backoff = Backoff::default();
    loop {
        // A session that just ended would leave its member looking ready for good.
        let outcome = AssertUnwindSafe(attempt(&members, &name, &connection)).catch_unwind().await;
        let Err(trouble) =
            outcome.unwrap_or_else(|_| Err(Trouble::unreachable("reading it failed; see the server's log")));
        members.report_trouble(&name, trouble);
        backoff.pause().await;
    }
}

/// Pauses grow for as long as attempts end quickly.
#[derive(Default)]
struct Backoff(Option<(Duration, Instant)>);

impl Backoff {
    async fn pause(&mut self) {
        let recent = self.0.filter(|(_, ended)| ended.elapsed() < PROBE_TIMEOUT);
        let pause = recent.map_or(FIRST_RETRY, |(last, _)| LAST_RETRY.min(last * 2));
        sleep(pause).await;
        self.0 = Some((pause, Instant::now()));
    }
}

async fn attempt(members: &Members, name: &str, connection: &Connection) -> Result<Infallible, Trouble> {
    let system = read(connection, "/api/v1/namespaces/kube-system", "get the namespace kube-system").await;
    let not_kubernetes = || Trouble::unreachable("it does not answer as a Kubernetes API server");
    let system = system.map_err(|trouble| if trouble.is_missing_crd() { not_kubernetes() } else { trouble })?;
    let uid =
        system["metadata"]["uid"].as_str().filter(|uid| (1..=64).contains(&uid.len())).ok_or_else(not_kubernetes)?;
    // A duplicate source stands by until the one that names the member is removed.
    let mut changed = members.subscribe();
    while !members.bind(&mut members.sources.lock(), name, uid) {
        let _ = changed.changed().await;
    }
    let (kinds, projects_read, foreign_read, doubted) = Default::default();
    members.report_listing(name, &doubted);
    let session = Session { members, name, uid, connection, kinds, projects_read, foreign_read };
    let feeds = try_join_all(Kind::STORED.map(|kind| session.follow(kind)));
    let foreign = members.adapters.follow(connection.client(), &members.view, uid, &session.foreign_read);
    let foreign = foreign.instrument(tracing::info_span!("member", name)).map(Ok);
    tokio::select! {
        biased;
        () = doubted.cancelled() => Err(Trouble::new("Lagging", "its watch has missed a change")),
        followed = try_join3(feeds, session.probe(), foreign) => followed.map(|(_, never, _)| never),
    }
}

async fn read(connection: &Connection, path: &str, action: &str) -> Result<Value, Trouble> {
    let body = async { feed::collect(feed::get(connection, path, action).await?, MAX_SMALL_ANSWER).await };
    let silent = |_| Trouble::unreachable(format!("no answer within {}s", PROBE_TIMEOUT.as_secs()));
    serde_json::from_slice(&timeout(PROBE_TIMEOUT, body).await.map_err(silent)??)
        .map_err(|error| Trouble::caused_by(&error))
}

struct Session<'a> {
    members: &'a Members,
    name: &'a str,
    uid: &'a str,
    connection: &'a Connection,
    /// How listing each kind last went.
    kinds: Mutex<[Option<Result<(), Trouble>>; Kind::STORED.len()]>,
    projects_read: CancellationToken,
    foreign_read: CancellationToken,
}

impl Session<'_> {
    async fn follow(&self, kind: Kind) -> Result<Infallible, Trouble> {
        // A kind has not been heard in full without other tools' objects, and projects name their contents.
        if kind == Kind::Project {
            let _ = timeout(PROBE_TIMEOUT, self.foreign_read.cancelled()).await;
        } else {
            self.projects_read.cancelled().await;
        }
        let feed =
            Feed { view: &self.members.view, member: self.name, uid: self.uid, connection: self.connection, kind };
        let mut backoff = Backoff::default();
        loop {
            let followed = async {
                feed.list().await?;
                feed.watch(|| self.report(kind, Ok(())), || self.members.update(self.name, |_| {})).await
            };
            match followed.await {
                Ok(()) => {}
                Err(trouble) if trouble.spares_other_kinds() => self.report(kind, Err(trouble)),
                Err(trouble) => return Err(trouble),
            }
            backoff.pause().await;
        }
    }

    fn report(&self, kind: Kind, outcome: Result<(), Trouble>) {
        self.projects_read.cancel();
        let mut kinds = self.kinds.lock();
        kinds[kind as usize] = Some(outcome);
        if kinds.iter().any(Option::is_none) {
            return;
        }
        let troubles: Vec<&Trouble> = kinds.iter().flatten().filter_map(|outcome| outcome.as_ref().err()).collect();
        // A member without a CRD has said all there is to say about that kind.
        if troubles.iter().all(|trouble| trouble.is_missing_crd()) {
            self.members.view.write(|fleet| fleet.set_silent(self.uid, false));
        }
        match troubles.first() {
            Some(trouble) => self.members.report_trouble(self.name, (*trouble).clone()),
            None => self.members.report_ready(self.name, self.uid, self.connection),
        }
        self.members.update(self.name, |_| {});
    }

    /// A quiet watch looks just like a frozen member or one whose revision went back. Asking tells them apart.
    async fn probe(&self) -> Result<Infallible, Trouble> {
        let path = format!("{}?fieldSelector=metadata.name%3D-", feed::collection(Kind::Project));
        let (mut round, mut details) = (0u32, Details::default());
        loop {
            if round % PROBES_PER_DETAILS == 0 || (round < PROBES_PER_DETAILS && details.offered_versions.is_empty()) {
                details = self.details(details).await;
            }
            let seen = Kind::STORED.map(|kind| self.members.view.read().position(self.uid, kind)).into_iter().max();
            let following = self.kinds.lock().iter().all(|outcome| matches!(outcome, Some(Ok(()))));
            match read(self.connection, &path, "list projects").await {
                Ok(list) if following && Some(feed::version_of(&list["metadata"])) < seen => {
                    return Err(Trouble::new("RevisionWentBack", "its revision went back, as after a restore"));
                }
                Err(trouble) if !trouble.spares_other_kinds() => return Err(trouble),
                _ => {}
            }
            self.members.update(self.name, |source| {
                (source.last_contact, source.details) = (Some(Timestamp::now()), details.clone());
            });
            round = round.wrapping_add(1);
            sleep(PROBE_EVERY).await;
        }
    }

    async fn details(&self, known: Details) -> Details {
        let info = format!("/api/v1/namespaces/{SYSTEM_NAMESPACE}/configmaps/{MEMBER_INFO}");
        let (version, info) = tokio::join!(read(self.connection, "/version", ""), read(self.connection, &info, ""));
        let short = |text: &str| text[..text.floor_char_boundary(64)].to_owned();
        let offered = |info: Value| {
            let versions = info["data"][MEMBER_INFO_VERSIONS].as_str().unwrap_or_default().split(',').map(str::trim);
            versions.filter(|version| !version.is_empty()).take(MAX_OFFERED_VERSIONS).map(short).collect()
        };
        Details {
            version: version.ok().and_then(|version| version["gitVersion"].as_str().map(short)).or(known.version),
            offered_versions: info.map_or(known.offered_versions, offered),
        }
    }
}
